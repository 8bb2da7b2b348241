// Blocks of differing lengths.
#include "host/walk.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/segments.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

struct AnyMove {
  static HWY_INLINE void copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
    if (bytes < 16) {
      if (bytes >= 8) return OverlappingMove<8>::copy(to, from, bytes);
      if (bytes >= 4) return OverlappingMove<4>::copy(to, from, bytes);
      if (bytes >= 2) return OverlappingMove<2>::copy(to, from, bytes);
      return ExactMove<1>::copy(to, from, bytes);
    }
    if (bytes < 32) return OverlappingMove<16>::copy(to, from, bytes);
    if (bytes < 64) return OverlappingMove<32>::copy(to, from, bytes);
    LongMove::copy(to, from, bytes);
  }
};

/// Blocks of up to so many vectors, without a branch on their length.
template <std::int64_t vectors>
struct MaskedMove {
  static constexpr std::int64_t most_bytes = vectors * vector_bytes;
  static HWY_INLINE void copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
    const auto mask = hn::FirstN(Bytes(), static_cast<std::uint8_t>(bytes));
    hn::BlendedStore(hn::MaskedLoad(mask, Bytes(), reinterpret_cast<const std::uint8_t*>(from)),
                     mask, Bytes(), reinterpret_cast<std::uint8_t*>(to));
    if constexpr (vectors > 1) {
      const std::int64_t done = std::min(bytes, vector_bytes);
      MaskedMove<vectors - 1>::copy(to + done, from + done, bytes - done);
    }
  }
};

template <Direction direction, class Offset>
struct SegmentKernels {
  template <class Move>
  static HWY_INLINE void in_order(std::byte* memory, std::byte* packed, const Offset* offsets,
                                  const Offset* starts, std::int64_t count) {
    const std::int64_t first_start = starts[0];
#pragma GCC unroll 2
    for (std::int64_t i = 0; i < count; ++i) {
      move_block<direction, Move>(memory + offsets[i], packed + (starts[i] - first_start),
                                  starts[i + 1] - starts[i]);
    }
  }

  static void by_length(std::byte* memory, std::byte* packed, const detail::Segments& segments,
                        std::int64_t first, std::int64_t end) {
    for_each_segment<Offset>(segments, memory, packed, first, end,
                             [](std::byte* block, std::byte* slot, std::int64_t bytes)
                                 HWY_ATTR { move_block<direction, AnyMove>(block, slot, bytes); });
  }

  /// Each group goes by masks if its longest segment allows.
  static void masked(std::byte* memory, std::byte* packed, const detail::Segments& segments,
                     std::int64_t first, std::int64_t end) {
    constexpr std::int64_t group_size = detail::Segments::group_size;
    const auto* const offsets = segments.offsets.entries<Offset>();
    const auto* const starts = segments.starts.entries<Offset>();
    for (std::int64_t past = 0; first < end; first = past) {
      past = std::min((first / group_size + 1) * group_size, end);
      Offset longest = 0;
      for (std::int64_t i = first; i < past; ++i)
        longest = std::max<Offset>(longest, starts[i + 1] - starts[i]);
      if (longest <= MaskedMove<1>::most_bytes) {
        in_order<MaskedMove<1>>(memory, packed, offsets + first, starts + first, past - first);
      } else if (longest <= MaskedMove<2>::most_bytes) {
        in_order<MaskedMove<2>>(memory, packed, offsets + first, starts + first, past - first);
      } else {
        by_length(memory, packed, segments, first, past);
      }
      packed += starts[past] - starts[first];
    }
  }

  template <class Move, std::int64_t least_bytes>
  static void mostly_long(std::byte* memory, std::byte* packed, const detail::Segments& segments,
                          std::int64_t first, std::int64_t end) {
    const auto* const offsets = segments.offsets.entries<Offset>();
    const auto* const starts = segments.starts.entries<Offset>();
    const std::int64_t ahead = blocks_ahead(segments.starts.back() / segments.count());
    for (std::int64_t i = first; i < end; ++i) {
      std::byte* const slot = packed + (starts[i] - starts[first]);
      const std::int64_t bytes = starts[i + 1] - starts[i];
      const std::int64_t next = std::min(i + ahead, end - 1);
      if (bytes < least_bytes) {
        move_block<direction, AnyMove>(memory + offsets[i], slot, bytes);
      } else {
        move_block<direction, Move>(memory + offsets[i], slot, bytes,
                                    std::int64_t{offsets[next]} - offsets[i],
                                    starts[next] - starts[i]);
      }
    }
  }

  static SegmentsKernel select(const detail::Segments& segments, bool streaming) {
    if (segments.starts.back() >= segments.count() * long_segment_bytes) {
      return streaming ? mostly_long<StreamingMove, streaming_min_block_bytes>
                       : mostly_long<LongMove, cache_line_bytes>;
    }
    if constexpr (has_byte_masks) {
      if (segments.starts.back() <= segments.count() * MaskedMove<2>::most_bytes) return masked;
    }
    return by_length;
  }
};

template <Direction direction>
SegmentsKernel select_for(const detail::Segments& segments, bool streaming) {
  return segments.offsets.is_wide()
             ? SegmentKernels<direction, std::int64_t>::select(segments, streaming)
             : SegmentKernels<direction, std::int32_t>::select(segments, streaming);
}

SegmentsKernel select_segments(Direction direction, const detail::Segments& segments,
                               bool streaming) {
  return direction == Direction::pack ? select_for<Direction::pack>(segments, streaming)
                                      : select_for<Direction::unpack>(segments, streaming);
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_segments);

SegmentsKernel segments_kernel(Direction direction, const detail::Segments& segments,
                               bool streaming) {
  return HWY_DYNAMIC_DISPATCH(select_segments)(direction, segments, streaming);
}

}  // namespace dtpack::host
#endif
