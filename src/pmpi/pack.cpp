// MPI_Pack and MPI_Unpack.
#include <algorithm>
#include <array>

#include "device/streams.hpp"
#include "dtpack/move.hpp"
#include "move/check.hpp"
#include "move/fast_path.hpp"
#include "move/staged_view.hpp"
#include "pmpi/entry_points.hpp"
#include "pmpi/staging.hpp"

namespace dtpack::pmpi {
namespace {

using detail::Direction;
using detail::is_device_memory;
using detail::ViewAccess;

void run_on_host(Direction direction, const View& data, const View& packed) {
  direction == Direction::pack ? pack(data, packed) : unpack(packed, data);
}

/// MPI takes the two buffers in any memory, but a kernel reaches neither pageable memory nor
/// another GPU's. Pinned memory then goes between them.
void run_with_gpu(Direction direction, const View& data, const View& packed) {
  const int data_gpu = detail::holding_device(ViewAccess::location(data));
  const int packed_gpu = detail::holding_device(ViewAccess::location(packed));
  if (is_device_memory(data.memory()) && packed.memory() != Memory::host &&
      (data_gpu == packed_gpu || data_gpu < 0 || packed_gpu < 0)) {
    const detail::Move move =
        check_packed(direction, detail::ViewList(data), packed, {.stream = own_stream()});
    const device::DeviceGuard guard = move.placement.enter();
    const device::WaitOnFailure before_the_call_returns(move.placement.kernels());
    run(move);
    return move.placement.wait();
  }
  const bool packs = direction == Direction::pack;
  if (!packs) detail::require_destination("unpack", data);
  const auto staged = [](const View& view) {
    return detail::StagedView(view, placement_of(view),
                              {.memory = Memory::pinned, .must_stage = true});
  };
  detail::StagedView from = staged(packs ? data : packed);
  detail::StagedView to = staged(packs ? packed : data);
  // Pinning makes a context on the current device if that has none.
  const device::DeviceGuard guard(std::max(data_gpu, packed_gpu));
  from.allocate(detail::StagedView::Release::at_once);
  to.use(from.data());
  const device::WaitOnFailure before_the_buffer_goes(own_stream());
  from.pack();
  from.placement().wait();
  to.unpack();
  to.placement().wait();
}

/// Making two views would take several times as long as a small pack. This moves one repetition
/// in host memory if there is nothing to refuse, and says whether it did.
template <Direction direction>
bool try_shortcut(const Buffer& buffer, const Import& import, std::byte* packed,
                  std::int64_t room) {
  const detail::Node& node = detail::node_of(import.type);
  const detail::Summary& summary = node.summary;
  const auto base = reinterpret_cast<std::uintptr_t>(buffer.address);
  const auto start = reinterpret_cast<std::uintptr_t>(packed);
  if (buffer.count != 1 || base == 0 || summary.size == 0 || summary.size > room ||
      detail::intersects({base + summary.true_lb, base + summary.true_ub},
                         {start, start + summary.size})) {
    return false;
  }
  const detail::TypeRoutine& routine = detail::TypeRoutine::of(node);
  if (direction == Direction::unpack && !routine.is_destination()) return false;
  routine.move<direction>(base, packed);
  return true;
}

template <Direction direction, class Count>
[[gnu::noinline]] Outcome move_views(const Buffer& buffer, const Import& import, std::byte* next,
                                     Count capacity, Count* position) {
  const auto both = [&] { return std::array{buffer, Buffer(next, 1, MPI_BYTE)}; };
  return attempt(both, [&] {
    const View data(buffer.address, import.type, buffer.count);
    if (data.size() > capacity - *position) return Outcome::erroneous;
    const View place = bytes(next, data.size());
    if (is_device_memory(data.memory()) || is_device_memory(place.memory())) {
      run_with_gpu(direction, data, place);
    } else {
      run_on_host(direction, data, place);
    }
    *position += static_cast<Count>(data.size());
    return Outcome::handled;
  });
}

template <Direction direction, class Count>
Outcome try_move(const Buffer& buffer, const void* packed, Count capacity, Count* position,
                 MPI_Comm comm) {
  const bool has_no_gpu = device::all_memory_is_host();
  // MPI may not reach the packed bytes either, so a new type cannot wait if they are on a device.
  const Import& import =
      has_no_gpu || !is_on_device(packed) ? import_for(buffer) : import_of(buffer.datatype);
  const Outcome outcome = screen(buffer, import, comm);
  if (outcome != Outcome::handled) return outcome;
  if (packed == nullptr || position == nullptr || *position < 0 || *position > capacity) {
    return Outcome::erroneous;
  }
  std::byte* const next = static_cast<std::byte*>(const_cast<void*>(packed)) + *position;
  const bool is_one_short = buffer.count == 1 && import.profile.size < 4096;  // Needs no views.
  if (!is_one_short && has_no_gpu && !settings().force &&
      !staging_gains(import.profile, buffer.count, {Access::read, CallKind::pack}))
    return Outcome::mpi_as_fast;
  if (has_no_gpu && try_shortcut<direction>(buffer, import, next, capacity - *position)) {
    *position += static_cast<Count>(import.profile.size);
    return Outcome::handled;
  }
  return move_views<direction>(buffer, import, next, capacity, position);
}

/// `leave_to_mpi` makes the program's call as it is.
template <Direction direction, class Count>
int pack_or_unpack(const char* function, const Buffer& buffer, const void* packed, Count capacity,
                   Count* position, MPI_Comm comm, const auto& leave_to_mpi) {
  return reporting(comm, [&] {
    const Outcome outcome = try_move<direction>(buffer, packed, capacity, position, comm);
    const bool is_handled = outcome == Outcome::handled;
    return counted(function, outcome, is_handled ? MPI_SUCCESS : leave_to_mpi(),
                   [&] { return Traffic(buffer.count, buffer.datatype, is_handled); });
  });
}

template <class Count>
[[gnu::noinline, gnu::flatten]] int pack_or_pass(const void* data, Count count,
                                                 MPI_Datatype datatype, void* packed,
                                                 Count capacity, Count* position, MPI_Comm comm,
                                                 auto mpi) {
  return pack_or_unpack<Direction::pack>(
      mpi.name, {data, count, datatype}, packed, capacity, position, comm,
      [&] { return mpi(data, count, datatype, packed, capacity, position, comm); });
}

template <class Count>
[[gnu::noinline, gnu::flatten]] int unpack_or_pass(const void* packed, Count size, Count* position,
                                                   void* data, Count count, MPI_Datatype datatype,
                                                   MPI_Comm comm, auto mpi) {
  return pack_or_unpack<Direction::unpack>(
      mpi.name, {data, count, datatype}, packed, size, position, comm,
      [&] { return mpi(packed, size, position, data, count, datatype, comm); });
}

// MPI packs a few blocks in some nanoseconds, so those calls jump there.

int pack_call(auto mpi, const void* data, auto count, MPI_Datatype datatype, auto... rest) {
  if (!may_count && is_surely_for_mpi(count, datatype, CallKind::pack))
    return mpi(data, count, datatype, rest...);
  return pack_or_pass(data, count, datatype, rest..., mpi);
}

int unpack_call(auto mpi, const void* packed, auto size, auto* position, void* data, auto count,
                MPI_Datatype datatype, MPI_Comm comm) {
  if (!may_count && is_surely_for_mpi(count, datatype, CallKind::pack))
    return mpi(packed, size, position, data, count, datatype, comm);
  return unpack_or_pass(packed, size, position, data, count, datatype, comm, mpi);
}

}  // namespace
}  // namespace dtpack::pmpi

DTPACK_INTERCEPT_COUNTED(MPI_Pack, 7, dtpack::pmpi::pack_call)
DTPACK_INTERCEPT_COUNTED(MPI_Unpack, 7, dtpack::pmpi::unpack_call)
