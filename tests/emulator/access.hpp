// The checks behind ld and st. Their declarations are in seam.hpp.
#pragma once

namespace dtpack::emulator {

/// Drops the cache of ranges that the last kernel was allowed to touch. They may be freed or
/// protected again before the next kernel, which may also run on another device.
void forget_checked_ranges();

}  // namespace dtpack::emulator
