#pragma once

#include <iosfwd>
#include <string_view>
#include <vector>

#include "dtpack/inspect.hpp"

namespace dtpack::cli {

/// Draws the bytes that `blocks` touch, of which there is at least one: a legend, then a few rows
/// that start with `indent`.
void print_byte_map(std::ostream& out, std::vector<Iov::Entry> blocks, std::string_view indent);

}  // namespace dtpack::cli
