// The reference for ops and conversions: one element at a time, on bytes, by the plainest means.
// It shares no logic with the library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "dtpack/op.hpp"
#include "dtpack/type.hpp"
#include "support/buffer.hpp"

namespace dtpack::test {

[[nodiscard]] std::vector<Basic> all_basic_types();
/// Those that combine, so neither replace nor no_op.
[[nodiscard]] std::vector<Op> all_combining_ops();

[[nodiscard]] bool is_defined(Op op, Basic type);
[[nodiscard]] bool is_host_only(Basic type);

/// Packed elements, many of them zeros, ties, extremes, infinities and NaNs.
[[nodiscard]] Bytes awkward_values(Basic type, std::int64_t count, std::mt19937_64& random);

/// These take and give packed elements.
[[nodiscard]] Bytes combined(Op op, Basic type, Bytes targets, const Bytes& origins);
[[nodiscard]] Bytes converted(Basic from, Basic to, const Bytes& values);

/// The same elements with one bit pattern for all NaNs, and a long double's padding cleared.
[[nodiscard]] Bytes canonical(Basic type, Bytes values);

}  // namespace dtpack::test
