// What a test body asks of the emulator, if it runs there. On a GPU it does nothing.
#pragma once

#ifdef DTPACK_TEST_EMULATED
#include "emulator/control.hpp"
#endif

namespace dtpack::test {

/// Runs threads backwards, in a grid so small that every block loops over several tiles.
inline void stress_barriers([[maybe_unused]] bool on) {
#ifdef DTPACK_TEST_EMULATED
  emulator::set_order(on ? emulator::Order::reversed : emulator::Order::forward);
  emulator::limit_grid(on ? 2 : 0);
#endif
}

}  // namespace dtpack::test
