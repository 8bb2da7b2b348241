#pragma once

#include <mpi.h>

#include <memory>

#include "pmpi/collective_buffers.hpp"
#include "pmpi/own_block.hpp"

namespace dtpack::pmpi {

/// One rank's part in a collective, whichever it is, and in whichever form it is called. It needs
/// neither the program's datatypes nor its communicator once it is made, but for `traffic`.
class Collective {
 public:
  /// It is packed at once, unless it is persistent.
  Collective(const CollectiveCall& call, const CollectivePeers& peers);

  [[nodiscard]] Outcome outcome() const;
  /// What MPI gets.
  [[nodiscard]] const Blocks& sent() const { return sent_.wire(); }
  [[nodiscard]] const Blocks& received() const { return received_.wire(); }
  /// Once MPI has accepted the call.
  [[nodiscard]] Traffic traffic() const;

  /// Packs, for a persistent one.
  void start() const;
  /// Whether there is anything to `finish`.
  [[nodiscard]] bool writes() const { return received_.is_staged() || own_block_; }
  /// Brings the program's buffer up to date, after MPI has ended with `code`.
  void finish(int code) const;

 private:
  [[nodiscard]] std::unique_ptr<OwnBlock> take_own_block();
  [[nodiscard]] CollectiveBuffers buffers_for(Access access) const;

  CollectiveCall call_;  ///< Without the own block, if that is copied.
  CollectivePeers peers_;
  bool is_refused_;
  std::unique_ptr<OwnBlock> own_block_;
  bool uploads_to_itself_;
  CollectiveBuffers sent_;
  CollectiveBuffers received_;
};

}  // namespace dtpack::pmpi
