#pragma once

#include <mpi.h>

#include <cstdint>
#include <span>
#include <string_view>

#include "comm/comm_state.hpp"
#include "dtpack/type.hpp"

namespace dtpack::mpi {

/// The bytes [begin, end) of a file.
struct FileRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// It is collective, and throws on all ranks if two of them would write the same byte. `bounds` are
/// those of every rank's layout. This rank's own, `layout`, ascends and names no byte twice.
void require_separate_writes(detail::CommState& comm, MPI_Comm communicator, std::string_view call,
                             const Type& layout, std::span<const FileRange> bounds);

}  // namespace dtpack::mpi
