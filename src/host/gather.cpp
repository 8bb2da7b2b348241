// Equal blocks at a table's offsets, by fixed-width moves.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/gather.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

template <Direction direction, class Offset>
struct Gathers {
  template <class Move>
  struct Kernel {
    static void run(std::byte* memory, std::byte* packed, const detail::Table& table,
                    std::int64_t first, std::int64_t count, std::int64_t packed_stride,
                    std::int64_t bytes) {
      const Offset* const offsets = table.entries<Offset>() + first;
      const std::int64_t scale = table.scale();
      if constexpr (!Move::is_short) {
        const std::int64_t ahead = blocks_ahead(bytes);
        for (std::int64_t i = 0; i < count; ++i) {
          const std::int64_t next = std::min(i + ahead, count - 1);
          const std::int64_t offset = offsets[i] * scale;
          move_block<direction, Move>(memory + offset, packed + i * packed_stride, bytes,
                                      offsets[next] * scale - offset, (next - i) * packed_stride);
        }
      } else if (scale == 1) {
        // The fewer instructions a block takes, the more of their misses the CPU overlaps.
        move_short(memory, packed, offsets, 1, count, packed_stride, bytes);
      } else {
        move_short(memory, packed, offsets, scale, count, packed_stride, bytes);
      }
    }

    static HWY_INLINE void move_short(std::byte* memory, std::byte* packed, const Offset* offsets,
                                      std::int64_t scale, std::int64_t count,
                                      std::int64_t packed_stride, std::int64_t bytes) {
      std::int64_t i = 0;
      // Loads overlap by themselves; it is stores that would wait in turn.
      if constexpr (direction == Direction::unpack) {
        for (; i + prefetch_blocks < count; ++i, packed += packed_stride) {
          prefetch_short<Move>(memory + offsets[i + prefetch_blocks] * scale, bytes);
          Move::copy(memory + offsets[i] * scale, packed, bytes);
        }
      } else {
        for (; i + 4 <= count; i += 4, packed += 4 * packed_stride) {
#pragma GCC unroll 4
          for (std::int64_t k = 0; k < 4; ++k)
            Move::copy(packed + k * packed_stride, memory + offsets[i + k] * scale, bytes);
        }
      }
      for (; i < count; ++i, packed += packed_stride)
        move_block<direction, Move>(memory + offsets[i] * scale, packed, bytes);
    }
  };
};

template <Direction direction>
GatherKernel select_for(bool is_wide, std::int64_t bytes, bool streaming) {
  return is_wide ? kernel_for_blocks<Gathers<direction, std::int64_t>::template Kernel>(bytes,
                                                                                        streaming)
                 : kernel_for_blocks<Gathers<direction, std::int32_t>::template Kernel>(bytes,
                                                                                        streaming);
}

GatherKernel select_gather(Direction direction, bool is_wide, std::int64_t bytes, bool streaming) {
  return direction == Direction::pack ? select_for<Direction::pack>(is_wide, bytes, streaming)
                                      : select_for<Direction::unpack>(is_wide, bytes, streaming);
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_gather);

GatherKernel gather_kernel(Direction direction, const detail::Table& table, std::int64_t bytes,
                           bool streaming) {
  return HWY_DYNAMIC_DISPATCH(select_gather)(direction, table.is_wide(), bytes, streaming);
}

}  // namespace dtpack::host
#endif
