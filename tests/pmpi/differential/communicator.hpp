// Random communicators over all ranks, each with an error handler that notes its runs.
#pragma once

#include <vector>

#include "round.hpp"

namespace dtpack::differential {

struct Communicator {
  enum class Kind { intra, inter, topology };

  Communicator(Round& round, Kind kind);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  MPI_Comm handle = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
  bool is_inter;
  bool in_first_group = true;
  /// The ranks that a collective's blocks come from and go to: the neighbours in a topology, and
  /// otherwise the whole group, or the whole remote one.
  std::vector<int> sources;
  std::vector<int> destinations;
};

}  // namespace dtpack::differential
