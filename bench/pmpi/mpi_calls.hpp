// MPI's functions, as the interposer gives them and as MPI does. The interposer is loaded rather
// than preloaded, so that one process can time both.
#pragma once

#include <mpi.h>

#include <algorithm>

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define DTPACK_FIND_INIT(name) DTPACK_FIND(MPIX_##name##_init)
#else
#define DTPACK_FIND_INIT(name) DTPACK_FIND(MPI_##name##_init)
#endif

// NOLINTBEGIN(*-macro-parentheses): they name types and declare members
#define DTPACK_FIND(symbol) reinterpret_cast<decltype(symbol)*>(find(#symbol))
#define DTPACK_CALL(name) decltype(MPI_##name)* name = DTPACK_FIND(MPI_##name)
#define DTPACK_FORMS(name, nonblocking) \
  Forms { DTPACK_FIND(MPI_##name), DTPACK_FIND(MPI_##nonblocking), DTPACK_FIND_INIT(name) }
#define DTPACK_COLLECTIVE(name, nonblocking) \
  decltype(DTPACK_FORMS(name, nonblocking)) name = DTPACK_FORMS(name, nonblocking)
// NOLINTEND(*-macro-parentheses)

namespace dtpack::bench {

template <class Blocking, class Nonblocking, class Persistent>
struct Forms {
  Blocking blocking;
  Nonblocking nonblocking;
  Persistent persistent;
};
template <class... Functions>
Forms(Functions...) -> Forms<Functions...>;

/// A datatype or a request must be made, used and freed through one and the same of these.
struct MpiCalls {
  const char* contender;
  void* (*find)(const char* symbol);

  DTPACK_CALL(Init);
  DTPACK_CALL(Finalize);

  DTPACK_CALL(Type_contiguous);
  DTPACK_CALL(Type_vector);
  DTPACK_CALL(Type_indexed);
  DTPACK_CALL(Type_create_subarray);
  DTPACK_CALL(Type_create_struct);
  DTPACK_CALL(Type_create_resized);
  DTPACK_CALL(Type_dup);
  DTPACK_CALL(Type_commit);
  DTPACK_CALL(Type_free);

  DTPACK_CALL(Pack);
  DTPACK_CALL(Unpack);
  DTPACK_CALL(Send);
  DTPACK_CALL(Recv);
  DTPACK_CALL(Isend);
  DTPACK_CALL(Irecv);
  DTPACK_CALL(Send_init);
  DTPACK_CALL(Recv_init);
  DTPACK_CALL(Sendrecv);
  DTPACK_CALL(Sendrecv_replace);
  DTPACK_CALL(Mprobe);
  DTPACK_CALL(Mrecv);
  DTPACK_CALL(Imrecv);

  DTPACK_CALL(Start);
  DTPACK_CALL(Startall);
  DTPACK_CALL(Wait);
  DTPACK_CALL(Waitall);
  DTPACK_CALL(Request_free);

  DTPACK_COLLECTIVE(Bcast, Ibcast);
  DTPACK_COLLECTIVE(Gather, Igather);
  DTPACK_COLLECTIVE(Gatherv, Igatherv);
  DTPACK_COLLECTIVE(Scatter, Iscatter);
  DTPACK_COLLECTIVE(Scatterv, Iscatterv);
  DTPACK_COLLECTIVE(Allgather, Iallgather);
  DTPACK_COLLECTIVE(Allgatherv, Iallgatherv);
  DTPACK_COLLECTIVE(Alltoall, Ialltoall);
  DTPACK_COLLECTIVE(Alltoallv, Ialltoallv);
  DTPACK_COLLECTIVE(Alltoallw, Ialltoallw);
  DTPACK_COLLECTIVE(Neighbor_allgather, Ineighbor_allgather);
  DTPACK_COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv);
  DTPACK_COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall);
  DTPACK_COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv);
  DTPACK_COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw);
};

/// Those of this build's interposer, or of the file that the variable DTPACK_INTERPOSER names.
/// It ends the program if that cannot be loaded.
const MpiCalls& interposed_calls();
const MpiCalls& native_calls();

/// The interposer passes a type's first small uses on. This many calls lead beyond them.
inline int warming_calls(int payload_bytes) { return std::min(100, (4 << 20) / payload_bytes); }

}  // namespace dtpack::bench

#undef DTPACK_COLLECTIVE
#undef DTPACK_FORMS
#undef DTPACK_CALL
#undef DTPACK_FIND
#undef DTPACK_FIND_INIT
