// The strategy for transposes and permutes: it finds the matrices in a box, and their kernel.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "host/line.hpp"
#include "host/strategies.hpp"

namespace dtpack::host {
namespace {

/// Reverses a loop, so that it runs forwards in memory.
void run_forwards(Step& step, std::byte*& memory, std::byte*& packed) {
  if (step.memory_stride > 0) return;
  memory += (step.count - 1) * step.memory_stride;
  packed += (step.count - 1) * step.packed_stride;
  step.memory_stride = -step.memory_stride;
  step.packed_stride = -step.packed_stride;
}

/// A transpose that has no register kernel: short lines along `along`, so that each cache line is
/// reused while it goes `across`.
void move_plain_tiles(const Context& context, std::span<const Step> outer, const Step& across,
                      const Step& along, const Box& box) {
  constexpr std::int64_t reach = 4 * cache_line_bytes;
  const Line line(context, along, box.leaf.bytes);
  const std::int64_t band = reach / std::min(std::abs(across.memory_stride), cache_line_bytes);
  const std::int64_t line_length = tile_bytes / std::min(std::abs(along.memory_stride), reach);
  for_each_position(outer, box.memory, box.packed, [&](std::byte* memory, std::byte* packed) {
    for (std::int64_t top = 0; top < across.count; top += band) {
      for (std::int64_t first = 0; first < along.count; first += line_length) {
        for (std::int64_t i = top; i < std::min(top + band, across.count); ++i) {
          line.move(memory + i * across.memory_stride, packed + i * across.packed_stride, first,
                    std::min(line_length, along.count - first));
        }
      }
    }
  });
}

TransposeKernel kernel_for(std::int64_t bytes, const Matrices& matrices, Residence residence) {
  const TransposeKernel channels = channels_kernel(bytes, matrices);
  return channels != nullptr ? channels : transpose_kernel(bytes, matrices, residence);
}

/// Transposes each tile of the packed side as memory has it, so that the op runs on whole vectors.
void combine_transposed(const Combiner& combiner, TransposeKernel transpose, std::int64_t bytes,
                        std::byte* memory, const std::byte* packed, const Matrices& matrix,
                        const Matrices& tile) {
  alignas(cache_line_bytes) std::array<std::byte, tile_bytes> transposed;  // NOLINT(*-member-init)
  // The kernel was chosen for whole tiles, so the last ones start early.
  const std::int64_t rows = tile.rows;
  const std::int64_t columns = tile.columns;
  for (std::int64_t left = 0; left < matrix.columns; left += columns) {
    const std::int64_t column = std::min(left, matrix.columns - columns);
    for (std::int64_t top = 0; top < matrix.rows; top += rows) {
      const std::int64_t row = std::min(top, matrix.rows - rows);
      // The next tile's lines lie too far apart for the hardware to fetch.
      for (std::int64_t c = column; c < column + columns && row + rows < matrix.rows; ++c) {
        prefetch_block(memory + c * matrix.to_column_stride + (row + rows) * bytes,
                       std::min(rows, matrix.rows - row - rows) * bytes);
      }
      transpose(transposed.data(), packed + row * matrix.from_row_stride + column * bytes, tile);
      for (std::int64_t c = left; c < column + columns; ++c) {
        combiner.dense(
            memory + c * matrix.to_column_stride + top * bytes,
            transposed.data() + (c - column) * tile.to_column_stride + (top - row) * bytes,
            (row + rows - top) * bytes / combiner.element_bytes);
      }
    }
  }
}

bool try_combine_tiles(const Combiner& combiner, std::span<const Step> outer,
                       const Matrices& matrix, const Box& box) {
  const std::int64_t bytes = box.leaf.bytes;
  if (matrix.rows * bytes < combined_min_line_bytes) return false;
  const Matrices tile{std::min(combined_line_bytes / bytes, matrix.rows),
                      std::min(tile_bytes / combined_line_bytes, matrix.columns),
                      matrix.from_row_stride, combined_line_bytes};
  const TransposeKernel kernel = kernel_for(bytes, tile, Residence::cache);
  if (kernel == nullptr) return false;
  for_each_position(outer, box.memory, box.packed, [&](std::byte* memory, std::byte* packed) {
    combine_transposed(combiner, kernel, bytes, memory, packed, matrix, tile);
  });
  return true;
}

/// It goes by the span, since the windows of a large transpose are each small.
Residence residence_of(const Context& context, const Box& box) {
  if (context.streaming) return Residence::memory;
  std::int64_t span = position_count(box.steps) * box.leaf.bytes;
  for (const Step& step : box.steps)
    span = std::max(span, (step.count - 1) * std::abs(step.memory_stride));
  return span <= context.tuning.cached_transpose_bytes ? Residence::cache : Residence::far;
}

/// Gives the kernel the outer loop that is fastest in the destination, where it may continue the
/// columns.
bool try_transpose_tiles(const Context& context, std::span<Step> outer, Matrices matrices,
                         const Box& box) {
  const bool packs = context.direction == Direction::pack;
  const auto to_stride = packs ? &Step::packed_stride : &Step::memory_stride;
  const auto from_stride = packs ? &Step::memory_stride : &Step::packed_stride;
  const auto fastest = std::ranges::min_element(outer, {}, [&](const Step& step) {
    return std::pair(step.table != nullptr, std::abs(step.*to_stride));
  });
  if (fastest != outer.end() && fastest->table == nullptr) {
    matrices.count = fastest->count;
    matrices.from_matrix_stride = (*fastest).*from_stride;
    matrices.to_matrix_stride = (*fastest).*to_stride;
    std::rotate(fastest, fastest + 1, outer.end());
    outer = outer.first(outer.size() - 1);
  }
  const TransposeKernel kernel = kernel_for(box.leaf.bytes, matrices, residence_of(context, box));
  if (kernel == nullptr) return false;
  for_each_position(outer, box.memory, box.packed, [&](std::byte* memory, std::byte* packed) {
    kernel(packs ? packed : memory, packs ? memory : packed, matrices);
  });
  return true;
}

}  // namespace

std::optional<std::size_t> transposed_axis(const detail::Nest& nest, std::int64_t outer_count,
                                           const Tuning& tuning) {
  const std::int64_t bytes = nest.leaf.bytes;
  if (!nest.leaf.is_block() || bytes >= short_block_bytes) return std::nullopt;
  const std::optional<std::size_t> fast = fastest_outer_loop(nest, cache_line_bytes);
  const std::int64_t inner_count = nest.axes.back().count;
  if (!fast || inner_count >= tuning.transpose_min_count) return fast;

  // A few long planes still suit the registers, if they are packed as pixels or fill two lanes.
  const std::int64_t fast_count = *fast == 0 ? outer_count : nest.axes[*fast].count;
  const bool has_kernel = bytes <= 16 && std::has_single_bit<std::uint64_t>(bytes) &&
                          nest.axes[*fast].stride_bytes == bytes;
  const bool is_long =
      fast_count >= tuning.transpose_min_count && fast_count * bytes >= cache_line_bytes;
  const bool is_wide = *fast + 2 == nest.axes.size() || inner_count * bytes >= 32;
  return has_kernel && is_long && is_wide ? fast : std::nullopt;
}

void move_tiles(const Context& context, const Box& box, std::size_t fast_axis) {
  const std::size_t rank = box.steps.size();
  std::ranges::rotate(box.steps.subspan(fast_axis, rank - 1 - fast_axis),
                      box.steps.begin() + static_cast<std::ptrdiff_t>(fast_axis) + 1);
  const std::span<Step> outer = box.steps.first(rank - 2);
  Step& fast = box.steps[rank - 2];
  const Step& inner = box.steps[rank - 1];
  Box forwards = box;
  run_forwards(fast, forwards.memory, forwards.packed);

  if (fast.memory_stride == box.leaf.bytes) {
    const Matrices matrix =
        context.direction == Direction::pack
            ? Matrices{inner.count, fast.count, inner.memory_stride, fast.packed_stride}
            : Matrices{fast.count, inner.count, fast.packed_stride, inner.memory_stride};
    if (context.combiner != nullptr ? try_combine_tiles(*context.combiner, outer, matrix, forwards)
                                    : try_transpose_tiles(context, outer, matrix, forwards))
      return;
  }
  if (inner.count < context.tuning.transpose_min_count)
    return move_plain_tiles(context, outer, inner, fast, forwards);
  move_plain_tiles(context, outer, fast, inner, forwards);
}

}  // namespace dtpack::host
