// The host executor's thresholds. Tests vary them to force each path; no result depends on them.
#pragma once

#include <cstdint>

namespace dtpack::host {

struct Tuning {
  /// A move this large would only flush the cache, so its long blocks bypass it.
  std::int64_t streaming_min_bytes = std::int64_t{32} << 20;
  /// Fewer elements in a line do not repay setting up a shuffle.
  std::int64_t shuffle_min_count = 32;
  /// A transpose whose innermost axis is shorter is moved as fields, unless it has a kernel.
  std::int64_t transpose_min_count = 8;
  /// An element of few blocks is moved field by field if it repeats this often.
  std::int64_t fields_min_count = 8;
  /// A transpose that spans no more is probably in a cache, where fetching ahead only costs.
  std::int64_t cached_transpose_bytes = 6 << 20;
  /// So is any other layout whose blocks' cache lines come to no more.
  std::int64_t cached_bytes = 512 << 10;
  /// Streams even on a CPU where that is slower.
  bool streams_anywhere = false;
};

inline constexpr Tuning default_tuning;

/// AMD's cores read their third-level cache faster when nothing is fetched ahead, so for them
/// `cached_bytes` is this many times as large.
inline constexpr std::int64_t amd_cached_factor = 24;

inline constexpr std::int64_t cache_line_bytes = 64;

/// A longer block fills whole cache lines, so the order in which blocks are visited hardly matters.
inline constexpr std::int64_t short_block_bytes = 64;

/// From this length, the C library's string move beats a loop of vectors on CPUs since Ice Lake.
inline constexpr std::int64_t string_min_bytes = 2048;

/// Streaming stores pay only where most of a block is whole cache lines.
inline constexpr std::int64_t streaming_min_block_bytes = 512;

/// The hardware's prefetchers stop at page boundaries and cannot follow a table, so kernels fetch
/// this many short blocks ahead, along a gather or a stride of at least so many bytes.
inline constexpr std::int64_t prefetch_blocks = 32;
inline constexpr std::int64_t prefetch_min_stride = 256;
/// A plain copy along a stride fetches this many times as far.
inline constexpr std::int64_t prefetch_line_factor = 4;
/// Copying blocks of more than 8 bytes leaves time to fetch along shorter strides too.
inline constexpr std::int64_t wide_prefetch_min_stride = 32;
/// A long copy fetches this far ahead, on both sides and on into the blocks that follow.
inline constexpr std::int64_t prefetch_lead_bytes = 2048;
/// After so much of a long block, the hardware has taken over.
inline constexpr std::int64_t prefetch_start_bytes = 512;

/// Segments of this mean length are moved as long blocks.
inline constexpr std::int64_t long_segment_bytes = 256;

/// Choosing a kernel would be a noticeable part of moving a line of up to so many bytes.
inline constexpr std::int64_t small_line_bytes = 16384;
/// The same for any layout of so many blocks, which so many full words would hold.
inline constexpr std::int64_t small_words = 48;

inline constexpr std::int64_t max_fields = 16;
/// Fields of a greater mean length are moved as segments.
inline constexpr std::int64_t long_field_bytes = 512;
/// With fewer elements, joining each one's last field to the next one's first is not repaid.
inline constexpr std::int64_t join_min_count = 32;

/// Compressing a vector costs about as much as moving so many words.
inline constexpr std::int64_t words_a_compress = 3;

/// Cache that one batch of elements may fill while its fields are moved in turn.
inline constexpr std::int64_t fields_batch_bytes = 8192;

/// A move between two layouts, or with a conversion, passes through buffers of this size.
inline constexpr std::int64_t bounce_buffer_bytes = 16384;

/// The tile of a transpose that has an op or no kernel, which stays in the first-level cache.
inline constexpr std::int64_t tile_bytes = 16384;
/// With an op, the tile's lines have up to so many bytes. Those under the minimum gain nothing.
inline constexpr std::int64_t combined_line_bytes = 512;
inline constexpr std::int64_t combined_min_line_bytes = 16;

/// Squares go straight to the destination in bands of so many rows, whose cache lines and pages the
/// next band then finds at hand.
inline constexpr std::int64_t band_rows = 256;
/// A side of so many squares repays one more, after which the others split no cache lines.
inline constexpr std::int64_t aligning_min_squares = 4;

/// A tile of squares reads and writes runs of so many bytes. At a power-of-two stride, writing runs
/// half as long goes at half the speed.
inline constexpr std::int64_t tile_read_bytes = 256;
inline constexpr std::int64_t tile_write_bytes = 512;
/// This keeps a staged tile of bytes to 64 KiB of the stack.
inline constexpr std::int64_t tile_max_columns = 128;
/// Fetching ahead is spread over pieces of so many rows, since a burst of it stalls the core.
inline constexpr std::int64_t fetching_piece_rows = 16;
/// Streaming stores pay for columns this long: if they start with cache lines, and if anywhere.
inline constexpr std::int64_t streamed_min_aligned_column_bytes = 256;
inline constexpr std::int64_t streamed_min_column_bytes = 2048;

/// Addresses this far apart compete for one set of the first-level cache, which has so many lines.
inline constexpr std::int64_t cache_way_bytes = 4096;
inline constexpr std::int64_t cache_set_lines = 8;
/// A stride that is off by no more than this still fills a set before it moves on to the next.
inline constexpr std::int64_t crowded_slack_bytes = 8;

}  // namespace dtpack::host
