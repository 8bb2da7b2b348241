#pragma once

#include <memory>

#include "move/move.hpp"
#include "pmpi/collective_arguments.hpp"
#include "pmpi/collective_peers.hpp"
#include "pmpi/stats.hpp"

namespace dtpack::pmpi {

/// The block that a rank sends to itself, which is copied directly and hidden from MPI. Staging it
/// would take four passes, and among a few ranks it is much of the data.
class OwnBlock {
 public:
  /// Null unless the block is in host memory, has enough gaps to gain, and can be hidden: by
  /// MPI_IN_PLACE at the root of a gather or scatter, or by counts of zero in an all-to-all that
  /// has them.
  [[nodiscard]] static std::unique_ptr<OwnBlock> find(const CollectiveCall& call,
                                                      const CollectivePeers& peers);

  OwnBlock(View source, View destination);
  OwnBlock(const OwnBlock&) = delete;
  OwnBlock& operator=(const OwnBlock&) = delete;

  /// The rest of the call then borrows from this.
  void take_out_of(CollectiveCall& call, CollectivePeers& peers);
  void copy() const { run(move_); }
  /// Of both its ends.
  [[nodiscard]] const Traffic& traffic() const { return traffic_; }

 private:
  View source_;
  View destination_;
  detail::Move move_;
  Traffic traffic_;
  OwnedIntegers send_counts_;
  OwnedIntegers receive_counts_;
};

}  // namespace dtpack::pmpi
