#pragma once

#include <map>
#include <utility>
#include <vector>

#include "comm/comm_state.hpp"
#include "comm/exchange/proposals.hpp"
#include "comm/exchange/region_set.hpp"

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
  ExchangePlan(CommState& comm, List<Region> sent, List<Region> received,
               const ExchangeOptions& its_options);

  /// Makes the links from those proposals. It is local.
  void negotiate(int rank);

  /// Whether it sends to and receives from other ranks, and has a neighbour below it unless it is
  /// the first. If that holds on all ranks, they are one connected whole.
  [[nodiscard]] bool is_tied_in(int rank) const {
    return !sends.empty() && !receives.empty() && (rank == 0 || neighbours_.begin()->first < rank);
  }

  /// Refuses fields that lie so that one's bytes are another's.
  void require_apart(std::span<const void* const> sources, std::span<void* const> destinations);
  void require_op_available(bool on_gpu) const;

  ExchangeOptions options;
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
  /// What this rank sends itself: pairs of a source and a destination.
  std::vector<std::pair<Placed, Placed>> own_moves;

 private:
  struct Proposals {
    PeerProposal own;
    PeerProposal theirs;
  };

  /// A source or a destination of a run.
  struct Field {
    std::uintptr_t address;
    AddressRange bounds;  ///< Of all its regions.
    bool is_written;
  };

  void require_pairs_apart(std::span<const Field> fields);
  void require_all_apart(std::span<const Field> fields) const;
  void plan_set_up(Collective& set_up, List<Region> sent, List<Region> received);
  void check_own_side(const CommState& comm);
  [[nodiscard]] ChunkProposal propose(const CommState& comm, const PeerRegions& regions,
                                      bool receiving) const;
  [[nodiscard]] std::int64_t count_streams(int rank) const;
  void count_shared_memory(int rank, std::map<int, Proposals>& neighbours) const;
  void plan_own_moves(const PeerRegions& sent, const PeerRegions& received);

  bool has_channels_;
  bool expects_host_data_ = false;
  std::map<int, Proposals> neighbours_;
  /// Distances between two fields' pointers that have passed the check.
  std::vector<std::uintptr_t> safe_between_destinations_;
  std::vector<std::uintptr_t> safe_from_source_;
};

}  // namespace dtpack::detail
