// Blocks of differing lengths.
#include "host/walk.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/segments.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/compress-inl.hpp"
#include "host/kernels.hpp"
#include "host/opaque.hpp"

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

/// Every element has the same lengths, so branches on them are predicted. Those on alignment would
/// not be.
template <bool fetches>
HWY_INLINE void copy_piece(std::byte* to, const std::byte* from, std::int64_t bytes, Lead lead) {
  const auto fetch = [&](std::int64_t at) {
    if constexpr (fetches) {
      __builtin_prefetch(to + at + lead.to);
      __builtin_prefetch(from + at + lead.from);
    }
  };
  fetch(0);
  if (bytes < 64) return AnyMove::copy(to, from, bytes);
  std::int64_t done = 0;
  do {
    copy_fixed<64>(to + done, from + done);
    done += 64;
    fetch(done);
  } while (done + 64 <= bytes);
  if (bytes - done > 16) return copy_fixed<64>(to + bytes - 64, from + bytes - 64);
  copy_fixed<16>(to + bytes - 16, from + bytes - 16);
}

[[gnu::flatten]] void copy_elements(std::byte* to, const std::byte* from, Plane::Loop elements,
                                    std::span<const Piece> pieces, Lead lead) {
  for (std::int64_t left = elements.count; left > 0; --left) {
    if (lead.to == 0 && lead.from == 0) {
      for (const Piece piece : pieces)
        copy_piece<false>(to + piece.to, from + piece.from, piece.bytes, lead);
    } else {
      for (const Piece piece : pieces)
        copy_piece<true>(to + piece.to, from + piece.from, piece.bytes, lead);
    }
    advance(to, elements.to_stride);
    advance(from, elements.from_stride);
  }
}

template <Direction direction, class Offset>
struct SegmentKernels {
  static constexpr std::int64_t longest_masked = 2 * vector_bytes;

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
      if (longest <= 32) {
        in_order<MaskedMove<32>>(memory, packed, offsets + first, starts + first, past - first);
      } else if (longest <= 64) {
        in_order<MaskedMove<64>>(memory, packed, offsets + first, starts + first, past - first);
      } else if (longest <= longest_masked) {
        in_order<MaskedMove<longest_masked>>(memory, packed, offsets + first, starts + first,
                                             past - first);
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

  static void cached(std::byte* memory, std::byte* packed, const detail::Segments& segments,
                     std::int64_t first, std::int64_t end) {
    in_order<AnyMove>(memory, packed, segments.offsets.entries<Offset>() + first,
                      segments.starts.entries<Offset>() + first, end - first);
  }

  static SegmentsKernel select(const detail::Segments& segments, bool streaming, bool fetches) {
    if (segments.starts.back() >= segments.count() * long_segment_bytes) {
      if (!fetches) return cached;
      return streaming ? mostly_long<StreamingMove, streaming_min_block_bytes>
                       : mostly_long<LongMove, cache_line_bytes>;
    }
    if constexpr (has_byte_masks) {
      if (segments.starts.back() <= segments.count() * longest_masked) return masked;
    }
    return by_length;
  }
};

#if HWY_TARGET <= HWY_AVX3_DL
/// Segments that have a mask, 64 bytes of memory at a time.
template <Direction direction>
void compress_segments(std::byte* memory, std::byte* packed, const detail::Segments& segments,
                       std::int64_t first, std::int64_t end) {
  const std::int64_t first_byte = segments.offsets[first];
  const std::int64_t last_byte = segments.offsets[end - 1] + segments.length(end - 1) - 1;
  const std::uint64_t* const masks = segments.mask.data();
  const auto move_vector = [&](std::int64_t v, std::uint64_t mask) HWY_ATTR {
    const int bytes = std::popcount(mask);
    __builtin_prefetch(memory + v * 64 + prefetch_lead_bytes);
    __builtin_prefetch(packed + prefetch_lead_bytes);
    move_masked<direction>(memory + v * 64, packed, mask, first_bytes(bytes));
    packed += bytes;
  };
  std::int64_t v = first_byte / 64;
  std::uint64_t mask = masks[v] & ~first_bytes(first_byte % 64);
  for (; v < last_byte / 64; mask = masks[++v]) move_vector(v, mask);
  move_vector(v, mask & first_bytes(last_byte % 64 + 1));
}
#endif

template <Direction direction>
SegmentsKernel select_for(const detail::Segments& segments, bool streaming, bool fetches) {
#if HWY_TARGET <= HWY_AVX3_DL
  if (!segments.mask.empty()) return compress_segments<direction>;
#endif
  return segments.offsets.is_wide()
             ? SegmentKernels<direction, std::int64_t>::select(segments, streaming, fetches)
             : SegmentKernels<direction, std::int32_t>::select(segments, streaming, fetches);
}

SegmentsKernel select_segments(Direction direction, const detail::Segments& segments,
                               bool streaming, bool fetches) {
  return direction == Direction::pack ? select_for<Direction::pack>(segments, streaming, fetches)
                                      : select_for<Direction::unpack>(segments, streaming, fetches);
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(copy_elements);
HWY_EXPORT(select_segments);

void copy_pieces(std::byte* to, const std::byte* from, Plane::Loop elements,
                 std::span<const Piece> pieces, Lead lead) {
  HWY_DYNAMIC_DISPATCH(copy_elements)(to, from, elements, pieces, lead);
}

SegmentsKernel segments_kernel(Direction direction, const detail::Segments& segments,
                               bool streaming, bool fetches) {
  return HWY_DYNAMIC_DISPATCH(select_segments)(direction, segments, streaming, fetches);
}

}  // namespace dtpack::host
#endif
