// Narrow words meet in shared memory, so that the packed side still moves in whole vectors.
#pragma once

#include "kernels/locate.cuh"

namespace dtpack::kernels {

/// A tile in shared memory, where it lies as it does in the packed buffer, modulo a vector.
template <class Word, std::uint32_t tile_bytes>
class Stage {
 public:
  static constexpr std::uint32_t shared_bytes = tile_bytes + vector_bytes;

  DTPACK_DEVICE Stage(Address packed, std::uint32_t bytes)
      : packed_(packed - packed % vector_bytes),
        begin_(static_cast<std::uint32_t>(packed % vector_bytes)),
        end_(begin_ + bytes) {}

  /// The word that starts `at` bytes into the tile.
  [[nodiscard]] DTPACK_DEVICE Word& word(std::uint32_t at) const {
    return shared<Word>(begin_ + at);
  }

  /// Moves the tile to the packed buffer, or from it.
  template <bool packs>
  DTPACK_DEVICE void exchange() const {
    constexpr std::uint32_t rounds = (tile_bytes / vector_bytes - 1) / block_threads + 1;
    const std::uint32_t body_begin = smaller(begin_ > 0 ? vector_bytes : 0, end_);
    const std::uint32_t body_end = larger(end_ - end_ % vector_bytes, body_begin);
    move<packs, Vector, rounds>(body_begin, body_end);
    move<packs, Word, 1>(begin_, body_begin);
    move<packs, Word, 1>(body_end, end_);
  }

 private:
  template <class T>
  static DTPACK_DEVICE T& shared(std::uint32_t at) {
    return *reinterpret_cast<T*>(dyn_shared<std::uint8_t>() + at);
  }

  template <bool packs, class T, std::uint32_t rounds>
  DTPACK_DEVICE void move(std::uint32_t begin, std::uint32_t end,
                          Site site = Site::current()) const {
    Registers<T, rounds> values{};
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < rounds; ++k) {
      const std::uint32_t at = begin + word_start<sizeof(T)>(k);
      if (at < end) values[k] = packs ? shared<T>(at) : load<T>(packed_ + at, site);
    }
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < rounds; ++k) {
      const std::uint32_t at = begin + word_start<sizeof(T)>(k);
      if (packs && at < end) store(packed_ + at, values[k], site);
      if (!packs && at < end) shared<T>(at) = values[k];
    }
  }

  Address packed_;  ///< Aligned, so the tile is the bytes [begin_, end_) from here.
  std::uint32_t begin_;
  std::uint32_t end_;
};

}  // namespace dtpack::kernels
