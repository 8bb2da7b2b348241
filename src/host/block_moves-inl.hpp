// Ways to copy one block, each exact to the byte. Included once for each SIMD target.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "host/prefetch.hpp"
#include "host/tuning.hpp"
#include "plan/transfer.hpp"

#if defined(DTPACK_HOST_BLOCK_MOVES) == defined(HWY_TARGET_TOGGLE)
#ifdef DTPACK_HOST_BLOCK_MOVES
#undef DTPACK_HOST_BLOCK_MOVES
#else
#define DTPACK_HOST_BLOCK_MOVES
#endif

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// CPUs before Ice Lake lower their clock for vectors of 64 bytes, and lose more than they gain.
inline constexpr std::int64_t vector_bytes = HWY_TARGET == HWY_SCALAR                    ? 1
                                             : HWY_TARGET <= HWY_AVX3_DL                 ? 64
                                             : !HWY_HAVE_SCALABLE && HWY_MAX_BYTES >= 32 ? 32
                                                                                         : 16;
using Bytes = hn::FixedTag<std::uint8_t, vector_bytes>;

/// Whether a masked load or store of bytes leaves the others wholly alone. Elsewhere it is
/// emulated.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
inline constexpr bool has_byte_masks = true;
#else
inline constexpr bool has_byte_masks = false;
#endif

HWY_INLINE auto load_vector(const std::byte* from) {
  return hn::LoadU(Bytes(), reinterpret_cast<const std::uint8_t*>(from));
}

HWY_INLINE void store_vector(hn::Vec<Bytes> vector, std::byte* to) {
  hn::StoreU(vector, Bytes(), reinterpret_cast<std::uint8_t*>(to));
}

template <std::int64_t width>
HWY_INLINE void copy_fixed(std::byte* to, const std::byte* from) {
  constexpr auto front = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(width));
  if constexpr (front < width) {
    copy_fixed<front>(to, from);
    copy_fixed<width - front>(to + front, from + front);
  } else if constexpr (width <= 16 || vector_bytes == 1) {
    std::memcpy(to, from, width);
  } else if constexpr (width <= vector_bytes) {
    const hn::FixedTag<std::uint8_t, width> part;
    hn::StoreU(hn::LoadU(part, reinterpret_cast<const std::uint8_t*>(from)), part,
               reinterpret_cast<std::uint8_t*>(to));
  } else {
    copy_fixed<width / 2>(to, from);
    copy_fixed<width / 2>(to + width / 2, from + width / 2);
  }
}

/// Blocks of exactly `width` bytes.
template <std::int64_t width>
struct ExactMove {
  static constexpr std::int64_t most_bytes = width;
  static constexpr bool is_short = true;
  static HWY_INLINE void copy(std::byte* to, const std::byte* from, std::int64_t /*bytes*/) {
    copy_fixed<width>(to, from);
  }
};

/// Blocks of `width` to `width + tail` bytes: one move from each end, overlapping in the middle.
template <std::int64_t width, std::int64_t tail = width>
struct OverlappingMove {
  static constexpr std::int64_t most_bytes = width + tail;
  static constexpr bool is_short = true;
  static HWY_INLINE void copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
    copy_fixed<width>(to, from);
    copy_fixed<tail>(to + bytes - tail, from + bytes - tail);
  }
};

/// Blocks of up to `width` bytes, without a branch on their length. It needs `has_byte_masks`.
template <std::int64_t width>
struct MaskedMove {
  static constexpr std::int64_t most_bytes = width;
  static constexpr bool is_short = true;
  static HWY_INLINE void copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
    if constexpr (width > vector_bytes) {
      const std::int64_t front = std::min(bytes, width / 2);
      MaskedMove<width / 2>::copy(to, from, front);
      MaskedMove<width / 2>::copy(to + front, from + front, bytes - front);
    } else {
      const hn::FixedTag<std::uint8_t, width> part;
      const auto mask = hn::FirstN(part, static_cast<std::uint8_t>(bytes));
      hn::BlendedStore(hn::MaskedLoad(mask, part, reinterpret_cast<const std::uint8_t*>(from)),
                       mask, part, reinterpret_cast<std::uint8_t*>(to));
    }
  }
};

/// Blocks of at least a cache line, with stores that split no line but at the ends.
struct LongMove {
  static constexpr bool is_short = false;

  static HWY_INLINE void copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
    std::int64_t done = copy_front(to, from);
    for (; vector_bytes > 1 && done + 4 * vector_bytes < bytes; done += 4 * vector_bytes)
      copy_four_vectors(to + done, from + done);
    for (; done + 64 < bytes; done += 64) copy_fixed<64>(to + done, from + done);
    copy_back(to, from, done, bytes);
  }

  /// Towards its end, it fetches the start of the block at `lead`, a line for each that it copies.
  static HWY_INLINE void copy(std::byte* to, const std::byte* from, std::int64_t bytes, Lead lead) {
    std::int64_t done = copy_front(to, from);
    for (; done + prefetch_lead_bytes + 64 <= bytes; done += 64)
      copy_line(to + done, from + done, {prefetch_lead_bytes, prefetch_lead_bytes});
    __builtin_prefetch(to + lead.to);
    __builtin_prefetch(from + lead.from);
    const std::int64_t skipped = std::max<std::int64_t>(bytes - prefetch_lead_bytes, 0) - 64;
    const Lead onwards{lead.to - skipped, lead.from - skipped};
    for (; done + 64 < bytes; done += 64) copy_line(to + done, from + done, onwards);
    copy_back(to, from, done, bytes);
  }

 private:
  static constexpr std::int64_t end_bytes = std::max<std::int64_t>(vector_bytes, 32);

  /// The loads go first, since one may wait for an earlier store to the same place in another page.
  static HWY_INLINE void copy_four_vectors(std::byte* to, const std::byte* from) {
    const auto first = load_vector(from);
    const auto second = load_vector(from + vector_bytes);
    const auto third = load_vector(from + 2 * vector_bytes);
    const auto fourth = load_vector(from + 3 * vector_bytes);
    store_vector(first, to);
    store_vector(second, to + vector_bytes);
    store_vector(third, to + 2 * vector_bytes);
    store_vector(fourth, to + 3 * vector_bytes);
  }

  static HWY_INLINE void copy_line(std::byte* to, const std::byte* from, Lead lead) {
    __builtin_prefetch(to + lead.to);
    __builtin_prefetch(from + lead.from);
    copy_fixed<64>(to, from);
  }

  /// Copies as far as the first aligned place in the destination, and returns how far that is.
  static HWY_INLINE std::int64_t copy_front(std::byte* to, const std::byte* from) {
    copy_fixed<end_bytes>(to, from);
    return end_bytes - static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(to) % end_bytes);
  }

  /// At most a line is left.
  static HWY_INLINE void copy_back(std::byte* to, const std::byte* from, std::int64_t done,
                                   std::int64_t bytes) {
    if (end_bytes == 32 && done + 32 < bytes) copy_fixed<32>(to + done, from + done);
    copy_fixed<end_bytes>(to + bytes - end_bytes, from + bytes - end_bytes);
  }
};

/// Blocks for which the C library uses a string move, which does not read what it overwrites.
struct StringMove {
  static constexpr bool is_short = false;

  static HWY_INLINE void copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
    std::memcpy(to, from, bytes);
  }
  static HWY_INLINE void copy(std::byte* to, const std::byte* from, std::int64_t bytes, Lead lead) {
    prefetch_block(from + lead.from, bytes);
    copy(to, from, bytes);
  }
};

/// Blocks of many cache lines, whose stores bypass the cache. hwy::FlushStream must follow.
struct StreamingMove {
  static constexpr bool is_short = false;

  static HWY_INLINE void copy(std::byte* to, const std::byte* from, std::int64_t bytes,
                              Lead lead = {}) {
    auto done = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(to) % cache_line_bytes);
    copy_part_of_line(to, from, done);
    for (; done + prefetch_lead_bytes + 64 <= bytes; done += 64)
      stream_line(to + done, from + done, prefetch_lead_bytes);
    // The lines that a block shares with its neighbours do pass through the cache.
    if (done % 64 != 0 || bytes % 64 != 0) {
      __builtin_prefetch(to + lead.to);
      __builtin_prefetch(to + lead.to + bytes - 1);
    }
    __builtin_prefetch(from + lead.from);
    const std::int64_t skipped = std::max<std::int64_t>(bytes - prefetch_lead_bytes, 0) - 64;
    for (; done + 64 <= bytes; done += 64) stream_line(to + done, from + done, lead.from - skipped);
    copy_part_of_line(to + done, from + done, bytes - done);
  }

 private:
  static HWY_INLINE void stream_line(std::byte* to, const std::byte* from, std::int64_t lead) {
    __builtin_prefetch(from + lead);
    for (std::int64_t i = 0; i < cache_line_bytes; i += vector_bytes)
      hn::Stream(load_vector(from + i), Bytes(), reinterpret_cast<std::uint8_t*>(to + i));
  }

  static HWY_INLINE void copy_part_of_line(std::byte* to, const std::byte* from,
                                           std::int64_t bytes) {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
};

template <detail::Direction direction, class Move>
HWY_INLINE void move_block(std::byte* memory, std::byte* packed, std::int64_t bytes) {
  if constexpr (direction == detail::Direction::pack) {
    Move::copy(packed, memory, bytes);
  } else {
    Move::copy(memory, packed, bytes);
  }
}

/// Starts to fetch a block that `Move`, a short one, will copy.
template <class Move>
HWY_INLINE void prefetch_short(const std::byte* block, std::int64_t bytes) {
  __builtin_prefetch(block);
  for (std::int64_t at = 64; at < Move::most_bytes; at += 64) __builtin_prefetch(block + at);
  // A shorter one seldom reaches into a second line, and every instruction costs misses in flight.
  if constexpr (Move::most_bytes > 32) __builtin_prefetch(block + bytes - 1);
}

/// How many short blocks a kernel moves in one turn of its loop.
inline constexpr std::int64_t group_blocks = 4;

/// Fetches ahead of a group of them on their dense side, as far as `last`. The hardware does not do
/// so for masked moves, and is too slow where another core has just written the bytes.
template <class Move>
HWY_INLINE void prefetch_dense(const std::byte* group, const std::byte* last) {
  constexpr std::int64_t group_bytes = group_blocks * Move::most_bytes;
  const std::byte* const ahead = std::min(group + prefetch_lead_bytes, last);
  for (std::int64_t at = 0; at < group_bytes; at += cache_line_bytes)
    __builtin_prefetch(ahead - at);
}

/// The long move of a block whose successor lies `memory_lead` and `packed_lead` bytes on.
template <detail::Direction direction, class Move>
HWY_INLINE void move_block(std::byte* memory, std::byte* packed, std::int64_t bytes,
                           std::int64_t memory_lead, std::int64_t packed_lead) {
  if constexpr (direction == detail::Direction::pack) {
    Move::copy(packed, memory, bytes, {packed_lead, memory_lead});
  } else {
    Move::copy(memory, packed, bytes, {memory_lead, packed_lead});
  }
}

/// Returns `Kernel<Move>::run` for the move that suits blocks of `bytes`.
template <template <class> class Kernel>
HWY_INLINE auto kernel_for_blocks(std::int64_t bytes, bool streaming) {
  switch (bytes) {
    case 1:
      return &Kernel<ExactMove<1>>::run;
    case 2:
      return &Kernel<ExactMove<2>>::run;
    case 4:
      return &Kernel<ExactMove<4>>::run;
    case 8:
      return &Kernel<ExactMove<8>>::run;
    case 16:
      return &Kernel<ExactMove<16>>::run;
    case 32:
      return &Kernel<ExactMove<32>>::run;
    case 64:
      return &Kernel<ExactMove<64>>::run;
    default:
      break;
  }
  if constexpr (has_byte_masks) {
    // One masked move beats two plain ones, until it is so wide that it mostly splits a line.
    if (bytes < 16) return &Kernel<MaskedMove<16>>::run;
    if (bytes < 32) return &Kernel<MaskedMove<32>>::run;
  } else {
    if (bytes == 3) return &Kernel<ExactMove<3>>::run;
    if (bytes == 12) return &Kernel<ExactMove<12>>::run;
    if (bytes == 24) return &Kernel<ExactMove<24>>::run;
    if (bytes < 8) return &Kernel<OverlappingMove<4>>::run;
    if (bytes < 16) return &Kernel<OverlappingMove<8>>::run;
    if (bytes < 32) return &Kernel<OverlappingMove<16>>::run;
  }
  if (bytes <= 40) return &Kernel<OverlappingMove<32, 8>>::run;
  if (bytes <= 48) return &Kernel<OverlappingMove<32, 16>>::run;
  if (bytes < 64) return &Kernel<OverlappingMove<32>>::run;
  if constexpr (vector_bytes == 64) {
    if (bytes <= 80) return &Kernel<OverlappingMove<64, 16>>::run;
    if (bytes <= 128) return &Kernel<OverlappingMove<64>>::run;
    if (bytes <= 144) return &Kernel<OverlappingMove<128, 16>>::run;
    if (bytes <= 192) return &Kernel<OverlappingMove<128, 64>>::run;
  }
  if (streaming && bytes >= streaming_min_block_bytes) return &Kernel<StreamingMove>::run;
  if constexpr (vector_bytes == 64) {
    if (bytes >= string_min_bytes) return &Kernel<StringMove>::run;
  }
  return &Kernel<LongMove>::run;
}

}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
