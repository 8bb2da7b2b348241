#include "pmpi/staging.hpp"

#include <algorithm>

#include "host/tuning.hpp"
#include "move/staged_view.hpp"
#include "mpi/policy.hpp"
#include "view/view_access.hpp"

namespace dtpack::pmpi {
namespace {

Outcome weigh(const View& view) {
  const bool on_device = detail::is_device_memory(view.memory());
  if (settings().force || (on_device && !mpi_takes_device_memory())) return Outcome::handled;
  // Open MPI judges the memory by the base pointer, which may lie outside the data's allocation.
  if (view.data() != detail::ViewAccess::lowest_pointer(view) &&
      looks_like_device(view.data()) != on_device)
    return Outcome::handled;
  if (detail::is_one_array(view, view.memory())) return Outcome::dense;
  const detail::ViewLayout layout(view);
  // Comm gives MPI a simpler datatype for a transpose than programs write, so its rule fails there.
  const bool is_as_fast = !on_device && mpi::prefers_datatype(layout.nest()) &&
                          !fastest_outer_loop(layout.nest(), host::cache_line_bytes);
  return is_as_fast ? Outcome::mpi_as_fast : Outcome::handled;
}

bool is_on_device(const void* address) {
  try {
    return detail::is_device_memory(device::locate(address).memory);
  } catch (const std::exception&) {
    return true;  // Only for a GPU's memory does the question fail.
  }
}

}  // namespace

bool is_beyond_mpi(std::span<const Buffer> buffers) {
  if (device_count() == 0 || mpi_takes_device_memory()) return false;
  return std::ranges::any_of(buffers, [](const Buffer& buffer) {
    const auto first = reinterpret_cast<std::uintptr_t>(buffer.address) +
                       static_cast<std::uintptr_t>(import_of(buffer.datatype).type.true_lb());
    return buffer.count > 0 && is_on_device(reinterpret_cast<const void*>(first));
  });
}

Choice::Choice(const Buffer& buffer, Access access, MPI_Comm comm) {
  const Import& import = import_of(buffer.datatype);
  outcome_ = screen(buffer, import, comm);
  if (outcome_ != Outcome::handled) return;
  outcome_ = attempt({&buffer, 1}, [&] {
    View view(buffer.address, import.type, buffer.count);
    if (access == Access::write) {
      detail::require_destination("receive", view);
    }
    const Outcome outcome = weigh(view_.emplace(std::move(view)));
    const bool is_short =
        is_too_short(buffer.count, import) && !detail::is_device_memory(view_->memory());
    return outcome == Outcome::handled && is_short ? Outcome::mpi_as_fast : outcome;
  });
}

Stream own_stream() {
  constexpr std::uintptr_t per_thread = 2;  // cudaStreamPerThread
  return reinterpret_cast<CUstream_st*>(per_thread);
}

detail::Placement placement_of(const View& view) {
  if (!detail::is_device_memory(view.memory())) return {};
  const int holder = detail::ViewAccess::location(view).device;
  return {holder >= 0 ? holder : device::current_device(), own_stream()};
}

bool looks_like_device(const void* address) {
  return mpi_takes_device_memory() && is_on_device(address);
}

bool is_own_rank(int peer, MPI_Comm comm) {
  int is_inter = 0;
  int rank = MPI_PROC_NULL;
  require_success(PMPI_Comm_test_inter(comm, &is_inter));
  if (is_inter == 0) require_success(PMPI_Comm_rank(comm, &rank));
  return peer == rank;
}

}  // namespace dtpack::pmpi
