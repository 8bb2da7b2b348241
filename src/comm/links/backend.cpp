#include "comm/links/backend.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/fail.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "comm/comm_state.hpp"
#include "comm/links/peer_links.hpp"
#include "comm/shared_memory/route.hpp"
#include "device/runtime.hpp"

namespace dtpack {
namespace detail {
namespace {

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
void require_in_order(std::string_view call, std::span<const NodePeers::Introduction> all,
                      const NodePeers::Introduction& own) {
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    if (all[rank].rank == rank) continue;
    fail(ErrorCode::mismatch, call, ": the bootstrap's all_gather has put no record of rank ", rank,
         " in its place; each of the ", all.size(), " ranks must have its own number");
  }
  if (all[own.rank].segment.inode == own.segment.inode) return;
  fail(ErrorCode::mismatch, call, ": the bootstrap's all_gather has not given rank ", own.rank,
       " its own record back, but another, such as one of an earlier run");
}

/// For ranks without a transport.
void require_one_machine(std::string_view call, const NodePeers& peers,
                         std::span<const NodePeers::Introduction> all) {
  if (peers.are_all_ranks()) return;
  const auto other = std::ranges::find_if(
      all, [&](const auto& one) { return one.machine != all[0].machine && one.machine != 0; });
  if (other != all.end() && all[0].machine != 0) {
    fail(ErrorCode::unsupported, call, ": all ranks must share memory, but ranks 0 and ",
         other->rank, " differ in their machine, user, PID namespace or DTPACK_HOST_ID");
  }
  fail(ErrorCode::unsupported, call, ": shared memory is ", peers.describe());
}

/// `everyone` has these `ranks` and any that are making such a backend beside them.
std::unique_ptr<NodePeers> find_node_peers(Bootstrap& ranks, Bootstrap& everyone,
                                           const LinkOptions& options) {
  throw_on_all_ranks(everyone, [&] {
    if (options.shared_memory || options.transport) return;
    fail(ErrorCode::invalid_argument, options.call,
         ": the option shared_memory is off, and this Comm has no other route");
  });
  auto peers = std::make_unique<NodePeers>(ranks.rank(), true,
                                           options.has_channels && !device::all_memory_is_host());
  const auto introductions = all_gather_records(ranks, peers->introduction());
  require_in_order(options.call, introductions, peers->introduction());
  peers->finish(all_gather_records(
      ranks, options.shared_memory ? peers->attach(introductions) : NodePeers::Obstacle()));
  throw_on_all_ranks(everyone, [&] {
    if (!options.transport) require_one_machine(options.call, *peers, introductions);
  });
  return peers;
}

/// Gives the Comm's name in the transport.
std::uint64_t agree_on_links(Bootstrap& ranks, const LinkOptions& options) {
  struct Claim {
    std::uint64_t name;
    std::uint64_t shared_memory;
  };
  if (!options.transport) return 0;
  const auto claims = all_gather_records(
      ranks, Claim{options.transport->new_comm(), options.shared_memory ? 1U : 0U});
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (claims[rank].shared_memory == claims[0].shared_memory) continue;
    fail(ErrorCode::mismatch, options.call, ": ranks 0 and ", rank,
         " differ in the option shared_memory");
  }
  return claims[0].name;
}

class LinkBackend final : public Backend {
 public:
  LinkBackend(const Capabilities& capabilities, LinkOptions options,
              std::unique_ptr<NodePeers> peers, std::uint64_t name)
      : Backend(capabilities),
        options_(std::move(options)),
        // Without a transport, the links still hold what a rank sends to itself.
        links_(*peers,
               options_.transport ? options_.transport
                                  : std::make_shared<TransportLinks>(nullptr, own_member()),
               options_.members, name),
        messenger_(make_link_messenger(links_)) {
    route_.connect(std::move(peers));
    route_.turn(options_.shared_memory);
  }

  static std::shared_ptr<Backend> connect(Bootstrap& ranks, Bootstrap& everyone,
                                          LinkOptions options) {
    static constexpr char library = 0;
    const std::uint64_t name = agree_on_links(ranks, options);
    auto peers = find_node_peers(ranks, everyone, options);
    Capabilities capabilities{.rank = ranks.rank(),
                              .size = ranks.size(),
                              .has_channels = options.has_channels,
                              .is_thread_safe = true,
                              .library = &library};
    if (!peers->are_all_ranks()) capabilities.host_chunk_bytes = tuning::frame_bytes;
    return std::make_shared<LinkBackend>(capabilities, std::move(options), std::move(peers), name);
  }

  [[nodiscard]] Tags& begin_collective(std::string_view /*call*/) override { return tags_; }
  [[nodiscard]] std::unique_ptr<Channel> open_channel(std::string_view call, int tag) override {
    if (options_.has_channels) return make_link_channel(links_, call, tag);
    fail(ErrorCode::unsupported, call, ": this Comm has only shared memory");
  }
  [[nodiscard]] std::shared_ptr<Backend> split(Bootstrap& all,
                                               std::span<const int> members) override {
    LinkOptions options = options_;
    options.members.clear();
    for (const int member : members) options.members.push_back(options_.members[member]);
    PartBootstrap part(all, members);
    return connect(part, all, std::move(options));
  }
  bool rest() override { return links_.rest(); }
  [[nodiscard]] Messenger* messenger() noexcept override { return messenger_.get(); }
  [[nodiscard]] SharedMemoryRoute* shared_memory() override { return &route_; }

 private:
  [[nodiscard]] int own_member() const { return options_.members[rank()]; }

  LinkOptions options_;
  Tags tags_{PeerLinks::schedule_tags - 1};
  SharedMemoryRoute route_;
  PeerLinks links_;
  std::unique_ptr<Messenger> messenger_;
};

}  // namespace

std::shared_ptr<Backend> make_link_backend(Bootstrap& ranks, LinkOptions options) {
  require_rank(options.call, ranks);
  if (options.members.empty()) {
    options.members.resize(ranks.size());
    std::iota(options.members.begin(), options.members.end(), 0);
  }
  return LinkBackend::connect(ranks, ranks, std::move(options));
}

}  // namespace detail

Comm Comm::shared_memory(Bootstrap& bootstrap, const CommOptions& options) {
  return detail::CommAccess::make(
      detail::make_link_backend(
          bootstrap, {.call = "Comm::shared_memory", .shared_memory = options.shared_memory}),
      options);
}

}  // namespace dtpack
