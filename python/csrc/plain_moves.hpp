// The fast path of the moves: a call whose arguments are all plain arrays, or lists of them, with
// dtypes and sizes that fit. It runs no Python code between reading them and moving their bytes, so
// it need not borrow them. It leaves every other call, valid or not, to `CallArguments`.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "dtpack/move.hpp"

namespace dtpack::python {

namespace nb = nanobind;

// These say whether they have made the move. The options have no wire type or weights, and for a
// packed buffer no window.

[[nodiscard]] bool try_plain_pack(nb::handle x, nb::handle out, const MoveOptions& options);
[[nodiscard]] bool try_plain_unpack(nb::handle buf, nb::handle y, const MoveOptions& options);
/// Without an op it is a copy.
[[nodiscard]] bool try_plain_copy(nb::handle src, nb::handle dst, std::optional<Op> op,
                                  const MoveOptions& options);

/// A new packed buffer for plain arrays of one dtype, and otherwise None.
[[nodiscard]] nb::object allocate_for_plain(nb::handle x);

}  // namespace dtpack::python
