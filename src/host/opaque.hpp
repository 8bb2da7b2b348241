#pragma once

namespace dtpack::host {

/// Hides a loop's variables from the optimiser. It would otherwise keep a register for each address
/// and specialise for strides that never occur, which costs more than the moves in a short loop.
template <class First, class... Rest>
[[gnu::always_inline]] inline void make_opaque(First& first, Rest&... rest) {
  asm("" : "+r"(first));
  if constexpr (sizeof...(rest) > 0) make_opaque(rest...);
}

}  // namespace dtpack::host
