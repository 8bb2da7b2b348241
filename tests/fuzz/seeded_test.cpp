// The fuzzers' targets on seeded inputs. DTPACK_TEST_SEED and DTPACK_TEST_RANDOM_TYPES choose
// others.
#include <gtest/gtest.h>

#include <fstream>
#include <string>

#include "fuzz/targets.hpp"
#include "support/memories.hpp"
#include "support/setting.hpp"

namespace dtpack::test {
namespace {

TEST(Seeded, TypesMoveAsTheModelSays) {
  const std::uint64_t first = setting("DTPACK_TEST_SEED", 0);
  const std::uint64_t count = setting("DTPACK_TEST_RANDOM_TYPES", 2000);
  const std::vector<Memory> everywhere = memories();
  // Each type has a seed of its own, so that a failure can be repeated alone.
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    std::mt19937_64 random(seed);
    const Choose choose = [&](std::uint64_t bound) { return random() % bound; };
    EXPECT_NO_THROW(check_moves(choose, seed % 64 == 0 ? 4000 : 128, everywhere));
    ASSERT_FALSE(HasFailure()) << "DTPACK_TEST_SEED=" << seed;
  }
}

TEST(Seeded, TextsParseAndAreConsistent) {
  std::ifstream seeds(DTPACK_FUZZ_SEEDS);
  ASSERT_TRUE(seeds.is_open());
  for (std::string line; std::getline(seeds, line);) {
    SCOPED_TRACE(line);
    EXPECT_NO_THROW(static_cast<void>(Type::parse(line)));
    check_text(line);
  }
}

}  // namespace
}  // namespace dtpack::test
