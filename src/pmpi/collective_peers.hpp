// With whom a rank exchanges its blocks in each kind of collective.
#pragma once

#include <mpi.h>

#include <vector>

#include "pmpi/collective_arguments.hpp"

namespace dtpack::pmpi {

/// The peers of the blocks that a rank sends, or of those that it receives. If there are none, MPI
/// ignores that side's arguments, which may then hold anything.
struct Peers {
  /// MPI_PROC_NULL for a block that MPI never touches.
  [[nodiscard]] int of(int block) const {
    if (!listed.empty()) return listed[block];
    return block == in_place ? MPI_PROC_NULL : first + block;
  }

  int blocks = 0;
  int first = 0;              ///< The ranks rise from this one,
  std::vector<int> listed{};  ///< unless they are these.
  int in_place = -1;          ///< The root's own block, if MPI_IN_PLACE leaves it where it is.
};

class CollectivePeers {
 public:
  explicit CollectivePeers(const CollectiveCall& call);

  /// Until this, neighbours are only counted, which is all that a call for MPI needs.
  void list_neighbors(const CollectiveCall& call);

  Peers destinations;
  Peers sources;
  int own_rank = MPI_UNDEFINED;  ///< Unless the peers are another group.

 private:
  void count_neighbors(MPI_Comm comm);

  int topology_ = MPI_UNDEFINED;
};

}  // namespace dtpack::pmpi
