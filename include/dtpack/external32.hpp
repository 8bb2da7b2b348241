// MPI's portable representation: big-endian, with the same sizes on every machine. The calls work
// like `pack` and `unpack`, but their window counts external bytes and may not split an element,
// and the packed buffer may not share bytes with the layout.
//
// On a GPU they take the types that only need their bytes reversed, which is all but `long`,
// `unsigned_long`, `wchar` and x86's `long_double`.
#pragma once

#include <cstdint>

#include "dtpack/move.hpp"

namespace dtpack {

/// The bytes that `count` repetitions of `type` take in external32.
[[nodiscard]] std::int64_t external32_size(const Type& type, std::int64_t count = 1);

/// @returns the number of bytes written.
/// @throws Error `invalid_argument`, with nothing written, if a value does not fit.
std::int64_t pack_external32(const View& source, const View& packed,
                             const MoveOptions& options = {});

/// @returns the number of bytes read.
/// @throws Error `invalid_argument`, with nothing written, if a value does not fit.
std::int64_t unpack_external32(const View& packed, const View& destination,
                               const MoveOptions& options = {});

}  // namespace dtpack
