#include "communicator.hpp"

#include <numeric>

#include "calls.hpp"

namespace dtpack::differential {
namespace {

void make_intra(Round& round, Communicator& comm) {
  if (round.shared.one_in(2)) {
    comm.handle = MPI_COMM_WORLD;
  } else {
    NOTED(MPI_Comm_split, MPI_COMM_WORLD, 0, -round.rank, &comm.handle);
  }
}

void make_inter(Round& round, Communicator& comm) {
  const int first_group_size = round.shared.between(1, round.ranks - 1);
  comm.in_first_group = round.rank < first_group_size;
  MPI_Comm group = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, comm.in_first_group ? 0 : 1, 0, &group);
  NOTED(MPI_Intercomm_create, group, 0, MPI_COMM_WORLD, comm.in_first_group ? first_group_size : 0,
        999, &comm.handle);
  MPI_Comm_free(&group);
}

/// A line or a ring. Its other dimensions have one rank, whose neighbours are itself or nobody.
void make_cartesian(Round& round, Communicator& comm) {
  const int dimensions = round.shared.between(1, 3);
  std::vector<int> sides(dimensions, 1);
  sides[round.shared.below(dimensions)] = round.ranks;
  std::vector<int> periodic(dimensions);
  for (int& wraps : periodic) wraps = round.shared.below(2);
  NOTED(MPI_Cart_create, MPI_COMM_WORLD, dimensions, sides.data(), periodic.data(), 0,
        &comm.handle);
  for (int dimension = 0; dimension < dimensions; ++dimension) {
    int before = 0;
    int after = 0;
    MPI_Cart_shift(comm.handle, dimension, 1, &before, &after);
    comm.sources.insert(comm.sources.end(), {before, after});
  }
  comm.destinations = comm.sources;
}

void make_graph(Round& round, Communicator& comm) {
  std::vector<std::vector<int>> neighbours(round.ranks);
  for (int edges = round.shared.between(1, 4); edges > 0; --edges) {
    const int one = round.shared.below(round.ranks);
    const int other = round.shared.below(round.ranks);
    neighbours[one].push_back(other);
    if (one != other) neighbours[other].push_back(one);
  }
  std::vector<int> ends;
  std::vector<int> edges;
  for (const std::vector<int>& of_rank : neighbours) {
    edges.insert(edges.end(), of_rank.begin(), of_rank.end());
    ends.push_back(static_cast<int>(edges.size()));
  }
  NOTED(MPI_Graph_create, MPI_COMM_WORLD, round.ranks, ends.data(), edges.data(), 0, &comm.handle);
  comm.sources = comm.destinations = neighbours[round.rank];
}

void make_distributed_graph(Round& round, Communicator& comm) {
  for (int edges = round.shared.between(1, 6); edges > 0; --edges) {
    const int from = round.shared.below(round.ranks);
    const int to = round.shared.below(round.ranks);
    if (to == round.rank) comm.sources.push_back(from);
    if (from == round.rank) comm.destinations.push_back(to);
  }
  const std::vector<int> weights(6, 1);
  NOTED(MPI_Dist_graph_create_adjacent, MPI_COMM_WORLD, static_cast<int>(comm.sources.size()),
        comm.sources.data(), weights.data(), static_cast<int>(comm.destinations.size()),
        comm.destinations.data(), weights.data(), MPI_INFO_NULL, 0, &comm.handle);
}

}  // namespace

Communicator::Communicator(Round& round, Kind kind) : is_inter(kind == Kind::inter) {
  if (kind == Kind::topology) {
    round.shared.pick({make_cartesian, make_graph, make_distributed_graph})(round, *this);
  } else {
    (is_inter ? make_inter : make_intra)(round, *this);
    int peers = 0;
    (is_inter ? MPI_Comm_remote_size : MPI_Comm_size)(handle, &peers);
    sources.resize(peers);
    std::iota(sources.begin(), sources.end(), 0);
    destinations = sources;
  }
  if (handle != MPI_COMM_WORLD) note_errors_of(handle, "the step's communicator");
  MPI_Comm_rank(handle, &rank);
  MPI_Comm_size(handle, &size);
}

Communicator::~Communicator() {
  if (handle != MPI_COMM_WORLD && handle != MPI_COMM_NULL) MPI_Comm_free(&handle);
}

}  // namespace dtpack::differential
