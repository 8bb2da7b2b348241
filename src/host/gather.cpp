// Equal blocks at a table's offsets, by fixed-width moves.
#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/gather.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/kernels.hpp"
#include "host/opaque.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

template <Direction direction, class Offset>
struct Gathers {
  template <class Move>
  struct Kernel {
    [[gnu::flatten]] static void run(std::byte* memory, std::byte* packed,
                                     const detail::Table& table, std::int64_t first,
                                     std::int64_t count, std::int64_t packed_stride,
                                     std::int64_t bytes, bool fetches) {
      const Offset* offsets = table.entries<Offset>() + first;
      const Offset* const end = offsets + count;
      const std::int64_t scale = table.scale();
      if constexpr (!Move::is_short) {
        const std::int64_t ahead = blocks_ahead(bytes);
        for (; fetches && end - offsets > ahead; ++offsets, packed += packed_stride) {
          const std::int64_t offset = *offsets * scale;
          move_block<direction, Move>(memory + offset, packed, bytes,
                                      offsets[ahead] * scale - offset, ahead * packed_stride);
        }
        for (; offsets != end; ++offsets, packed += packed_stride)
          move_block<direction, Move>(memory + *offsets * scale, packed, bytes);
      } else {
        // The fewer instructions a block takes, the more of their misses the CPU overlaps.
        constexpr std::int64_t width = Move::most_bytes;
        if constexpr (std::is_same_v<Move, ExactMove<width>> && width <= 8) {
          if (packed_stride == width && scale == 1)
            return move_short(memory, packed, offsets, 1, count, width, width, fetches);
          if (packed_stride == width && scale == width)
            return move_short(memory, packed, offsets, width, count, width, width, fetches);
        }
        move_short(memory, packed, offsets, scale, count, packed_stride, bytes, fetches);
      }
    }

    static HWY_INLINE void move_short(std::byte* memory, std::byte* packed, const Offset* offsets,
                                      std::int64_t scale, std::int64_t count,
                                      std::int64_t packed_stride, std::int64_t bytes,
                                      bool fetches) {
      const auto move_next = [&]() HWY_ATTR {
        move_block<direction, Move>(memory + *offsets++ * scale, packed, bytes);
        advance(packed, packed_stride);
      };
      const std::byte* const last = packed + (count - 1) * packed_stride;
      // Plain loads overlap by themselves; it is stores that would wait in turn.
      constexpr bool gains = direction == Direction::unpack || Move::most_bytes > 8;
      for (; gains && fetches && count >= prefetch_blocks + group_blocks; count -= group_blocks) {
        prefetch_dense<Move>(packed, last);
#pragma GCC unroll 4
        for (int k = 0; k < group_blocks; ++k) {
          prefetch_short<Move>(memory + offsets[prefetch_blocks] * scale, bytes);
          move_next();
        }
        make_opaque(offsets, packed, count);
      }
      for (; count >= group_blocks; count -= group_blocks) {
        if constexpr (direction == Direction::unpack) prefetch_dense<Move>(packed, last);
#pragma GCC unroll 4
        for (int k = 0; k < group_blocks; ++k) move_next();
        make_opaque(offsets, packed, count);
      }
      for (; count > 0; --count) {
        move_next();
        make_opaque(offsets, packed, count);
      }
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

/// It only subtracts and ORs, which every SIMD instruction set does at any width.
template <class Entry>
bool entries_under(const Entry* entries, std::int64_t count, std::int64_t bound) {
  using Bits = std::make_unsigned_t<Entry>;
  const auto last =
      static_cast<Bits>(std::min<std::int64_t>(bound - 1, std::numeric_limits<Entry>::max()));
  const hn::CappedTag<Bits, std::max<std::size_t>(vector_bytes / sizeof(Bits), 1)> tag;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(tag));
  auto vector_signs = hn::Zero(tag);
  std::int64_t i = 0;
#pragma GCC unroll 2
  for (; i + lanes <= count; i += lanes) {
    const auto values = hn::LoadU(tag, reinterpret_cast<const Bits*>(entries + i));
    vector_signs = hn::Or3(vector_signs, values, hn::Sub(hn::Set(tag, last), values));
  }
  Bits signs = hn::GetLane(hn::MaxOfLanes(tag, vector_signs));
  for (; i < count; ++i)
    signs |= static_cast<Bits>(entries[i]) | (last - static_cast<Bits>(entries[i]));
  return static_cast<Entry>(signs) >= 0;
}

bool table_under(const detail::Table& table, std::int64_t count, std::int64_t bound) {
  return table.is_wide() ? entries_under(table.entries<std::int64_t>(), count, bound)
                         : entries_under(table.entries<std::int32_t>(), count, bound);
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_gather);
HWY_EXPORT(table_under);

bool all_under(const detail::Table& table, std::int64_t count, std::int64_t bound) {
  return HWY_DYNAMIC_DISPATCH(table_under)(table, count, bound);
}

GatherKernel gather_kernel(Direction direction, const detail::Table& table, std::int64_t bytes,
                           bool streaming) {
  return HWY_DYNAMIC_DISPATCH(select_gather)(direction, table.is_wide(), bytes, streaming);
}

}  // namespace dtpack::host
#endif
