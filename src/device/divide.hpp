#pragma once

#include <span>

#include "dtpack/memory.hpp"

namespace dtpack::device {

// These queue the division of aligned values, at least one, in place.
void divide(std::span<float> values, int divisor, Stream stream);
void divide(std::span<double> values, int divisor, Stream stream);

}  // namespace dtpack::device
