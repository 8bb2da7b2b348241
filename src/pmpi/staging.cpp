#include "pmpi/staging.hpp"

#include <algorithm>

#include "move/staged_view.hpp"
#include "view/view_access.hpp"

namespace dtpack::pmpi {
namespace {

Outcome weigh_on_host(const Profile& profile, std::int64_t count, const Use& use) {
  if (settings().force) return Outcome::handled;
  if (profile.blocks == 1 && (count == 1 || profile.is_dense)) return Outcome::dense;
  return staging_gains(profile, count, use) ? Outcome::handled : Outcome::mpi_as_fast;
}

/// `on_host` is the outcome if the view turns out to be in host memory.
Outcome weigh_anywhere(const View& view, Outcome on_host) {
  const bool on_device = detail::is_device_memory(view.memory());
  if (settings().force || (on_device && !mpi_takes_device_memory())) return Outcome::handled;
  // Open MPI judges the memory by the base pointer, which may lie outside the data's allocation.
  if (view.data() != detail::ViewAccess::lowest_pointer(view) &&
      looks_like_device(view.data()) != on_device)
    return Outcome::handled;
  if (!on_device) return on_host;
  return detail::is_one_array(view, view.memory()) ? Outcome::dense : Outcome::handled;
}

}  // namespace

bool is_on_device(const void* address) {
  try {
    return detail::is_device_memory(device::locate(address).memory);
  } catch (const std::exception&) {
    return true;  // Only for a GPU's memory does the question fail.
  }
}

bool is_beyond_mpi(std::span<const Buffer> buffers) {
  if (device_count() == 0 || mpi_takes_device_memory()) return false;
  return std::ranges::any_of(buffers, [](const Buffer& buffer) {
    return buffer.count > 0 &&
           is_on_device(moved(buffer.address, import_of(buffer.datatype).type.true_lb()));
  });
}

Outcome Choice::weigh(const Buffer& buffer, const Import& import, const Use& use) {
  const Outcome on_host = weigh_on_host(import.profile, buffer.count, use);
  if (on_host != Outcome::handled && device::all_memory_is_host()) return on_host;
  return attempt(buffer, [&] {
    const View& view = view_.emplace(buffer.address, import.type, buffer.count);
    const Outcome outcome = weigh_anywhere(view, on_host);
    if (outcome == Outcome::handled && use.access == Access::write)
      detail::require_destination("receive", view);
    return outcome;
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
