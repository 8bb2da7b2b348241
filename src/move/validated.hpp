// Moves for a caller that has checked its views once, and then moves them in many windows.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "arithmetic/operation.hpp"
#include "dtpack/move.hpp"
#include "plan/transfer.hpp"

namespace dtpack::detail {

/// Moves `window` of the views' packed bytes to or from `packed`: with kernels on the current GPU
/// if there is a `stream`, or else on this thread. No view is empty. With an op, they are combined
/// one after another, so they may overlap each other.
void move_validated(Direction direction, std::span<const View> views, ByteRange window,
                    std::byte* packed, const arithmetic::Operation& operation,
                    std::optional<Stream> stream);

/// Divides a dense, aligned array of float32, float64 or their complex types, likewise.
void divide_validated(const View& values, int divisor, std::optional<Stream> stream);

}  // namespace dtpack::detail
