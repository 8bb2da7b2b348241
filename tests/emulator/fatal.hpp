#pragma once

#include <cstdlib>
#include <iostream>
#include <source_location>

namespace dtpack::emulator {

inline std::ostream& operator<<(std::ostream& out, const std::source_location& where) {
  return out << where.file_name() << ':' << where.line();
}

/// Ends the process on a fault that a GPU would punish late, rarely or never.
template <class... Parts>
[[noreturn]] void fatal(const Parts&... parts) {
  ((std::cerr << "GPU emulator: ") << ... << parts) << std::endl;
  std::abort();
}

}  // namespace dtpack::emulator
