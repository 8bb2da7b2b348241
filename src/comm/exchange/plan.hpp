#pragma once

#include <map>
#include <vector>

#include "comm/comm_state.hpp"
#include "comm/exchange/pattern.hpp"
#include "comm/exchange/proposals.hpp"

namespace dtpack::detail {

class Collective;
class NodePeers;

/// All that an Exchange decides at set-up, before it knows its pointers.
class ExchangePlan {
 public:
  /// A stream to or from another rank.
  struct Link {
    const PeerRegions* regions;
    Chunking chunking;
    Route route;
    std::optional<Chunking> fragments;  ///< If it goes through shared memory.
  };

  /// It is collective: the ranks compare their regions, and neighbours swap their proposals.
  ExchangePlan(CommState& comm, const MakePattern& make, const ExchangeOptions& its_options);

  /// Makes the links from those proposals. It is local.
  void negotiate(int rank);

  /// Whether it sends to and receives from other ranks, and has a neighbour below it unless it is
  /// the first. If that holds on all ranks, they are one connected whole.
  [[nodiscard]] bool is_tied_in(int rank) const {
    return !sends.empty() && !receives.empty() && (rank == 0 || neighbours_.begin()->first < rank);
  }

  void require_op_available(bool on_gpu) const;

  ExchangeOptions options;
  Pattern pattern;
  bool has_indices = false;
  /// Where the fields must live, if that is known.
  std::optional<device::Location> location;
  /// Whether it was told, or nothing else is possible. If not, each start asks CUDA.
  bool is_location_certain = false;
  RegionSet outward;
  RegionSet inward;
  std::vector<Link> sends;
  std::vector<Link> receives;
  /// Null unless the Comm has shared memory with some ranks.
  NodePeers* node_peers = nullptr;
  OwnMoves own_moves;

 private:
  struct Proposals {
    PeerProposal own;
    PeerProposal theirs;
  };

  void plan_set_up(Collective& set_up, const MakePattern& make);
  void take_pattern(const CommState& comm, const MakePattern& make);
  void check_own_side(const CommState& comm);
  [[nodiscard]] ChunkProposal propose(const CommState& comm, const PeerRegions& regions,
                                      bool receiving) const;
  [[nodiscard]] bool prefers_in_place(const CommState& comm, const PeerRegions& regions,
                                      std::int64_t best_chunk_bytes) const;
  /// The type of all its data, if the other end's may be another.
  [[nodiscard]] std::optional<Basic> convertible_type(const PeerRegions& regions) const;
  [[nodiscard]] View claimed_view(const PeerRegions& regions) const;
  [[nodiscard]] std::int64_t count_streams(int rank) const;
  void count_shared_memory(int rank, std::map<int, Proposals>& neighbours) const;
  void plan_own_moves(const PeerRegions& sent, const PeerRegions& received);
  void pair_own_regions(std::span<const Placed> sent, std::span<const Placed> received);

  bool has_channels_;
  bool expects_host_data_ = false;
  std::map<int, Proposals> neighbours_;
};

}  // namespace dtpack::detail
