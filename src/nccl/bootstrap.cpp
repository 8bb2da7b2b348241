#include "nccl/bootstrap.hpp"

#include <string_view>
#include <vector>

#include "base/fail.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "comm/comm_state.hpp"
#include "device/runtime.hpp"
#include "move/placement.hpp"
#include "nccl/backend.hpp"

namespace dtpack::nccl {
namespace {

using detail::fail;

constexpr std::string_view making_call = "Comm::nccl";

void require_gpu() {
  if (device_count() == 0) fail(ErrorCode::unsupported, making_call, ": there is no GPU");
}

/// A caller's bootstrap may be wrong, and the records that it gathers are indexed by its ranks.
/// NCCL would wait for ever for a rank that nobody has. Ranks that differ in `agree`, or in checked
/// mode, would pair one's vote with another's data.
void compare_ranks(Bootstrap& bootstrap, const CommOptions& options) {
  struct Claim {
    int rank;
    int agree;
    int checked;
  };
  const std::vector<Claim> claims = detail::all_gather_records(
      bootstrap,
      Claim{bootstrap.rank(), options.agree ? 1 : 0, detail::checked_by_environment() ? 1 : 0});
  for (int peer = 0; peer < std::ssize(claims); ++peer) {
    if (claims[peer].rank != peer) {
      fail(ErrorCode::invalid_argument, making_call, ": the bootstrap's all_gather gave rank ",
           claims[peer].rank, "'s bytes in the place of rank ", peer, "'s");
    }
    if (claims[peer].agree != claims[0].agree)
      fail(ErrorCode::mismatch, making_call, ": ranks 0 and ", peer, " differ in the option agree");
    if (claims[peer].checked != claims[0].checked)
      fail(ErrorCode::mismatch, making_call, ": ranks 0 and ", peer, " differ in DTPACK_CHECK");
  }
}

Comm create(Bootstrap& bootstrap, const CommOptions& options) {
  compare_ranks(bootstrap, options);
  return detail::CommAccess::make(connect(bootstrap, {bootstrap.rank(), bootstrap.size(), 0}, -1),
                                  options);
}

Comm borrow(ncclComm_t handle, const CommOptions& options) {
  if (handle == nullptr) fail(ErrorCode::invalid_argument, "Comm: the ncclComm_t is null");
  return detail::CommAccess::make(make_backend(std::make_shared<Communicator>(handle)), options);
}

}  // namespace

std::shared_ptr<detail::Backend> connect(Bootstrap& all, const Membership& member, int gpu) {
  ncclUniqueId id{};
  // These outlive the agreements, so that a rank that fails tells the others before it aborts.
  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<detail::Backend> backend;
  detail::throw_on_all_ranks(all, [&] {
    communicator = std::make_shared<Communicator>();
    if (member.rank == 0) DTPACK_NCCL_CALL(ncclGetUniqueId, &id);
  });
  id = detail::all_gather_records(all, id)[member.leader];
  detail::throw_on_all_ranks(all, [&] {
    const device::DeviceGuard guard(gpu);
    communicator->create(member.size, id, member.rank);
    backend = make_backend(communicator);
  });
  return backend;
}

}  // namespace dtpack::nccl

namespace dtpack {

Comm::Comm(ncclComm* communicator, const CommOptions& options)
    : Comm(nccl::borrow(communicator, options)) {}

Comm Comm::nccl(Bootstrap& bootstrap, const CommOptions& options) {
  detail::require_rank(nccl::making_call, bootstrap);
  detail::throw_on_all_ranks(bootstrap, nccl::require_gpu);
  return nccl::create(bootstrap, options);
}

Comm Comm::nccl(const Comm& bootstrap, const CommOptions& options) {
  std::optional<detail::CartesianGrid> grid;
  detail::throw_on_all_ranks(*bootstrap.state_, nccl::making_call, [&] {
    nccl::require_gpu();
    grid = bootstrap.state_->cartesian_grid(nccl::making_call);
  });
  detail::CommBootstrap over_comm(*bootstrap.state_, nccl::making_call);
  Comm comm = nccl::create(over_comm, options);
  comm.state_->inherit_grid(std::move(grid));
  return comm;
}

}  // namespace dtpack
