#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace dtpack::test {

/// A number from the environment, by which a seeded test runs other cases or more of them.
inline std::uint64_t setting(const char* variable, std::uint64_t otherwise) {
  const char* text = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? std::stoull(text) : otherwise;
}

}  // namespace dtpack::test
