#include "pmpi_calls.hpp"

#include <mpi.h>

#include <algorithm>
#include <span>

#include "emulator/faults.hpp"
#include "injector.hpp"
#include "mpi/datatype/contents.hpp"
#include "pmpi/entry_points.hpp"

namespace dtpack::test {
namespace {

std::int64_t datatypes = 0;

/// What a call that succeeds does to the number of datatypes.
constexpr int plain = 0;
constexpr int makes_datatype = 1;
constexpr int frees_datatype = -1;

int hands_out(std::span<const MPI_Datatype> members) {
  return static_cast<int>(std::ranges::count_if(members, mpi::is_derived));
}

template <class Call, class Change>
int fail_or_call(std::string_view name, const Call& call, const Change& change) {
  if (!name.ends_with("Type_free") && injector.fails(Fault::mpi, name)) {
    // For a request that has been freed, MPI's own call of the handler is the only report.
    if (name == "PMPI_Test_cancelled") MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_INTERN);
    return MPI_ERR_INTERN;
  }
  const emulator::Backstage backstage;
  const int code = call();
  if (code == MPI_SUCCESS) datatypes += change();
  return code;
}

}  // namespace

std::int64_t live_datatypes() { return datatypes; }

}  // namespace dtpack::test

/// Stands in for `f`, which has `n` parameters. CMake reads the lines that begin with this macro.
#define WRAP(f, n, ...)                                                                    \
  extern "C" decltype(f) __real_##f;                                                       \
  extern "C" int __wrap_##f(DTPACK_PARAMETERS(f, n)) {                                     \
    using namespace dtpack::test;                                                          \
    return fail_or_call(                                                                   \
        #f, [&] { return __real_##f(DTPACK_ARGUMENTS(n)); }, [&] { return __VA_ARGS__; }); \
  }

/// The same for a function that the interposer defines, whose way on to MPI is changed instead.
#define BENEATH(f, n, ...)                                                                    \
  static const auto beneath_##f =                                                             \
      dtpack::pmpi::Next<#f, decltype(f)>::address.exchange([](DTPACK_PARAMETERS(f, n)) {     \
        using namespace dtpack::test;                                                         \
        static const auto real = reinterpret_cast<decltype(&f)>(dtpack::pmpi::find_next(#f)); \
        return fail_or_call(                                                                  \
            #f, [&] { return real(DTPACK_ARGUMENTS(n)); }, [&] { return __VA_ARGS__; });      \
      });

// NOLINTBEGIN(readability-*,*-reserved-identifier)
WRAP(MPI_Type_contiguous, 3, makes_datatype)
WRAP(MPI_Type_create_hvector, 5, makes_datatype)
WRAP(MPI_Type_create_hindexed, 5, makes_datatype)
WRAP(MPI_Type_create_hindexed_block, 5, makes_datatype)
WRAP(MPI_Type_create_struct, 5, makes_datatype)
WRAP(MPI_Type_create_resized, 4, makes_datatype)
WRAP(PMPI_Type_create_hindexed_block, 5, makes_datatype)
WRAP(PMPI_Type_create_resized, 4, makes_datatype)
BENEATH(PMPI_Type_dup, 2, makes_datatype)
WRAP(MPI_Type_size_x, 2, plain)
WRAP(MPI_Type_get_extent_x, 3, plain)
WRAP(MPI_Type_get_true_extent_x, 3, plain)
WRAP(MPI_Type_create_keyval, 4, plain)
WRAP(MPI_Type_get_attr, 4, plain)
WRAP(MPI_Type_set_attr, 3, plain)
WRAP(MPI_Get_elements_x, 3, plain)
BENEATH(PMPI_Type_commit, 1, plain)
WRAP(PMPI_Type_size_x, 2, plain)
WRAP(PMPI_Comm_test_inter, 2, plain)
WRAP(PMPI_Comm_size, 2, plain)
WRAP(PMPI_Comm_rank, 2, plain)
WRAP(PMPI_Comm_get_errhandler, 2, plain)
WRAP(PMPI_Topo_test, 2, plain)
WRAP(PMPI_Cartdim_get, 2, plain)
WRAP(PMPI_Cart_shift, 5, plain)
WRAP(PMPI_Status_set_elements, 3, plain)
WRAP(PMPI_Test_cancelled, 2, plain)
BENEATH(PMPI_Pack, 7, plain)
BENEATH(PMPI_Unpack, 7, plain)
BENEATH(PMPI_Send, 6, plain)
BENEATH(PMPI_Bsend, 6, plain)
BENEATH(PMPI_Isend, 7, plain)
BENEATH(PMPI_Send_init, 7, plain)
BENEATH(PMPI_Recv, 7, plain)
BENEATH(PMPI_Irecv, 7, plain)
BENEATH(PMPI_Recv_init, 7, plain)
BENEATH(PMPI_Sendrecv, 12, plain)
BENEATH(PMPI_Mprobe, 5, plain)
BENEATH(PMPI_Start, 1, plain)
BENEATH(PMPI_Startall, 2, plain)
BENEATH(PMPI_Wait, 2, plain)
BENEATH(PMPI_Waitall, 3, plain)
BENEATH(PMPI_Waitany, 4, plain)
BENEATH(PMPI_Testsome, 5, plain)
BENEATH(PMPI_Request_get_status, 3, plain)
BENEATH(PMPI_Bcast, 5, plain)
BENEATH(PMPI_Iallgatherv, 9, plain)
BENEATH(PMPI_Gather, 8, plain)
BENEATH(PMPI_Alltoall, 7, plain)
BENEATH(PMPI_Alltoallv, 9, plain)
BENEATH(PMPI_Alltoallw, 9, plain)
BENEATH(PMPI_Neighbor_alltoallw, 9, plain)
BENEATH(PMPI_Type_free, 1, frees_datatype)
#if MPI_VERSION >= 4
BENEATH(PMPI_Type_get_contents_c, 9, hands_out(std::span(a9, a5)))
#else
BENEATH(PMPI_Type_get_contents, 7, hands_out(std::span(a7, a4)))
#endif
// NOLINTEND(readability-*,*-reserved-identifier)
