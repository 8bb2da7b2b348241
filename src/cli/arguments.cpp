#include "cli/arguments.hpp"

#include <charconv>
#include <iostream>
#include <iterator>

#include "cli/failure.hpp"
#include "dtpack/error.hpp"

namespace dtpack::cli {

Type read_type(const std::string& name, const std::string& text) {
  try {
    return Type::parse(text == "-" ? std::string(std::istreambuf_iterator<char>(std::cin), {})
                                   : text);
  } catch (const Error& error) {
    throw Failure(ExitCode::usage, name + ": " + error.what());
  }
}

std::int64_t read_count(const std::string& name, const std::string& text) {
  std::int64_t count = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, count);
  if (error == std::errc() && stop == end && count >= 0) return count;
  throw Failure(ExitCode::usage, name + ": '" + text + "' is not an integer from 0 to 2^63 - 1");
}

}  // namespace dtpack::cli
