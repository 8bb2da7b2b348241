#pragma once

#include <array>
#include <cstddef>

#include "bench/pmpi/layouts.hpp"

namespace dtpack::bench {

/// One buffer of a call, with its committed type, and the arrays by which the `v` and `w`
/// collectives name its one or two blocks.
struct Operand {
  /// If it is not `derived`, it is a contiguous array that matches the layout.
  Operand(const MpiCalls& calls, const Layout& layout, const Shape& shape, bool derived = true);
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;
  ~Operand();

  std::byte* base = nullptr;
  int count = 0;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  int payload_bytes = 0;       ///< Of one block.
  std::size_t span_bytes = 0;  ///< From `base` to the end of the last block.

  std::array<int, 2> counts{};
  std::array<MPI_Datatype, 2> types{};
  std::array<int, 2> displacements{};
  std::array<int, 2> displacements_bytes{};
  std::array<MPI_Aint, 2> addresses{};

 private:
  const MpiCalls& mpi_;
  bool derived_;
};

}  // namespace dtpack::bench
