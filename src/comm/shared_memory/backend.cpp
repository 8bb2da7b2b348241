// A Comm of one machine's ranks, which has shared memory and no library.
#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "comm/comm_state.hpp"
#include "comm/shared_memory/route.hpp"

namespace dtpack {
namespace detail {
namespace {

constexpr std::string_view shared_memory_call = "Comm::shared_memory";

/// Some of a Bootstrap's ranks. The others take part in each all-gather, as members of their own.
class PartBootstrap final : public Bootstrap {
 public:
  PartBootstrap(Bootstrap& all, std::span<const int> members) : all_(all), members_(members) {}

  [[nodiscard]] int rank() const override {
    return static_cast<int>(std::ranges::find(members_, all_.rank()) - members_.begin());
  }
  [[nodiscard]] int size() const override { return static_cast<int>(members_.size()); }
  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    std::vector<std::byte> everyones(own.size() * all_.size());
    all_.all_gather(own, everyones);
    for (auto next = all.begin(); const int member : members_)
      next = std::ranges::copy(std::span(everyones).subspan(member * own.size(), own.size()), next)
                 .out;
  }

 private:
  Bootstrap& all_;
  std::span<const int> members_;
};

/// Ranks that were mistaken about one another would reduce the wrong terms.
void require_in_order(std::span<const NodePeers::Introduction> all,
                      const NodePeers::Introduction& own) {
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    if (all[rank].rank == rank) continue;
    fail(ErrorCode::mismatch, shared_memory_call,
         ": the bootstrap's all_gather has put no record of rank ", rank,
         " in its place; each of the ", all.size(), " ranks must have its own number");
  }
  if (all[own.rank].segment.inode == own.segment.inode) return;
  fail(ErrorCode::mismatch, shared_memory_call, ": the bootstrap's all_gather has not given rank ",
       own.rank, " its own record back, but another, such as one of an earlier run");
}

class SharedMemoryBackend final : public Backend {
 public:
  /// `everyone` has these `ranks` and any that are making such a backend beside them.
  SharedMemoryBackend(Bootstrap& ranks, Bootstrap& everyone)
      : Backend({.rank = ranks.rank(),
                 .size = ranks.size(),
                 .has_channels = false,
                 .is_thread_safe = true,
                 .library = &shared_memory_call}) {
    auto peers = std::make_unique<NodePeers>(rank(), true, false);
    const auto introductions = all_gather_records(ranks, peers->introduction());
    require_in_order(introductions, peers->introduction());
    peers->finish(all_gather_records(ranks, peers->attach(introductions)));
    throw_on_all_ranks(everyone, [&] {
      if (peers->are_all_ranks()) return;
      const auto other = std::ranges::find_if(introductions, [&](const auto& one) {
        return one.machine != introductions[0].machine && one.machine != 0;
      });
      if (other != introductions.end() && introductions[0].machine != 0) {
        fail(ErrorCode::unsupported, shared_memory_call,
             ": all ranks must share memory, but ranks 0 and ", other->rank,
             " differ in their machine, user, PID namespace or DTPACK_HOST_ID");
      }
      fail(ErrorCode::unsupported, shared_memory_call, ": shared memory is ", peers->describe());
    });
    route_.connect(std::move(peers));
    route_.turn(true);
  }

  [[nodiscard]] Tags& begin_collective(std::string_view /*call*/) override { return tags_; }
  [[nodiscard]] std::unique_ptr<Channel> open_channel(std::string_view call, int /*tag*/) override {
    fail(ErrorCode::unsupported, call, ": this Comm has only shared memory");
  }
  [[nodiscard]] std::shared_ptr<Backend> split(Bootstrap& all,
                                               std::span<const int> members) override {
    PartBootstrap part(all, members);
    return std::make_shared<SharedMemoryBackend>(part, all);
  }
  [[nodiscard]] SharedMemoryRoute* shared_memory() override { return &route_; }

 private:
  Tags tags_{std::numeric_limits<int>::max()};
  SharedMemoryRoute route_;
};

}  // namespace
}  // namespace detail

Comm Comm::shared_memory(Bootstrap& bootstrap, const CommOptions& options) {
  detail::require_rank(detail::shared_memory_call, bootstrap);
  detail::throw_on_all_ranks(bootstrap, [&] {
    if (options.shared_memory) return;
    detail::fail(ErrorCode::invalid_argument, detail::shared_memory_call,
                 ": the option shared_memory is off, and this Comm has no other route");
  });
  return detail::CommAccess::make(
      std::make_shared<detail::SharedMemoryBackend>(bootstrap, bootstrap), options);
}

}  // namespace dtpack
