// The device moves other than a plain pack: ops, conversions, copies, indices and batches.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "gpu_races.hpp"

namespace dtpack::bench {

struct Variant {
  std::string name;
  /// Takes about how large the payload should be. Throws unless the device gives the host's result.
  std::function<GpuRace(std::int64_t payload_bytes)> make;
};

[[nodiscard]] std::vector<Variant> variants();

}  // namespace dtpack::bench
