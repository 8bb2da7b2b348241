// Moving one side of a step between memory and a buffer. Each side has its own width, so neither
// narrows the other, and no access reaches outside a block.
#pragma once

#include "kernels/walks.cuh"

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

/// Only a vector may be misaligned in the buffer.
template <class T>
DTPACK_DEVICE T get(std::uint8_t* buffer, std::uint32_t at) {
  if constexpr (sizeof(T) == vector_bytes) {
    if (const std::uint32_t skew = at % vector_bytes; skew != 0) {
      return shifted(cell<T>(buffer, at - skew), cell<T>(buffer, at - skew + vector_bytes), skew);
    }
  }
  return cell<T>(buffer, at);
}

template <class T>
DTPACK_DEVICE void put(std::uint8_t* buffer, std::uint32_t at, T value) {
  cell<T>(buffer, at) = value;
}

DTPACK_DEVICE void put(std::uint8_t* buffer, std::uint32_t at, Vector value) {
  if (at % vector_bytes == 0) {
    cell<Vector>(buffer, at) = value;
    return;
  }
  // Three aligned words, and four bytes around them.
  const std::uint32_t head = (0 - at) % 4;
  cell<std::uint32_t>(buffer, at + head) = funnel_shift_right(value.x, value.y, 8 * head);
  cell<std::uint32_t>(buffer, at + head + 4) = funnel_shift_right(value.y, value.z, 8 * head);
  cell<std::uint32_t>(buffer, at + head + 8) = funnel_shift_right(value.z, value.w, 8 * head);
  if (head == 0) {
    cell<std::uint32_t>(buffer, at + 12) = value.w;
    return;
  }
  DTPACK_UNROLL
  for (std::uint32_t i = 0; i < 4; ++i) {
    buffer[at + i + (i < head ? 0 : 12)] =
        static_cast<std::uint8_t>((i < head ? value.x : value.w) >> (8 * i));
  }
}

template <class T, bool loads, class Walk>
DTPACK_DEVICE void move_walk(const Walk& walk, std::uint8_t* buffer, Site site = Site::current()) {
  const std::uint32_t count = walk.count();
  if constexpr (loads) {
    // A tile of vectors is one round, and a full list of words too.
    constexpr std::uint32_t in_flight = sizeof(T) == vector_bytes ? 3 : 6;
    constexpr std::uint32_t nowhere = ~0U;
    for (std::uint32_t first = thread_index(); first < count; first += in_flight * block_threads) {
      Registers<T, in_flight> values;
      Registers<std::uint32_t, in_flight> places;
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < in_flight; ++k) {
        const std::uint32_t i = first + k * block_threads;
        const Spot spot = i < count ? walk[i] : Spot{origin_of_nothing, 0};
        values[k] = load_if<T>(spot.is_in_memory(), spot.origin + spot.at, site);
        places[k] = spot.is_wanted() ? spot.at : nowhere;
      }
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < in_flight; ++k) {
        if (places[k] != nowhere) put(buffer, places[k], values[k]);
      }
    }
  } else {
    DTPACK_NO_UNROLL
    for (std::uint32_t i = thread_index(); i < count; i += block_threads) {
      const Spot spot = walk[i];
      store_if(spot.is_wanted(), spot.origin + spot.at,
               spot.is_wanted() ? get<T>(buffer, spot.at) : T{}, site);
    }
  }
}

/// For words of up to 8 bytes.
template <class Walk, bool loads>
DTPACK_DEVICE void move_words(const Blocks& blocks, std::uint8_t* buffer) {
  switch (blocks.stretch.word_shift) {
    case 0:
      return move_walk<std::uint8_t, loads>(Walk{blocks, 0}, buffer);
    case 1:
      return move_walk<std::uint16_t, loads>(Walk{blocks, 1}, buffer);
    case 2:
      return move_walk<std::uint32_t, loads>(Walk{blocks, 2}, buffer);
    default:
      return move_walk<std::uint64_t, loads>(Walk{blocks, 3}, buffer);
  }
}

template <bool loads>
DTPACK_DEVICE void move_side(std::uint32_t index, std::uint8_t* buffer) {
  const Blocks blocks(index);
  if (blocks.stretch.way == Way::words) return move_words<WordWalk, loads>(blocks, buffer);
  if (blocks.stretch.way == Way::columns) return move_words<ColumnWalk, loads>(blocks, buffer);
  move_walk<Vector, loads>(VectorWalk{blocks}, buffer);
  if (blocks.stretch.word_shift < shift_of<Vector>)
    move_walk<std::uint8_t, loads>(EdgeWalk{blocks}, buffer);
}

// These move a unit of `bytes`, a power of two, in one access.

DTPACK_DEVICE Unit get_unit(std::uint8_t* buffer, std::uint32_t at, std::uint32_t bytes) {
  if (bytes == 16) return arithmetic::bits_as<Unit>(cell<Vector>(buffer, at));
  if (bytes == 8) return {cell<std::uint64_t>(buffer, at), 0};
  if (bytes == 4) return {cell<std::uint32_t>(buffer, at), 0};
  return {bytes == 2 ? cell<std::uint16_t>(buffer, at) : std::uint64_t{buffer[at]}, 0};
}

DTPACK_DEVICE void store_unit(bool is_wanted, Address address, std::uint32_t bytes, Unit unit) {
  if (bytes == 16) return store_if(is_wanted, address, arithmetic::bits_as<Vector>(unit));
  if (bytes == 8) return store_if(is_wanted, address, unit.low);
  if (bytes == 4) return store_if(is_wanted, address, static_cast<std::uint32_t>(unit.low));
  if (bytes == 2) return store_if(is_wanted, address, static_cast<std::uint16_t>(unit.low));
  store_if(is_wanted, address, static_cast<std::uint8_t>(unit.low));
}

/// Whether the source leaves out what would go to `at` in the destination's buffer.
DTPACK_DEVICE bool is_gap_in_source(std::uint32_t at) {
  const auto& sizes = workspace().sizes;
  const Blocks blocks(source);
  at = at >> trailing_zeros(sizes[destination].bytes) << trailing_zeros(sizes[source].bytes);
  return blocks.origin(blocks.find(at)) == origin_of_nothing;
}

/// Calls `write(is_wanted, address, unit)` for each of the destination's words of `1 << word_shift`
/// bytes. It is for rare moves, so it keeps nothing in registers from one word to the next.
template <class Write>
DTPACK_DEVICE void write_each(std::uint8_t* buffer, std::uint32_t word_shift, bool source_has_gaps,
                              const Write& write) {
  DTPACK_NO_UNROLL
  for (std::uint32_t i = thread_index();; i += block_threads) {
    const Blocks blocks(destination);
    const WordWalk words{blocks, word_shift};
    const ColumnWalk columns{blocks, word_shift};
    const bool is_turned = blocks.stretch.way == Way::columns;
    if (i >= (is_turned ? columns.count() : words.count())) return;
    const Spot spot = is_turned ? columns[i] : words[i];
    const bool is_wanted = spot.is_wanted() && !(source_has_gaps && is_gap_in_source(spot.at));
    write(is_wanted, spot.origin + spot.at,
          is_wanted ? get_unit(buffer, spot.at, 1U << word_shift) : Unit{});
  }
}

}  // namespace dtpack::kernels
