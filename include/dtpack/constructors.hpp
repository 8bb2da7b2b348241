// MPI's type constructors, with MPI's argument order. Strides and displacements count extents of
// the element type, except where a name says bytes. All may be negative.
#pragma once

#include <cstdint>
#include <vector>

#include "dtpack/integers.hpp"
#include "dtpack/type.hpp"

namespace dtpack {

/// Which dimension of an array varies fastest: the last (C) or the first (Fortran).
enum class Order : std::uint8_t { c, fortran };

/// How `darray` deals one dimension out to the processes.
enum class Distribution : std::uint8_t { none, block, cyclic };

/// In `darray`'s block sizes: an even share for `block`, and 1 for `cyclic`.
inline constexpr std::int64_t default_block = -1;

[[nodiscard]] Type contiguous(std::int64_t count, const Type& element);

[[nodiscard]] Type vector(std::int64_t count, std::int64_t block_length, std::int64_t stride,
                          const Type& element);
[[nodiscard]] Type hvector(std::int64_t count, std::int64_t block_length, std::int64_t stride_bytes,
                           const Type& element);

[[nodiscard]] Type indexed(Integers lengths, Integers displacements, const Type& element);
[[nodiscard]] Type hindexed(Integers lengths, Integers displacements_bytes, const Type& element);

[[nodiscard]] Type indexed_block(std::int64_t block_length, Integers displacements,
                                 const Type& element);
[[nodiscard]] Type hindexed_block(std::int64_t block_length, Integers displacements_bytes,
                                  const Type& element);

/// MPI_Type_create_struct.
[[nodiscard]] Type structure(Integers lengths, Integers displacements_bytes,
                             std::vector<Type> members);

/// A box inside an array. Its bounds are those of the whole array.
[[nodiscard]] Type subarray(Integers sizes, Integers subsizes, Integers starts, Order order,
                            const Type& element);
/// The same, in C order.
[[nodiscard]] Type subarray(Integers sizes, Integers subsizes, Integers starts,
                            const Type& element);

/// What process `rank` of `processes` owns of a distributed array, with the whole array's bounds.
/// The process grid is in row-major order, whatever `order` is.
[[nodiscard]] Type darray(std::int64_t processes, std::int64_t rank, Integers sizes,
                          const std::vector<Distribution>& distributions, Integers block_sizes,
                          Integers process_grid, Order order, const Type& element);

/// The same data with the given bounds, in bytes.
[[nodiscard]] Type resized(const Type& element, std::int64_t lb, std::int64_t extent);

[[nodiscard]] Type dup(const Type& element);

}  // namespace dtpack
