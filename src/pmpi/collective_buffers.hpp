#pragma once

#include <mpi.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "move/staged_view.hpp"
#include "mpi/datatype/datatype.hpp"
#include "mpi/datatype/datatype_cache.hpp"
#include "pmpi/collective_arguments.hpp"
#include "pmpi/collective_peers.hpp"
#include "pmpi/guarded_memory.hpp"
#include "pmpi/staging.hpp"

namespace dtpack::pmpi {

/// Block `i`, as a buffer of its own.
[[nodiscard]] Buffer block_of(const Blocks& blocks, int i);

/// What a collective call sends, or what it receives: blocks, some of which may be staged.
///
/// MPI gets a staged block as the same count of a datatype of the same size without gaps. Every
/// rank works out the algorithm and its segments from those two, so the peers need no interposer.
/// Blocks that have one datatype between them are staged all together or not at all.
class CollectiveBuffers {
 public:
  struct Options {
    Access access;
    CallKind kind;
    bool is_persistent;
    /// This rank sends itself host data into device memory, which MPI may get wrong if both are
    /// contiguous. So a source is then left alone, and a destination is staged in pinned memory.
    bool uploads_to_itself;
  };

  /// It is packed at once, unless it is persistent.
  CollectiveBuffers(const Blocks& given, const Peers& peers, MPI_Comm comm, const Options& options);

  [[nodiscard]] Outcome outcome() const { return outcome_; }
  [[nodiscard]] bool is_staged() const { return outcome_ == Outcome::handled; }
  /// What MPI gets. The arrays live as long as this does, even if it is moved.
  [[nodiscard]] const Blocks& wire() const { return wire_; }
  [[nodiscard]] std::int64_t staged_bytes() const;

  /// A destination is packed too. MPI does not say how much has arrived, so whatever a short or
  /// failed call leaves unwritten must unpack to what was there.
  void pack() const { move(detail::Direction::pack); }
  void unpack() const { move(detail::Direction::unpack); }

 private:
  /// Blocks that follow each other both in the program's buffer and in the staging buffer.
  struct Run {
    int first_block;
    std::int64_t offset;  ///< In the staging buffer.
    mpi::DatatypeCache::Value element{};
    bool is_left = false;  ///< MPI got the program's own after all.
  };

  Outcome choose_shared(const Blocks& given, const Peers& peers, MPI_Comm comm);
  Outcome choose_typed(const Blocks& given, const Peers& peers, MPI_Comm comm);
  void allocate();
  void substitute_shared(const Peers& peers);
  void substitute_typed(int blocks);
  [[nodiscard]] MPI_Datatype shifted(MPI_Datatype element, std::int64_t size, MPI_Aint bytes);
  void move(detail::Direction direction) const;

  Options options_;
  Blocks wire_;
  Outcome outcome_ = Outcome::no_data;
  bool leaves_data_ = false;
  std::int64_t bytes_ = 0;  ///< Of the staging buffer.
  std::vector<Run> runs_;
  std::vector<View> views_;  ///< One for each run.
  std::optional<GuardedMemory> guarded_;
  std::optional<detail::StagedView> staging_;
  OwnedIntegers displacements_;
  std::vector<MPI_Datatype> datatypes_;
  std::vector<mpi::OwnedDatatype> shifted_;
};

}  // namespace dtpack::pmpi
