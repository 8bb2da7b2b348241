#include "pmpi/message.hpp"

#include <algorithm>
#include <array>

#include "comm/mpi/policy.hpp"
#include "dtpack/constructors.hpp"
#include "move/view_access.hpp"

namespace dtpack::pmpi {
namespace {

/// An MPI that overruns contiguous buffers stops at the end of this one, whose last byte lies one
/// place too far. It holds exactly `size` bytes, so MPI reports the same truncations as before.
mpi::Wire fenced_wire(void* address, std::int64_t size) {
  static const auto* const cache = new mpi::DatatypeCache;
  auto datatype =
      cache->get(std::array{size}, [&] { return hindexed({size - 1, 1}, {0, size}, byte); });
  MPI_Datatype handle = datatype->get();
  return {address, 1, handle, std::move(datatype)};
}

std::int64_t bytes_in(const MPI_Status& status) {
  MPI_Count bytes = 0;
  PMPI_Get_elements_x(&status, MPI_BYTE, &bytes);
  return bytes;
}

}  // namespace

Outcome Message::screen(std::int64_t count, MPI_Datatype datatype, int peer) {
  const Import& import = import_of(datatype);
  if (import.outcome != Outcome::handled) return import.outcome;
  if (peer == MPI_PROC_NULL) return Outcome::no_data;
  return is_too_short(count, import) && device_count() == 0 ? Outcome::mpi_as_fast
                                                            : Outcome::handled;
}

Message::Message(Role role, const Buffer& buffer, int peer, MPI_Comm comm)
    : role_(role), outcome_(screen(buffer.count, buffer.datatype, peer)), wire_(buffer) {
  if (outcome_ != Outcome::handled) return;
  const Choice choice(wire_, receives() ? Access::write : Access::read, comm);
  outcome_ = choice.outcome();
  if (outcome_ != Outcome::handled) return;
  outcome_ = attempt([&] {
    const View& view = *choice.view();
    const std::int64_t size = view.size();
    Staged& staged = staged_.emplace(Staged{view, Staging(size + 1, view)});
    if (receives() && mpi::policy.overruns_receive_buffers) {
      // A fence would take device data through the host.
      const bool on_device = staged.staging.is_on_device();
      staged.needs_probe =
          role_ == Role::blocking_receive && (on_device || size >= mpi::policy.probe_min_bytes);
      staged.is_fenced = !staged.needs_probe && !on_device && size > 1;
    }
    staged.wire = (staged.is_fenced ? fenced_wire : mpi::dense_wire)(staged.staging.data(), size);
    if (role_ == Role::send) {
      staged.staging.pack(view);
      staged.staging.wait();
    }
    wire_ = {staged.wire.address, staged.wire.count, staged.wire.datatype};
    return Outcome::handled;
  });
}

bool Message::has_room_for(const MPI_Status& status) const {
  return bytes_in(status) <= staged_->view.size();
}

void Message::start() const {
  if (role_ != Role::persistent_send) return;
  staged_->staging.pack(staged_->view);
  staged_->staging.wait();
}

void Message::finish(const MPI_Status& status) const {
  if (!receives()) return;
  int cancelled = 0;
  PMPI_Test_cancelled(&status, &cancelled);
  const Staging& staging = staged_->staging;
  const std::int64_t size = staged_->view.size();
  const std::int64_t arrived = std::min(bytes_in(status), size);
  if (cancelled != 0 || arrived <= 0) return;
  if (staged_->is_fenced && arrived == size) staging.data()[size - 1] = staging.data()[size];
  staging.unpack(staged_->view, arrived);
  staging.wait();
}

bool has_completed(int code) {
  if (code == MPI_SUCCESS) return true;
  int error_class = MPI_ERR_UNKNOWN;
  PMPI_Error_class(code, &error_class);
  return error_class == MPI_ERR_TRUNCATE;
}

}  // namespace dtpack::pmpi
