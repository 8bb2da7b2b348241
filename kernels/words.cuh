// Moving a tile whose blocks are all whole words.
#pragma once

#include "kernels/locate.cuh"

namespace dtpack::kernels {

/// Blocks of whole vectors go straight across, with several loads in flight.
struct VectorMover {
  static constexpr std::uint32_t per_thread = 4;
  static constexpr std::uint32_t tile_bytes = block_threads * per_thread * vector_bytes;
  static constexpr std::uint32_t shared_bytes = 0;

  template <bool packs, class Nest, class Index>
  static DTPACK_DEVICE void move(const Nest& nest, const Ends& ends, Tile<Index> tile) {
    Registers<Place<Index>, per_thread> places;
    locate_words<vector_bytes>(nest, tile, places);
    const Address packed = ends.packed + tile.begin;
    Registers<Vector, per_thread> vectors{};
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      const std::uint32_t start = word_start<vector_bytes>(k);
      if (start < tile.bytes)
        vectors[k] = load<Vector>(packs ? ends.memory + places[k].offset : packed + start);
    }
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      const std::uint32_t start = word_start<vector_bytes>(k);
      if (start < tile.bytes)
        store(packs ? packed + start : ends.memory + places[k].offset, vectors[k]);
    }
  }
};

/// Narrower words meet in shared memory, so that the packed side still moves in whole vectors.
template <class Word>
struct StagedMover {
  static constexpr std::uint32_t word_bytes = sizeof(Word);
  static constexpr std::uint32_t per_thread = 8;
  static constexpr std::uint32_t tile_bytes = block_threads * per_thread * word_bytes;
  static constexpr std::uint32_t shared_bytes = tile_bytes + vector_bytes;

  template <bool packs, class Nest, class Index>
  static DTPACK_DEVICE void move(const Nest& nest, const Ends& ends, Tile<Index> tile) {
    const Address packed = ends.packed + tile.begin;
    // The tile lies in shared memory as it does in the packed buffer, modulo a vector.
    const auto skew = static_cast<std::uint32_t>(packed % vector_bytes);
    Word* const words = dyn_shared<Word>() + skew / word_bytes;

    if constexpr (!packs) exchange<packs>(packed - skew, skew, skew + tile.bytes);
    Registers<Place<Index>, per_thread> places;
    locate_words<word_bytes>(nest, tile, places);
    if constexpr (packs) {
      gather(ends.memory, places, tile.bytes, words);
      barrier();
      exchange<packs>(packed - skew, skew, skew + tile.bytes);
    } else {
      barrier();
      scatter(words, ends.memory, places, tile.bytes);
    }
    barrier();
  }

 private:
  template <class Index>
  static DTPACK_DEVICE void gather(Address memory,
                                   const Registers<Place<Index>, per_thread>& places,
                                   std::uint32_t bytes, Word* words) {
    Registers<Word, per_thread> values{};
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      if (word_start<word_bytes>(k) < bytes) values[k] = load<Word>(memory + places[k].offset);
    }
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) words[word_start<1>(k)] = values[k];
  }

  template <class Index>
  static DTPACK_DEVICE void scatter(const Word* words, Address memory,
                                    const Registers<Place<Index>, per_thread>& places,
                                    std::uint32_t bytes) {
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      if (word_start<word_bytes>(k) < bytes)
        store(memory + places[k].offset, words[word_start<1>(k)]);
    }
  }

  /// Moves the bytes [begin, end) between shared memory and `packed`, which is aligned.
  template <bool packs>
  static DTPACK_DEVICE void exchange(Address packed, std::uint32_t begin, std::uint32_t end) {
    constexpr std::uint32_t rounds =
        (tile_bytes / vector_bytes + block_threads - 1) / block_threads;
    const std::uint32_t body_begin = smaller(begin > 0 ? vector_bytes : 0, end);
    const std::uint32_t body_end = larger(end - end % vector_bytes, body_begin);
    Vector* const shared = dyn_shared<Vector>();
    Registers<Vector, rounds> vectors{};
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < rounds; ++k) {
      const std::uint32_t at = body_begin + word_start<vector_bytes>(k);
      if (at < body_end) vectors[k] = packs ? shared[at / vector_bytes] : load<Vector>(packed + at);
    }
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < rounds; ++k) {
      const std::uint32_t at = body_begin + word_start<vector_bytes>(k);
      if (at < body_end) put<packs>(packed, at, vectors[k]);
    }
    exchange_edge<packs>(packed, begin, body_begin);
    exchange_edge<packs>(packed, body_end, end);
  }

  /// The same for less than a vector.
  template <bool packs>
  static DTPACK_DEVICE void exchange_edge(Address packed, std::uint32_t begin, std::uint32_t end) {
    const std::uint32_t at = begin + word_start<word_bytes>(0);
    if (at >= end) return;
    put<packs>(packed, at, packs ? dyn_shared<Word>()[at / word_bytes] : load<Word>(packed + at));
  }

  template <bool packs, class T>
  static DTPACK_DEVICE void put(Address packed, std::uint32_t at, T value) {
    if constexpr (packs) {
      store(packed + at, value);
    } else {
      dyn_shared<T>()[at / sizeof(T)] = value;
    }
  }
};

}  // namespace dtpack::kernels
