// Watches dtpack's calls through MPI's profiling interface.
#pragma once

#include <mpi.h>

#include <atomic>

namespace dtpack::test {

struct Spy {
  // The arguments of this thread's last MPI_Send or MPI_Isend.
  static inline thread_local const void* sent_address = nullptr;
  static inline thread_local MPI_Datatype sent_datatype = {};
  /// Of its last MPI_Irecv.
  static inline thread_local MPI_Datatype received_datatype = {};

  /// Gives this thread's next send a negative count, so that MPI itself raises an error.
  static inline thread_local bool spoil_next_send = false;
  /// Makes this thread's next MPI_Type_create_resized one byte too long, as a faulty MPI might.
  static inline thread_local bool spoil_next_resize = false;

  static inline std::atomic<int> handler_changes = 0;
  static inline std::atomic<int> resizes = 0;
  static inline std::atomic<int> commits = 0;
  static inline std::atomic<int> frees = 0;
  static inline std::atomic<int> measurements = 0;
};

}  // namespace dtpack::test
