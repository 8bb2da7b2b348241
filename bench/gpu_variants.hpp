// The device moves other than a plain pack: ops, conversions, copies, indices and batches.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace dtpack::bench {

/// Its functions own the buffers, and queue their work on the default stream.
struct VariantSetup {
  std::int64_t payload_bytes;
  std::function<void()> move;
  std::function<void()> copy_payload;
};

struct Variant {
  std::string name;
  /// Takes about how large the payload should be. Throws unless the device gives the host's result.
  std::function<VariantSetup(std::int64_t payload_bytes)> make;
};

[[nodiscard]] std::vector<Variant> variants();

}  // namespace dtpack::bench
