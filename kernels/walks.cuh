// The orders in which threads take a side's bytes. Each walk numbers its accesses so that
// neighbours in number are neighbours in memory.
#pragma once

#include "kernels/blocks.cuh"

namespace dtpack::kernels {

/// One access, between `origin + at` in memory and `at` in the buffer.
struct Spot {
  Address origin;
  std::uint32_t at;

  [[nodiscard]] DTPACK_DEVICE bool is_wanted() const { return origin != origin_of_nothing; }
  [[nodiscard]] DTPACK_DEVICE bool is_in_memory() const { return origin < origin_of_zeros; }
};

struct WordWalk {
  const Blocks& blocks;
  std::uint32_t word_shift;

  [[nodiscard]] DTPACK_DEVICE std::uint32_t count() const {
    return blocks.stretch.span >> word_shift;
  }
  [[nodiscard]] DTPACK_DEVICE Spot operator[](std::uint32_t i) const {
    const std::uint32_t at = i << word_shift;
    const std::uint32_t block = blocks.find(at);
    const bool is_padding = blocks.stretch.row_bytes != 0 && at >= blocks.end(block);
    return {is_padding ? origin_of_nothing : blocks.origin(block), at};
  }
};

/// Every vector that is aligned in memory holds one byte that is aligned in the buffer.
struct VectorWalk {
  const Blocks& blocks;

  [[nodiscard]] DTPACK_DEVICE std::uint32_t count() const {
    return (blocks.stretch.span + vector_bytes - 1) / vector_bytes;
  }
  [[nodiscard]] DTPACK_DEVICE Spot operator[](std::uint32_t i) const {
    const std::uint32_t aligned = i * vector_bytes;
    const std::uint32_t block = blocks.find(aligned);
    const Address origin = blocks.origin(block);
    const auto skew = static_cast<std::uint32_t>(origin % vector_bytes);
    const bool is_inside =
        aligned >= blocks.start(block) + skew && aligned - skew + vector_bytes <= blocks.end(block);
    return {is_inside ? origin : origin_of_nothing, aligned - skew};
  }
};

/// The bytes before and after a block's aligned vectors. A warp takes both ends of one block.
struct EdgeWalk {
  const Blocks& blocks;

  [[nodiscard]] DTPACK_DEVICE std::uint32_t count() const {
    return blocks.stretch.blocks * 2 * vector_bytes;
  }
  [[nodiscard]] DTPACK_DEVICE Spot operator[](std::uint32_t i) const {
    const std::uint32_t block = i / (2 * vector_bytes);
    const Address origin = blocks.origin(block);
    const auto skew = static_cast<std::uint32_t>(origin);
    const std::uint32_t start = blocks.start(block);
    const std::uint32_t end = blocks.end(block);
    const std::uint32_t head_end = smaller(start + (0 - skew - start) % vector_bytes, end);
    const std::uint32_t tail_start = end - smaller((skew + end) % vector_bytes, end - head_end);
    const bool is_tail = (i & vector_bytes) != 0;
    const std::uint32_t at = (is_tail ? tail_start : start) + i % vector_bytes;
    return {at < (is_tail ? end : head_end) ? origin : origin_of_nothing, at};
  }
};

/// The list holds the first row's blocks, whose length is a power of two.
struct ColumnWalk {
  const Blocks& blocks;
  std::uint32_t word_shift;

  [[nodiscard]] DTPACK_DEVICE std::uint32_t count() const {
    return blocks.stretch.bytes << blocks.rows_shift >> word_shift;
  }
  [[nodiscard]] DTPACK_DEVICE Spot operator[](std::uint32_t i) const {
    const std::uint32_t rows_shift = blocks.rows_shift;
    const std::uint32_t block_shift = blocks.stretch.block_bytes.shift;
    const std::uint32_t byte = i << word_shift;
    const std::uint32_t row = byte >> block_shift & ((1U << rows_shift) - 1);
    const std::uint32_t block = byte >> block_shift >> rows_shift;
    const std::uint32_t row_start = row * blocks.stretch.pitch;
    return {row < blocks.rows
                ? blocks.origin(block) + row * static_cast<Address>(blocks.row_stride) - row_start
                : origin_of_nothing,
            row_start + (block << block_shift) + (byte & ((1U << block_shift) - 1))};
  }
};

}  // namespace dtpack::kernels
