// Moving long blocks whose two sides are aligned differently.
#pragma once

#include "kernels/locate.cuh"

namespace dtpack::kernels {

/// The 16 bytes that start `skew` bytes into the 32 of `low` and `high`.
DTPACK_DEVICE Vector shifted(Vector low, Vector high, std::uint32_t skew) {
  if ((skew & 8U) != 0) {
    low = {low.z, low.w, high.x, high.y};
    high = {high.z, high.w, 0, 0};
  }
  if ((skew & 4U) != 0) {
    low = {low.y, low.z, low.w, high.x};
    high.x = high.y;
  }
  const std::uint32_t bits = 8 * (skew & 3U);
  return {funnel_shift_right(low.x, low.y, bits), funnel_shift_right(low.y, low.z, bits),
          funnel_shift_right(low.z, low.w, bits), funnel_shift_right(low.w, high.x, bits)};
}

/// Copies at most a vector's bytes, one by one, with all the loads in flight together.
DTPACK_DEVICE void copy_bytes(Address to, Address from, std::uint32_t count) {
  Registers<std::uint8_t, vector_bytes> bytes{};
  DTPACK_UNROLL
  for (std::uint32_t i = 0; i < vector_bytes; ++i) {
    if (i < count) bytes[i] = load<std::uint8_t>(from + i);
  }
  DTPACK_UNROLL
  for (std::uint32_t i = 0; i < vector_bytes; ++i) {
    if (i < count) store(to + i, bytes[i]);
  }
}

/// Each thread takes chunks of 16 packed bytes, and stores the aligned destination vectors whose
/// data starts in them. It makes each from the two aligned source vectors that hold its bytes.
struct RealigningMover {
  static constexpr std::uint32_t per_thread = 2;
  static constexpr std::uint32_t tile_bytes = block_threads * per_thread * vector_bytes;
  static constexpr std::uint32_t shared_bytes = 0;

  template <bool packs, class Nest, class Index>
  static DTPACK_DEVICE void move(const Nest& nest, const Ends& ends, Tile<Index> tile) {
    Registers<Place<Index>, per_thread> places;
    locate_words<vector_bytes>(nest, tile, places);
    Registers<Piece, per_thread> pieces;
    Registers<bool, per_thread> is_plain;
    Registers<Vector, per_thread> vectors{};
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      const std::uint32_t start = word_start<vector_bytes>(k);
      pieces[k] = piece_at<packs>(ends, tile.begin + start, places[k]);
      is_plain[k] = start + vector_bytes <= tile.bytes && pieces[k].has_whole_vector(ends) &&
                    !pieces[k].has_head();
      if (is_plain[k]) vectors[k] = pieces[k].load_vector();
    }
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      if (is_plain[k]) store(pieces[k].to + pieces[k].lead, vectors[k]);
    }
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      const std::uint32_t start = word_start<vector_bytes>(k);
      if (is_plain[k] || start >= tile.bytes) continue;
      move_edges<packs>(nest, ends, Index{tile.begin + start},
                        smaller(tile.bytes - start, vector_bytes), pieces[k]);
    }
  }

 private:
  /// The rest of a block, from one packed position on.
  struct Piece {
    Address to;
    Address from;
    std::uint32_t lead;  ///< Bytes before the destination is aligned.
    std::uint32_t left;  ///< Cut to the window, and to the two vectors that matter here.
    bool starts_block;

    /// Bytes before the first aligned vector belong to the chunk in which the block starts.
    [[nodiscard]] DTPACK_DEVICE bool has_head() const { return starts_block && lead > 0; }

    [[nodiscard]] DTPACK_DEVICE bool has_whole_vector(const Ends& ends) const {
      const Address first = from + lead;
      const Address last = first + vector_bytes - 1;
      return lead + vector_bytes <= left && first - first % vector_bytes >= ends.source_begin &&
             last - last % vector_bytes + vector_bytes <= ends.source_end;
    }

    [[nodiscard]] DTPACK_DEVICE Vector load_vector() const {
      const auto skew = static_cast<std::uint32_t>((from + lead) % vector_bytes);
      const Address aligned = from + lead - skew;
      const auto low = load<Vector>(aligned);
      return shifted(low, skew != 0 ? load<Vector>(aligned + vector_bytes) : Vector{}, skew);
    }
  };

  template <bool packs, class Index>
  static DTPACK_DEVICE Piece piece_at(const Ends& ends, std::uint64_t position,
                                      Place<Index> place) {
    const Address memory = ends.memory + place.offset;
    const Address packed = ends.packed + position;
    const Address to = packs ? packed : memory;
    const std::uint64_t left = smaller<std::uint64_t>(place.left, ends.end - position);
    return {to, packs ? memory : packed, static_cast<std::uint32_t>((0 - to) % vector_bytes),
            static_cast<std::uint32_t>(smaller(left, std::uint64_t{2} * vector_bytes)),
            place.before == 0 || position == ends.begin};
  }

  /// A chunk in which blocks start or end, from its first piece on.
  template <bool packs, class Nest, class Index>
  static DTPACK_DEVICE void move_edges(const Nest& nest, const Ends& ends, Index position,
                                       std::uint32_t bytes, Piece piece) {
    while (true) {
      if (piece.has_head()) copy_bytes(piece.to, piece.from, smaller(piece.lead, piece.left));
      if (piece.lead < smaller(piece.left, bytes)) {
        if (piece.has_whole_vector(ends)) {
          store(piece.to + piece.lead, piece.load_vector());
        } else {
          copy_bytes(piece.to + piece.lead, piece.from + piece.lead, piece.left - piece.lead);
        }
      }
      if (piece.left >= bytes) return;
      position += piece.left;
      bytes -= piece.left;
      piece = piece_at<packs>(ends, position, locate(nest, position));
    }
  }
};

}  // namespace dtpack::kernels
