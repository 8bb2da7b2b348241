// Transposes and permutes through a tile in shared memory, so that both sides are coalesced.
#include <array>
#include <cstring>

#include "kernels/basics.cuh"
#include "kernels/launchers.hpp"

namespace dtpack::kernels {
namespace {

struct TileCorner {
  std::int64_t memory_offset;
  std::uint64_t position;     ///< In the packed bytes.
  std::uint32_t fast_length;  ///< Shorter than the tile at an axis's end.
  std::uint32_t inner_length;
};

DTPACK_DEVICE std::uint32_t length_of(const TileSide& side, std::uint64_t tile) {
  return static_cast<std::uint32_t>(
      smaller(side.count - (tile << side.length_shift), std::uint64_t{1} << side.length_shift));
}

DTPACK_DEVICE TileCorner find_corner(const TransposeJob& job, std::uint64_t tile) {
  TileCorner corner{};
  DTPACK_NO_UNROLL
  for (std::uint32_t d = job.rank; d-- > 0;) {
    const std::uint64_t index = divide(tile, job.axes[d].axis.count);
    corner.memory_offset += offset_along(job.axes[d].axis, index);
    corner.position += index * job.axes[d].packed_stride;
    if (d == job.fast.axis) corner.fast_length = length_of(job.fast, index);
    if (d == job.inner.axis) corner.inner_length = length_of(job.inner, index);
  }
  return corner;
}

/// A tile as one of the two buffers has it: lines along one side, stacked across the other.
template <bool in_memory>
struct Lines {
  const TransposeJob& job;
  const TileCorner& corner;

  [[nodiscard]] DTPACK_DEVICE const TileSide& along() const {
    return in_memory ? job.fast : job.inner;
  }
  [[nodiscard]] DTPACK_DEVICE const TileSide& across() const {
    return in_memory ? job.inner : job.fast;
  }
  [[nodiscard]] DTPACK_DEVICE std::uint32_t length() const {
    return in_memory ? corner.fast_length : corner.inner_length;
  }
  [[nodiscard]] DTPACK_DEVICE std::uint32_t count() const {
    return in_memory ? corner.inner_length : corner.fast_length;
  }

  struct Element {
    Address address;
    std::uint32_t shared_index;
    bool is_wanted;
  };

  /// The tile's `index`th element, counting line by line.
  [[nodiscard]] DTPACK_DEVICE Element element(std::uint32_t index) const {
    const std::uint32_t line = index >> along().length_shift;
    const std::uint32_t i = index - (line << along().length_shift);
    const std::uint64_t position = corner.position +
                                   i * static_cast<std::uint64_t>(along().packed_stride) +
                                   line * static_cast<std::uint64_t>(across().packed_stride);
    const Address in_layout = job.ends.memory + corner.memory_offset +
                              i * static_cast<Address>(along().memory_stride) +
                              line * static_cast<Address>(across().memory_stride);
    return {
        in_memory ? in_layout : job.ends.packed + position,
        i * along().shared_pitch + line * across().shared_pitch,
        i < length() && line < count() && position >= job.ends.begin && position < job.ends.end};
  }
};

/// Moves a tile between one buffer and shared memory, with one `Access` for several elements.
template <class Word, class Access, bool loads, bool in_memory>
DTPACK_DEVICE void move_lines(const Lines<in_memory>& lines) {
  constexpr std::uint32_t words = sizeof(Access) / sizeof(Word);  // NOLINT(*-sizeof-expression)
  constexpr std::uint32_t in_flight = sizeof(Access) == vector_bytes ? 4 : 8;
  Word* const shared = dyn_shared<Word>();
  const std::uint32_t pitch = lines.along().shared_pitch;
  const std::uint32_t total = lines.count() << lines.along().length_shift;
  for (std::uint32_t first = thread_index() * words; first < total;
       first += in_flight * block_threads * words) {
    Registers<Access, in_flight> values{};
    if constexpr (loads) {
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < in_flight; ++k) {
        const auto element = lines.element(first + k * block_threads * words);
        values[k] = load_if<Access>(element.is_wanted, element.address);
      }
    }
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < in_flight; ++k) {
      const auto element = lines.element(first + k * block_threads * words);
      Registers<Word, words> parts;
      memcpy(parts, &values[k], sizeof parts);
      if (element.is_wanted) {
        DTPACK_UNROLL
        for (std::uint32_t i = 0; i < words; ++i) {
          Word& cell = shared[element.shared_index + i * pitch];
          (loads ? cell : parts[i]) = loads ? parts[i] : cell;
        }
      }
      memcpy(&values[k], parts, sizeof parts);
      if constexpr (!loads) store_if(element.is_wanted, element.address, values[k]);
    }
  }
}

template <class Word, bool loads, bool in_memory>
DTPACK_DEVICE void move_side(const TransposeJob& job, const TileCorner& corner) {
  const Lines<in_memory> lines{job, corner};
  if constexpr (sizeof(Word) < vector_bytes) {
    const std::uint64_t last = corner.position + (corner.fast_length - 1) * job.fast.packed_stride +
                               (corner.inner_length - 1) * sizeof(Word);
    const bool is_in_window = corner.position >= job.ends.begin && last < job.ends.end;
    if (lines.along().takes_vectors && is_in_window &&
        lines.length() * sizeof(Word) % vector_bytes == 0) {
      return move_lines<Word, Vector, loads>(lines);
    }
  }
  move_lines<Word, Word, loads>(lines);
}

template <class Word, bool packs>
DTPACK_KERNEL(block_threads)
transpose(DTPACK_GRID_CONSTANT(TransposeJob) job) {
  for (std::uint64_t tile = job.first_tile + block_index(); tile < job.end_tile;
       tile += grid_blocks()) {
    const TileCorner corner = find_corner(job, tile);
    move_side<Word, true, packs>(job, corner);
    barrier();
    move_side<Word, false, !packs>(job, corner);
    barrier();
  }
}

/// By word size.
template <bool packs>
std::array<Kernel<TransposeJob>, 5> variants() {
  return {transpose<std::uint8_t, packs>, transpose<std::uint16_t, packs>,
          transpose<std::uint32_t, packs>, transpose<std::uint64_t, packs>,
          transpose<Vector, packs>};
}

}  // namespace

cudaError_t launch_transpose(const TransposeJob& job, const LaunchOptions& options) {
  const auto kernels = options.packs ? variants<true>() : variants<false>();
  const std::uint32_t shared_words = std::max(job.fast.shared_pitch << job.fast.length_shift,
                                              job.inner.shared_pitch << job.inner.length_shift);
  return launch(kernels[word_index(options.word_bytes)],
                shape_for(job.end_tile - job.first_tile, shared_words * options.word_bytes),
                options.stream, job);
}

cudaError_t preload_transpose_kernels() {
  const cudaError_t status = preload_all(variants<true>());
  return status != cudaSuccess ? status : preload_all(variants<false>());
}

}  // namespace dtpack::kernels
