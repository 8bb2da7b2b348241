// Moving a tile of small structs.
#pragma once

#include "kernels/stage.cuh"

namespace dtpack::kernels {

/// Each thread keeps to one word of the struct, so the table of fields is searched once for a tile,
/// and a warp moves whole structs. A struct takes a power of two of threads.
template <class Word>
struct FieldsMover {
  static constexpr std::uint32_t in_flight = 8;
  static constexpr std::uint32_t tile_bytes = 8192;
  using TileStage = Stage<Word, tile_bytes>;
  static constexpr std::uint32_t shared_bytes =
      TileStage::shared_bytes + block_threads * sizeof(std::int64_t);

  template <bool packs, class Nest, class Index>
  static DTPACK_DEVICE void move(const Nest& nest, const Ends& ends, Tile<Index> tile) {
    const TileStage stage(ends.packed + tile.begin, tile.bytes);
    const std::uint32_t threads_shift = nest.leaf.bytes.shift - shift_of<Word>;
    const std::uint32_t word = thread_index() & ((1U << threads_shift) - 1);
    std::int64_t* const word_offsets =
        dyn_shared<std::int64_t>() + TileStage::shared_bytes / sizeof(std::int64_t);
    if (word_start<sizeof(Word)>(0) < nest.leaf.bytes.value)
      word_offsets[word] = offset_of(nest.leaf.segments, word_start<sizeof(Word)>(0));
    if constexpr (!packs) stage.template exchange<packs>();
    barrier();

    const std::uint32_t in_struct = word << shift_of<Word>;
    if (in_struct < nest.leaf.bytes.value) {
      move_word<packs>(nest, ends.memory + word_offsets[word], tile, stage, in_struct,
                       threads_shift);
    }
    if constexpr (packs) {
      barrier();
      stage.template exchange<packs>();
    }
    barrier();
  }

 private:
  static DTPACK_DEVICE std::int64_t offset_of(const Segments& fields, std::uint32_t position) {
    const Registers<std::uint32_t, 1> positions{position};
    Registers<std::uint32_t, 1> field;
    find_segments(fields, positions, field);
    return entry(fields.offsets, field[0]) + (position - entry(fields.starts, field[0]));
  }

  /// Moves one word, whose place in the first struct is `memory`, of the calling thread's structs.
  template <bool packs, class Nest, class Index>
  static DTPACK_DEVICE void move_word(const Nest& nest, Address memory, Tile<Index> tile,
                                      const TileStage& stage, std::uint32_t in_struct,
                                      std::uint32_t threads_shift) {
    const auto struct_bytes = static_cast<std::uint32_t>(nest.leaf.bytes.value);
    const std::uint32_t step = block_threads >> threads_shift;
    Index first_struct = tile.begin;
    const auto lead = static_cast<std::uint32_t>(divide(first_struct, nest.leaf.bytes));
    for (std::uint32_t first = thread_index() >> threads_shift;
         first * struct_bytes < lead + tile.bytes; first += in_flight * step) {
      // It wraps around for a word before the tile, which so lies past its end.
      const auto at = [&](std::uint32_t k) {
        return (first + k * step) * struct_bytes + in_struct - lead;
      };
      Registers<Index, in_flight> structs;
      Registers<std::int64_t, in_flight> offsets{};
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < in_flight; ++k)
        structs[k] = first_struct + (at(k) < tile.bytes ? first + k * step : 0);
      add_leaf_offsets(nest, structs, offsets);
      Registers<Word, in_flight> words{};
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < in_flight; ++k) {
        if (packs) words[k] = load_if<Word>(at(k) < tile.bytes, memory + offsets[k]);
        if (!packs && at(k) < tile.bytes) words[k] = stage.word(at(k));
      }
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < in_flight; ++k) {
        if (!packs) store_if(at(k) < tile.bytes, memory + offsets[k], words[k]);
        if (packs && at(k) < tile.bytes) stage.word(at(k)) = words[k];
      }
    }
  }
};

}  // namespace dtpack::kernels
