// Moving a tile whose blocks are all whole words.
#pragma once

#include "kernels/stage.cuh"

namespace dtpack::kernels {

/// Blocks of whole vectors go straight across, with several loads in flight.
struct VectorMover {
  static constexpr std::uint32_t per_thread = 4;
  static constexpr std::uint32_t tile_bytes = block_threads * per_thread * vector_bytes;
  static constexpr std::uint32_t shared_bytes = 0;

  template <bool packs, class Nest, class Index>
  static DTPACK_DEVICE void move(const Nest& nest, const Ends& ends, Tile<Index> tile) {
    Registers<std::int64_t, per_thread> offsets;
    locate_words<vector_bytes>(nest, tile, offsets);
    const Address packed = ends.packed + tile.begin;
    Registers<Vector, per_thread> vectors;
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      const std::uint32_t at = word_start<vector_bytes>(k);
      vectors[k] = load_if<Vector>(at < tile.bytes, packs ? ends.memory + offsets[k] : packed + at);
    }
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      const std::uint32_t at = word_start<vector_bytes>(k);
      store_if(at < tile.bytes, packs ? packed + at : ends.memory + offsets[k], vectors[k]);
    }
  }
};

/// Narrower words go through a stage.
template <class Word>
struct StagedMover {
  static constexpr std::uint32_t word_bytes = sizeof(Word);
  static constexpr std::uint32_t per_thread = 8;
  static constexpr std::uint32_t tile_bytes = block_threads * per_thread * word_bytes;
  static constexpr std::uint32_t shared_bytes = Stage<Word, tile_bytes>::shared_bytes;

  template <bool packs, class Nest, class Index>
  static DTPACK_DEVICE void move(const Nest& nest, const Ends& ends, Tile<Index> tile) {
    const Stage<Word, tile_bytes> stage(ends.packed + tile.begin, tile.bytes);
    if constexpr (!packs) stage.template exchange<packs>();
    Registers<std::int64_t, per_thread> offsets;
    locate_words<word_bytes>(nest, tile, offsets);
    if constexpr (packs) {
      Registers<Word, per_thread> words;
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < per_thread; ++k)
        words[k] = load_if<Word>(word_start<word_bytes>(k) < tile.bytes, ends.memory + offsets[k]);
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < per_thread; ++k)
        stage.word(word_start<word_bytes>(k)) = words[k];
      barrier();
      stage.template exchange<packs>();
    } else {
      barrier();
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < per_thread; ++k) {
        const std::uint32_t at = word_start<word_bytes>(k);
        store_if(at < tile.bytes, ends.memory + offsets[k], stage.word(at));
      }
    }
    barrier();
  }
};

}  // namespace dtpack::kernels
