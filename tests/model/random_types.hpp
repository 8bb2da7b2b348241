#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <random>

#include "model/model.hpp"

namespace dtpack::test {

struct RandomOptions {
  std::int64_t max_elements = 4000;
  /// Bounds the true extent and the magnitude of the extent.
  std::int64_t max_span_bytes = std::int64_t{1} << 20;
  std::optional<Basic> only{};
  /// No byte is in the typemap twice, however often the type is repeated.
  bool disjoint = false;
  /// Only what every MPI handles alike: C's basic types without the padded `long double`, each
  /// level resized to its own bounds, and no empty subtype, negative extent, stride of -1 byte or
  /// cyclic darray that owns just a partial block.
  bool mpi_oracle = false;
};

/// A nested type: small and awkward, or shaped like the layouts that have fast paths.
[[nodiscard]] Sample random_sample(std::mt19937_64& random, const RandomOptions& options = {});

/// Picks a number below its argument, which is at least 2.
using Choose = std::function<std::uint64_t(std::uint64_t)>;

/// The same, with every decision left to `choose`, so that a fuzzer can steer them.
[[nodiscard]] Sample chosen_sample(const Choose& choose, const RandomOptions& options);

}  // namespace dtpack::test
