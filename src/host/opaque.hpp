#pragma once

#include <cstddef>
#include <cstdint>

namespace dtpack::host {

/// Hides a loop's variables from the optimiser. It would otherwise keep a register for each address
/// and specialise for strides that never occur, which costs more than the moves in a short loop.
[[gnu::always_inline]] inline void make_opaque(std::byte*& to, const std::byte*& from,
                                               std::int64_t& count) {
  asm("" : "+r"(to), "+r"(from), "+r"(count));
}

}  // namespace dtpack::host
