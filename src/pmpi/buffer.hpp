#pragma once

#include <mpi.h>

#include <cstdint>

namespace dtpack::pmpi {

/// The three arguments by which MPI calls name data.
struct Buffer {
  Buffer(const void* start, std::int64_t repetitions, MPI_Datatype type)
      : address(const_cast<void*>(start)), count(repetitions), datatype(type) {}

  void* address;
  std::int64_t count;
  MPI_Datatype datatype;
};

/// In integers, because the base may be MPI_BOTTOM.
inline void* moved(const void* base, std::int64_t count, std::int64_t unit_bytes = 1) {
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(base) +
                                 static_cast<std::uintptr_t>(count) * unit_bytes);
}

}  // namespace dtpack::pmpi
