// The calls that dtpack never handles, but must know of. Any that communicates may tell a program
// that a receive which it has freed has ended, so those are unpacked before it returns. And those
// that take a datatype are counted.
#include <numeric>
#include <tuple>

#include "mpi/datatype/contents.hpp"
#include "pmpi/entry_points.hpp"
#include "pmpi/requests.hpp"

namespace dtpack::pmpi {
namespace {

int synchronizing(auto mpi, auto... arguments) { return Orphans::drain(mpi(arguments...)); }

int with_traffic(auto mpi, const auto& measure, auto... arguments) {
  if (is_quiet()) return mpi(arguments...);
  return conclude(mpi.name, Outcome::other_call, mpi(arguments...), measure);
}

/// The argument at `count` is followed by its datatype.
template <std::size_t count>
Traffic traffic_at(const auto& arguments) {
  return {std::get<count>(arguments), std::get<count + 1>(arguments)};
}

/// For a call with a buffer at each of these `counts`.
template <std::size_t... counts>
int with_buffers(auto mpi, auto... arguments) {
  return with_traffic(
      mpi, [&] { return (traffic_at<counts>(std::tie(arguments...)) + ...); }, arguments...);
}

/// A one-sided call moves its data once. That is derived if it is at either end.
template <std::size_t origin, std::size_t target>
int one_sided(auto mpi, auto... arguments) {
  const auto measure = [&] {
    const Traffic at_origin = traffic_at<origin>(std::tie(arguments...));
    return at_origin.derived_bytes > 0 ? at_origin : traffic_at<target>(std::tie(arguments...));
  };
  return with_traffic(mpi, measure, arguments...);
}

template <std::size_t datatype>
int one_element(auto mpi, auto... arguments) {
  const auto measure = [&] { return Traffic(1, std::get<datatype>(std::tie(arguments...))); };
  return with_traffic(mpi, measure, arguments...);
}

bool has_derived_view(MPI_File file) {
  MPI_Offset start = 0;
  std::array<MPI_Datatype, 2> types{MPI_BYTE, MPI_BYTE};
  std::array<char, MPI_MAX_DATAREP_STRING> representation{};
  PMPI_File_get_view(file, &start, &types[0], &types[1], representation.data());
  bool is_derived = false;
  for (MPI_Datatype& type : types) {
    if (!mpi::is_derived(type)) continue;
    is_derived = true;
    DTPACK_MPI(MPI_Type_free)(&type);
  }
  return is_derived;
}

/// The same for a file, whose end is its view.
template <std::size_t count>
int file_access(auto mpi, MPI_File file, auto... rest) {
  const auto measure = [&] {
    Traffic traffic = traffic_at<count>(std::tie(file, rest...));
    if (has_derived_view(file)) traffic.derived_bytes = traffic.bytes;
    return traffic;
  };
  return with_traffic(mpi, measure, file, rest...);
}

int reduce_scatter(auto mpi, const void* source, void* destination, const auto* counts,
                   MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, auto... request) {
  const auto measure = [&] {
    int size = 0;
    PMPI_Comm_size(comm, &size);
    return Traffic(std::accumulate(counts, counts + size, std::int64_t{0}), datatype);
  };
  return with_traffic(mpi, measure, source, destination, counts, datatype, op, comm, request...);
}

int partitioned(auto mpi, auto* data, int partitions, MPI_Count count, MPI_Datatype datatype,
                auto... rest) {
  const auto measure = [&] { return Traffic(partitions * count, datatype); };
  return with_traffic(mpi, measure, data, partitions, count, datatype, rest...);
}

int free_communicator(auto mpi, MPI_Comm* comm) {
  if (comm != nullptr) forget_communicator(*comm);
  return Orphans::drain(mpi(comm));
}

// MPICH waits here for every request on the communicator, so for those that dtpack has kept too.
int disconnect(auto mpi, MPI_Comm* comm) {
  if (comm != nullptr) Orphans::finish_on(*comm);
  return free_communicator(mpi, comm);
}

}  // namespace
}  // namespace dtpack::pmpi

DTPACK_INTERCEPT_ALWAYS(MPI_Comm_free, 1, dtpack::pmpi::free_communicator)
DTPACK_INTERCEPT_ALWAYS(MPI_Comm_disconnect, 1, dtpack::pmpi::disconnect)

#define DTPACK_SYNCHRONIZING(name, n) DTPACK_INTERCEPT(MPI_##name, n, dtpack::pmpi::synchronizing)
#define DTPACK_WITH_DATA(name, n, ...) \
  DTPACK_INTERCEPT_COUNTED(MPI_##name, n, dtpack::pmpi::__VA_ARGS__)

DTPACK_SYNCHRONIZING(Barrier, 1)
DTPACK_SYNCHRONIZING(Probe, 4)
DTPACK_SYNCHRONIZING(Iprobe, 5)
DTPACK_SYNCHRONIZING(Mprobe, 5)
DTPACK_SYNCHRONIZING(Improbe, 6)
DTPACK_SYNCHRONIZING(Buffer_detach, 2)

DTPACK_WITH_DATA(Reduce, 7, with_buffers<2>)
DTPACK_WITH_DATA(Ireduce, 8, with_buffers<2>)
DTPACK_WITH_DATA(Allreduce, 6, with_buffers<2>)
DTPACK_WITH_DATA(Iallreduce, 7, with_buffers<2>)
DTPACK_WITH_DATA(Reduce_scatter_block, 6, with_buffers<2>)
DTPACK_WITH_DATA(Ireduce_scatter_block, 7, with_buffers<2>)
DTPACK_WITH_DATA(Scan, 6, with_buffers<2>)
DTPACK_WITH_DATA(Iscan, 7, with_buffers<2>)
DTPACK_WITH_DATA(Exscan, 6, with_buffers<2>)
DTPACK_WITH_DATA(Iexscan, 7, with_buffers<2>)
DTPACK_WITH_DATA(Reduce_local, 5, with_buffers<2>)
DTPACK_WITH_DATA(Reduce_scatter, 6, reduce_scatter)
DTPACK_WITH_DATA(Ireduce_scatter, 7, reduce_scatter)
DTPACK_WITH_DATA(Pack_external, 7, with_buffers<2>)
DTPACK_WITH_DATA(Unpack_external, 7, with_buffers<5>)

DTPACK_SYNCHRONIZING(Comm_dup, 2)
DTPACK_SYNCHRONIZING(Comm_dup_with_info, 3)
DTPACK_SYNCHRONIZING(Comm_create, 3)
DTPACK_SYNCHRONIZING(Comm_create_group, 4)
DTPACK_SYNCHRONIZING(Comm_split, 4)
DTPACK_SYNCHRONIZING(Comm_split_type, 5)
DTPACK_SYNCHRONIZING(Comm_set_info, 2)
DTPACK_SYNCHRONIZING(Intercomm_create, 6)
DTPACK_SYNCHRONIZING(Intercomm_merge, 3)
DTPACK_SYNCHRONIZING(Cart_create, 6)
DTPACK_SYNCHRONIZING(Cart_sub, 3)
DTPACK_SYNCHRONIZING(Graph_create, 6)
DTPACK_SYNCHRONIZING(Dist_graph_create, 9)
DTPACK_SYNCHRONIZING(Dist_graph_create_adjacent, 10)
DTPACK_SYNCHRONIZING(Comm_accept, 5)
DTPACK_SYNCHRONIZING(Comm_connect, 5)
DTPACK_SYNCHRONIZING(Comm_join, 2)
DTPACK_SYNCHRONIZING(Comm_spawn, 8)
DTPACK_SYNCHRONIZING(Comm_spawn_multiple, 9)

DTPACK_SYNCHRONIZING(Win_create, 6)
DTPACK_SYNCHRONIZING(Win_allocate, 6)
DTPACK_SYNCHRONIZING(Win_allocate_shared, 6)
DTPACK_SYNCHRONIZING(Win_create_dynamic, 3)
DTPACK_SYNCHRONIZING(Win_set_info, 2)
DTPACK_SYNCHRONIZING(Win_free, 1)
DTPACK_SYNCHRONIZING(Win_fence, 2)
DTPACK_SYNCHRONIZING(Win_post, 3)
DTPACK_SYNCHRONIZING(Win_start, 3)
DTPACK_SYNCHRONIZING(Win_complete, 1)
DTPACK_SYNCHRONIZING(Win_wait, 1)
DTPACK_SYNCHRONIZING(Win_test, 2)
DTPACK_SYNCHRONIZING(Win_lock, 4)
DTPACK_SYNCHRONIZING(Win_lock_all, 2)
DTPACK_SYNCHRONIZING(Win_unlock, 2)
DTPACK_SYNCHRONIZING(Win_unlock_all, 1)
DTPACK_SYNCHRONIZING(Win_flush, 2)
DTPACK_SYNCHRONIZING(Win_flush_all, 1)
DTPACK_SYNCHRONIZING(Win_flush_local, 2)
DTPACK_SYNCHRONIZING(Win_flush_local_all, 1)
DTPACK_SYNCHRONIZING(Win_sync, 1)
DTPACK_INTERCEPT(MPI_Fetch_and_op, 7, dtpack::pmpi::one_element<2>)
DTPACK_INTERCEPT(MPI_Compare_and_swap, 7, dtpack::pmpi::one_element<3>)
DTPACK_WITH_DATA(Put, 8, one_sided<1, 5>)
DTPACK_WITH_DATA(Rput, 9, one_sided<1, 5>)
DTPACK_WITH_DATA(Get, 8, one_sided<1, 5>)
DTPACK_WITH_DATA(Rget, 9, one_sided<1, 5>)
DTPACK_WITH_DATA(Accumulate, 9, one_sided<1, 5>)
DTPACK_WITH_DATA(Raccumulate, 10, one_sided<1, 5>)
DTPACK_WITH_DATA(Get_accumulate, 12, one_sided<4, 8>)
DTPACK_WITH_DATA(Rget_accumulate, 13, one_sided<4, 8>)

DTPACK_SYNCHRONIZING(File_open, 5)
DTPACK_SYNCHRONIZING(File_close, 1)
DTPACK_SYNCHRONIZING(File_set_view, 6)
DTPACK_SYNCHRONIZING(File_set_size, 2)
DTPACK_SYNCHRONIZING(File_preallocate, 2)
DTPACK_SYNCHRONIZING(File_set_info, 2)
DTPACK_SYNCHRONIZING(File_set_atomicity, 2)
DTPACK_SYNCHRONIZING(File_sync, 1)
DTPACK_SYNCHRONIZING(File_seek_shared, 3)
DTPACK_SYNCHRONIZING(File_get_position_shared, 2)
DTPACK_WITH_DATA(File_read, 5, file_access<2>)
DTPACK_WITH_DATA(File_read_all, 5, file_access<2>)
DTPACK_WITH_DATA(File_read_shared, 5, file_access<2>)
DTPACK_WITH_DATA(File_read_ordered, 5, file_access<2>)
DTPACK_WITH_DATA(File_iread, 5, file_access<2>)
DTPACK_WITH_DATA(File_iread_all, 5, file_access<2>)
DTPACK_WITH_DATA(File_iread_shared, 5, file_access<2>)
DTPACK_WITH_DATA(File_read_all_begin, 4, file_access<2>)
DTPACK_WITH_DATA(File_read_ordered_begin, 4, file_access<2>)
DTPACK_WITH_DATA(File_read_at, 6, file_access<3>)
DTPACK_WITH_DATA(File_read_at_all, 6, file_access<3>)
DTPACK_WITH_DATA(File_iread_at, 6, file_access<3>)
DTPACK_WITH_DATA(File_iread_at_all, 6, file_access<3>)
DTPACK_WITH_DATA(File_read_at_all_begin, 5, file_access<3>)
DTPACK_SYNCHRONIZING(File_read_all_end, 3)
DTPACK_SYNCHRONIZING(File_read_at_all_end, 3)
DTPACK_SYNCHRONIZING(File_read_ordered_end, 3)
DTPACK_WITH_DATA(File_write, 5, file_access<2>)
DTPACK_WITH_DATA(File_write_all, 5, file_access<2>)
DTPACK_WITH_DATA(File_write_shared, 5, file_access<2>)
DTPACK_WITH_DATA(File_write_ordered, 5, file_access<2>)
DTPACK_WITH_DATA(File_iwrite, 5, file_access<2>)
DTPACK_WITH_DATA(File_iwrite_all, 5, file_access<2>)
DTPACK_WITH_DATA(File_iwrite_shared, 5, file_access<2>)
DTPACK_WITH_DATA(File_write_all_begin, 4, file_access<2>)
DTPACK_WITH_DATA(File_write_ordered_begin, 4, file_access<2>)
DTPACK_WITH_DATA(File_write_at, 6, file_access<3>)
DTPACK_WITH_DATA(File_write_at_all, 6, file_access<3>)
DTPACK_WITH_DATA(File_iwrite_at, 6, file_access<3>)
DTPACK_WITH_DATA(File_iwrite_at_all, 6, file_access<3>)
DTPACK_WITH_DATA(File_write_at_all_begin, 5, file_access<3>)
DTPACK_SYNCHRONIZING(File_write_all_end, 3)
DTPACK_SYNCHRONIZING(File_write_at_all_end, 3)
DTPACK_SYNCHRONIZING(File_write_ordered_end, 3)

#if DTPACK_HAS_MPI_4_CALLS
DTPACK_WITH_DATA(Isendrecv, 12, with_buffers<1, 6>)
DTPACK_WITH_DATA(Isendrecv_replace, 9, with_buffers<1, 1>)
DTPACK_WITH_DATA(Reduce_init, 9, with_buffers<2>)
DTPACK_WITH_DATA(Allreduce_init, 8, with_buffers<2>)
DTPACK_WITH_DATA(Reduce_scatter_block_init, 8, with_buffers<2>)
DTPACK_WITH_DATA(Scan_init, 8, with_buffers<2>)
DTPACK_WITH_DATA(Exscan_init, 8, with_buffers<2>)
DTPACK_WITH_DATA(Reduce_scatter_init, 8, reduce_scatter)
DTPACK_INTERCEPT(MPI_Psend_init, 9, dtpack::pmpi::partitioned)
DTPACK_INTERCEPT(MPI_Precv_init, 9, dtpack::pmpi::partitioned)
DTPACK_SYNCHRONIZING(Parrived, 3)
DTPACK_SYNCHRONIZING(Comm_create_from_group, 5)
DTPACK_SYNCHRONIZING(Intercomm_create_from_groups, 8)
#endif
#if MPI_VERSION >= 4
DTPACK_SYNCHRONIZING(Buffer_detach_c, 2)
DTPACK_SYNCHRONIZING(Win_create_c, 6)
DTPACK_SYNCHRONIZING(Win_allocate_c, 6)
DTPACK_SYNCHRONIZING(Win_allocate_shared_c, 6)
#endif
