// Reading types and counts from the command line. What is malformed is a usage Failure.
#pragma once

#include <cstdint>
#include <string>

#include "dtpack/type.hpp"

namespace dtpack::cli {

/// The type in `text`, or on standard input if that is "-". Messages start with `name`.
[[nodiscard]] Type read_type(const std::string& name, const std::string& text);

/// CLI11 would read 010 as octal, and not notice an overflow.
[[nodiscard]] std::int64_t read_count(const std::string& name, const std::string& text);

}  // namespace dtpack::cli
