// A step's arithmetic, from the source's buffer into the destination's. The elements lie side by
// side there, so it takes a vector of them at a time whatever the two layouts are.
#pragma once

#include "kernels/buffer.cuh"

namespace dtpack::kernels {

DTPACK_DEVICE std::uint64_t get_bytes(const std::uint8_t* from, std::uint32_t count) {
  std::uint64_t value = 0;
  DTPACK_NO_UNROLL
  for (std::uint32_t i = count; i-- > 0;) value = value << 8 | from[i];
  return value;
}

DTPACK_DEVICE void put_bytes(std::uint8_t* to, std::uint32_t count, std::uint64_t value) {
  DTPACK_NO_UNROLL
  for (std::uint32_t i = 0; i < count; ++i, value >>= 8) to[i] = static_cast<std::uint8_t>(value);
}

/// A buffer as units of one pair, or of 4, 8 or 16 bytes.
struct Units {
  std::uint8_t* buffer;
  std::uint32_t bytes;
  std::uint32_t value_bytes;  ///< For a pair, else 0.

  [[nodiscard]] DTPACK_DEVICE Unit get(std::uint32_t index) const {
    const std::uint32_t at = index * bytes;
    if (value_bytes == 0) return get_unit(buffer, at, bytes);
    return {get_bytes(buffer + at, value_bytes),
            get_bytes(buffer + at + value_bytes, bytes - value_bytes)};
  }

  DTPACK_DEVICE void put(std::uint32_t index, Unit unit) const {
    const std::uint32_t at = index * bytes;
    if (value_bytes != 0) {
      put_bytes(buffer + at, value_bytes, unit.low);
      put_bytes(buffer + at + value_bytes, bytes - value_bytes, unit.high);
    } else if (bytes == vector_bytes) {
      cell<Vector>(buffer, at) = arithmetic::bits_as<Vector>(unit);
    } else if (bytes == 8) {
      cell<std::uint64_t>(buffer, at) = unit.low;
    } else {
      cell<std::uint32_t>(buffer, at) = static_cast<std::uint32_t>(unit.low);
    }
  }
};

/// Converts if the types differ, and applies `op`. Padding and gaps are computed too, and ignored.
DTPACK_DEVICE void compute(Op op) {
  Workspace& shared = workspace();
  const ElementSize from = shared.sizes[source];
  const ElementSize to = shared.sizes[destination];
  const Basic from_type = shared.types[source];
  const Basic to_type = shared.types[destination];
  const std::uint32_t lanes =
      to.value_bytes != 0 ? 1 : vector_bytes >> trailing_zeros(larger(from.bytes, to.bytes));
  const Units origins{shared.buffers[source], lanes * from.bytes, from.value_bytes};
  const Units targets{shared.buffers[destination], lanes * to.bytes, to.value_bytes};
  const std::uint32_t span = shared.stretches[destination].span;
  DTPACK_NO_UNROLL
  for (std::uint32_t i = thread_index(); i * targets.bytes < span; i += block_threads) {
    Unit unit = origins.get(i);
    if (from_type != to_type) unit = convert_unit(from_type, to_type, unit);
    if (op != Op::replace) unit = combine_units(to_type, op, targets.get(i), unit);
    targets.put(i, unit);
  }
}

}  // namespace dtpack::kernels
