// A word is what one instruction moves: 1, 2, 4, 8 or 16 bytes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace dtpack::host {

inline constexpr std::int64_t max_word_bytes = 16;

/// Calls `body(offset, width)` for the fewest words that cover a block. The last two may overlap.
template <class Body>
void for_each_word(std::int64_t bytes, const Body& body) {
  const auto widest = std::min<std::int64_t>(std::bit_floor<std::uint64_t>(bytes), max_word_bytes);
  for (std::int64_t done = 0; done < bytes; done += widest) {
    const auto width = std::min<std::int64_t>(std::bit_ceil<std::uint64_t>(bytes - done), widest);
    body(std::min(done, bytes - width), width);
  }
}

}  // namespace dtpack::host
