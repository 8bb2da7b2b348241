#include "pmpi/collective_peers.hpp"

#include <algorithm>
#include <utility>

#include "pmpi/failures.hpp"
#include "pmpi/settings.hpp"

namespace dtpack::pmpi {
namespace {

/// In the order of the blocks, for lists that have their lengths.
void list_graph_neighbors(MPI_Comm comm, std::vector<int>& sources,
                          std::vector<int>& destinations) {
  const int in_count = static_cast<int>(sources.size());
  const int out_count = static_cast<int>(destinations.size());
  // The weights go behind the ranks, and no array is null.
  sources.resize(2 * in_count + 1);
  destinations.resize(2 * out_count + 1);
  require_success(PMPI_Dist_graph_neighbors(comm, in_count, sources.data(), &sources[in_count],
                                            out_count, destinations.data(),
                                            &destinations[out_count]));
  sources.resize(in_count);
  destinations.resize(out_count);
}

/// One block that goes to all of `ranks`. It counts as the rank's own if that is among them.
Peers one_block_for(const std::vector<int>& ranks, int own_rank) {
  if (std::ranges::count(ranks, own_rank) > 0) return {.blocks = 1, .first = own_rank};
  const auto some = std::ranges::find_if(ranks, [](int rank) { return rank != MPI_PROC_NULL; });
  return some != ranks.end() ? Peers{.blocks = 1, .first = *some} : Peers();
}

}  // namespace

CollectivePeers::CollectivePeers(const CollectiveCall& call) {
  const auto& [pattern, is_persistent, sent, received, root, comm] = call;
  if (has_neighbors(pattern)) {
    count_neighbors(comm);
    return;
  }
  int is_inter = 0;
  int size = 0;
  require_success(PMPI_Comm_test_inter(comm, &is_inter));
  require_success((is_inter != 0 ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size));
  if (is_inter == 0) require_success(PMPI_Comm_rank(comm, &own_rank));
  const bool is_in_place = (pattern == Pattern::scatter ? received : sent).address == MPI_IN_PLACE;
  const bool is_root = root == (is_inter != 0 ? MPI_ROOT : own_rank);
  // A bad root has no peers, so that no array is read that only a root need give.
  const bool reaches_root = root >= 0 && root < size;

  switch (pattern) {
    case Pattern::broadcast:
      if (is_root && (size > 1 || is_inter != 0 || settings().force)) destinations.blocks = 1;
      if (!is_root && reaches_root) sources = {.blocks = 1, .first = root};
      break;
    case Pattern::gather:
    case Pattern::scatter:
      if (is_root) sources = {.blocks = size, .in_place = is_in_place ? own_rank : -1};
      if (reaches_root && !is_in_place) destinations = {.blocks = 1, .first = root};
      if (pattern == Pattern::scatter) std::swap(sources, destinations);
      break;
    case Pattern::allgather:
      sources.blocks = size;
      if (!is_in_place) destinations = {.blocks = 1, .first = is_inter != 0 ? 0 : own_rank};
      break;
    default:
      sources.blocks = size;
      if (!is_in_place) destinations.blocks = size;
  }
}

// There are none without a topology, and MPI then refuses the call.
void CollectivePeers::count_neighbors(MPI_Comm comm) {
  require_success(PMPI_Topo_test(comm, &topology_));
  if (topology_ == MPI_DIST_GRAPH) {
    int is_weighted = 0;
    return require_success(
        PMPI_Dist_graph_neighbors_count(comm, &sources.blocks, &destinations.blocks, &is_weighted));
  }
  if (topology_ == MPI_CART) {
    require_success(PMPI_Cartdim_get(comm, &sources.blocks));
    sources.blocks *= 2;
  } else if (topology_ == MPI_GRAPH) {
    require_success(PMPI_Comm_rank(comm, &own_rank));
    require_success(PMPI_Graph_neighbors_count(comm, own_rank, &sources.blocks));
  }
  destinations.blocks = sources.blocks;
}

void CollectivePeers::list_neighbors(const CollectiveCall& call) {
  MPI_Comm comm = call.comm;
  if (topology_ == MPI_UNDEFINED) return;
  require_success(PMPI_Comm_rank(comm, &own_rank));
  std::vector<int>& ranks = sources.listed;
  ranks.resize(sources.blocks);
  if (topology_ == MPI_DIST_GRAPH) {
    destinations.listed.resize(destinations.blocks);
    list_graph_neighbors(comm, ranks, destinations.listed);
  } else {
    if (topology_ == MPI_CART) {
      for (int i = 0; i < sources.blocks; i += 2)
        require_success(PMPI_Cart_shift(comm, i / 2, 1, &ranks[i], &ranks[i + 1]));
    } else if (!ranks.empty()) {
      require_success(PMPI_Graph_neighbors(comm, own_rank, sources.blocks, ranks.data()));
    }
    destinations.listed = ranks;
  }
  if (call.pattern == Pattern::neighbor_allgather)
    destinations = one_block_for(destinations.listed, own_rank);
}

}  // namespace dtpack::pmpi
