#pragma once

#include <vector>

#include "dtpack/memory.hpp"

namespace dtpack::test {

/// Device memory too, where there is a GPU or the emulator.
inline std::vector<Memory> memories() {
  if (device_count() == 0) return {Memory::host};
  return {Memory::host, Memory::device};
}

}  // namespace dtpack::test
