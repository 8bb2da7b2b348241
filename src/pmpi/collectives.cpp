// MPI_Bcast and the all-to-all calls.
#include <algorithm>
#include <vector>

#include "mpi/policy.hpp"
#include "pmpi/arguments.hpp"
#include "pmpi/requests.hpp"

namespace dtpack::pmpi {
namespace {

using Use = CollectiveBuffers::Use;

bool is_inter(MPI_Comm comm) {
  int flag = 0;
  require_success(PMPI_Comm_test_inter(comm, &flag));
  return flag != 0;
}

int peers_of(MPI_Comm comm) {
  int size = 0;
  require_success((is_inter(comm) ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size));
  return size;
}

int rank_in(MPI_Comm comm) {
  int rank = 0;
  require_success(PMPI_Comm_rank(comm, &rank));
  return rank;
}

struct Neighbors {
  std::vector<int> sources;
  std::vector<int> destinations;
};

/// In the order of the blocks. There are none without a topology, and MPI then refuses the call.
Neighbors neighbors_in(MPI_Comm comm) {
  int topology = MPI_UNDEFINED;
  if (comm != MPI_COMM_NULL) require_success(PMPI_Topo_test(comm, &topology));
  std::vector<int> ranks;
  int count = 0;
  if (topology == MPI_CART) {
    require_success(PMPI_Cartdim_get(comm, &count));
    ranks.resize(2 * count);
    for (int d = 0; d < count; ++d)
      require_success(PMPI_Cart_shift(comm, d, 1, &ranks[2 * d], &ranks[2 * d + 1]));
  } else if (topology == MPI_GRAPH) {
    require_success(PMPI_Graph_neighbors_count(comm, rank_in(comm), &count));
    ranks.resize(count);
    if (count > 0) require_success(PMPI_Graph_neighbors(comm, rank_in(comm), count, ranks.data()));
  } else if (topology == MPI_DIST_GRAPH) {
    int out_count = 0;
    int is_weighted = 0;
    require_success(PMPI_Dist_graph_neighbors_count(comm, &count, &out_count, &is_weighted));
    Neighbors neighbors{std::vector<int>(count), std::vector<int>(out_count)};
    std::vector<int> weights(std::max(count, out_count));
    require_success(PMPI_Dist_graph_neighbors(comm, count, neighbors.sources.data(), weights.data(),
                                              out_count, neighbors.destinations.data(),
                                              weights.data()));
    return neighbors;
  }
  return {ranks, ranks};
}

/// Whether MPI's copy from a rank to itself can go wrong here at all.
bool must_watch_own_blocks() {
  return mpi::policy.copies_to_itself_on_cpu && !device::all_memory_is_host() &&
         mpi_takes_device_memory();
}

bool is_in(bool device_memory, const Buffer& block) {
  if (block.count <= 0 || block.address == MPI_IN_PLACE) return false;
  const void* first = moved(block.address, import_of(block.datatype).type.true_lb());
  return looks_like_device(first) == device_memory;
}

bool is_upload(const Buffer& sent, const Buffer& received) {
  return is_in(false, sent) && is_in(true, received);
}

template <class Given>
bool has_own_block_in(bool device_memory, const Given& given, std::span<const int> peers,
                      MPI_Comm comm) {
  for (int i = 0; i < std::ssize(peers); ++i) {
    if (peers[i] == rank_in(comm) && is_in(device_memory, given.block(i))) return true;
  }
  return false;
}

int conclude(const CollectiveBuffers& sent, const CollectiveBuffers& received, int code) {
  return Orphans::drain(
      counted(std::min(sent.outcome(), received.outcome()), received.finish(code)));
}

/// `handled` if a call with these datatypes is worth a closer look.
Outcome screen(MPI_Datatype sent, MPI_Datatype received, MPI_Comm comm) {
  if (comm == MPI_COMM_NULL) return Outcome::erroneous;
  return std::min(import_of(sent).outcome, import_of(received).outcome);
}

template <auto call, class Count>
int broadcast(void* data, Count count, MPI_Datatype datatype, int root, MPI_Comm comm) {
  Outcome outcome = screen(datatype, datatype, comm);
  if (outcome == Outcome::handled) {
    const bool is_alone = !is_inter(comm) && peers_of(comm) == 1 && !settings().force;
    if (is_alone || root == MPI_PROC_NULL) outcome = Outcome::no_data;
  }
  if (outcome != Outcome::handled) {
    return Orphans::drain(counted(outcome, call(data, count, datatype, root, comm)));
  }
  const bool sends = root == (is_inter(comm) ? MPI_ROOT : rank_in(comm));
  const Uniform wire(sends ? Use::source : Use::destination, {data, count, datatype}, 1, comm);
  return conclude(wire.side, wire.side, call(wire.address, count, wire.datatype, root, comm));
}

template <auto call, class Count>
int all_to_all(const void* source, Count send_count, MPI_Datatype send_type, void* destination,
               Count receive_count, MPI_Datatype receive_type, MPI_Comm comm) {
  const bool in_place = source == MPI_IN_PLACE;
  Outcome outcome = screen(in_place ? receive_type : send_type, receive_type, comm);
  if (source == destination && send_type == receive_type) outcome = Outcome::erroneous;
  if (outcome != Outcome::handled) {
    return Orphans::drain(counted(outcome, call(source, send_count, send_type, destination,
                                                receive_count, receive_type, comm)));
  }
  const int peers = peers_of(comm);
  const Buffer sent(source, in_place ? 0 : send_count, send_type);
  const Buffer received(destination, receive_count, receive_type);
  const bool uploads = must_watch_own_blocks() && !is_inter(comm) && is_upload(sent, received);
  const Uniform out(Use::source, sent, peers, comm, uploads);
  const Uniform in(in_place ? Use::in_place : Use::destination, received, peers, comm, uploads);
  return conclude(
      out.side, in.side,
      call(out.address, send_count, out.datatype, in.address, receive_count, in.datatype, comm));
}

template <auto call, class Given>
int call_with(const Given& out, const Given& in, MPI_Comm comm) {
  return call(out.address, out.counts, out.displacements, out.types, const_cast<void*>(in.address),
              in.counts, in.displacements, in.types, comm);
}

template <auto call, class Given>
int all_to_all_varying(const Given& sent, const Given& received, MPI_Comm comm) {
  const bool in_place = sent.address == MPI_IN_PLACE;
  Outcome outcome = comm == MPI_COMM_NULL ? Outcome::erroneous : Outcome::handled;
  if constexpr (Given::shares_type) {
    outcome = screen(in_place ? received.types : sent.types, received.types, comm);
  }
  // MPICH refuses this, and would not see it through the staging buffers.
  if (sent.address == received.address && sent.counts == received.counts &&
      sent.types == received.types) {
    outcome = Outcome::erroneous;
  }
  if (outcome != Outcome::handled) {
    return Orphans::drain(counted(outcome, call_with<call>(sent, received, comm)));
  }
  const int peers = peers_of(comm);
  const bool uploads = must_watch_own_blocks() && !is_inter(comm) &&
                       is_upload(sent.block(rank_in(comm)), received.block(rank_in(comm)));
  const Varying out(Use::source, sent, peers, {}, comm, uploads);
  const Varying in(in_place ? Use::in_place : Use::destination, received, peers, {}, comm, uploads);
  return conclude(out.side, in.side, call_with<call>(out.wire, in.wire, comm));
}

template <auto call, class Given>
int neighbor_all_to_all(const Given& sent, const Given& received, MPI_Comm comm) {
  const auto [sources, destinations] = neighbors_in(comm);
  const bool uploads = must_watch_own_blocks() &&
                       has_own_block_in(false, sent, destinations, comm) &&
                       has_own_block_in(true, received, sources, comm);
  const Varying out(Use::source, sent, static_cast<int>(destinations.size()), destinations, comm,
                    uploads);
  const Varying in(Use::destination, received, static_cast<int>(sources.size()), sources, comm,
                   uploads);
  return conclude(out.side, in.side, call_with<call>(out.wire, in.wire, comm));
}

}  // namespace
}  // namespace dtpack::pmpi

namespace pmpi = dtpack::pmpi;

#define DTPACK_DEFINE_VARYING(name, function, Count, Displacement, Types)                         \
  int MPI_##name(const void* source, const Count send_counts[], const Displacement send_places[], \
                 Types send_types, void* destination, const Count receive_counts[],               \
                 const Displacement receive_places[], Types receive_types, MPI_Comm comm) {       \
    return pmpi::reporting(comm, [&] {                                                            \
      return pmpi::function<PMPI_##name, pmpi::Arrays<Count, Displacement, Types>>(               \
          {source, send_counts, send_places, send_types},                                         \
          {destination, receive_counts, receive_places, receive_types}, comm);                    \
    });                                                                                           \
  }

#define DTPACK_DEFINE_COLLECTIVES(suffix, Count, Displacement)                                     \
  int MPI_Bcast##suffix(void* data, Count count, MPI_Datatype datatype, int root, MPI_Comm comm) { \
    return pmpi::reporting(comm, [&] {                                                             \
      return pmpi::broadcast<PMPI_Bcast##suffix>(data, count, datatype, root, comm);               \
    });                                                                                            \
  }                                                                                                \
  int MPI_Alltoall##suffix(const void* source, Count send_count, MPI_Datatype send_type,           \
                           void* destination, Count receive_count, MPI_Datatype receive_type,      \
                           MPI_Comm comm) {                                                        \
    return pmpi::reporting(comm, [&] {                                                             \
      return pmpi::all_to_all<PMPI_Alltoall##suffix>(source, send_count, send_type, destination,   \
                                                     receive_count, receive_type, comm);           \
    });                                                                                            \
  }                                                                                                \
  DTPACK_DEFINE_VARYING(Alltoallv##suffix, all_to_all_varying, Count, Displacement, MPI_Datatype)  \
  DTPACK_DEFINE_VARYING(Alltoallw##suffix, all_to_all_varying, Count, Displacement,                \
                        const MPI_Datatype*)                                                       \
  DTPACK_DEFINE_VARYING(Neighbor_alltoallw##suffix, neighbor_all_to_all, Count, MPI_Aint,          \
                        const MPI_Datatype*)

DTPACK_DEFINE_COLLECTIVES(, int, int)
#if MPI_VERSION >= 4
DTPACK_DEFINE_COLLECTIVES(_c, MPI_Count, MPI_Aint)
#endif
