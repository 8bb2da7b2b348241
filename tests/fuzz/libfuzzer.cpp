// libFuzzer's entry points, which scripts/fuzz builds. DTPACK_FUZZES_TEXT chooses the target.
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>

#include "fuzz/targets.hpp"

namespace dtpack::test {
namespace {

/// Each choice takes the bytes that it needs. Long lists would need very long inputs, so once
/// those run out, a generator that the input seeds takes over.
void check_moves_of(std::string_view input) {
  std::mt19937_64 random(std::hash<std::string_view>()(input));
  const Choose choose = [&](std::uint64_t bound) {
    if (input.empty()) return random() % bound;
    std::uint64_t value = 0;
    for (std::uint64_t reach = bound - 1; reach > 0 && !input.empty(); reach >>= 8) {
      value = value << 8 | static_cast<unsigned char>(input.front());
      input.remove_prefix(1);
    }
    return value % bound;
  };
  check_moves(choose, 4000, std::array{Memory::host});
}

}  // namespace
}  // namespace dtpack::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace dtpack::test;
  (DTPACK_FUZZES_TEXT ? check_text : check_moves_of)({data, size});
  if (::testing::Test::HasFailure()) std::abort();
  return 0;
}
