#include <ranges>

#include "dtpack/inspect.hpp"
#include "inspect/shapes.hpp"
#include "model/random_types.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

using Runs = std::vector<Signature::Run>;

static_assert(std::ranges::forward_range<Signature>);

Runs first_runs(const Signature& signature, std::size_t limit = SIZE_MAX) {
  Runs runs;
  for (auto run = signature.begin(); run != signature.end() && runs.size() < limit;) {
    runs.push_back(*run++);
  }
  return runs;
}

Runs runs_of(const Model& model) {
  Runs runs;
  for (const Model::Entry& entry : model.entries()) {
    if (runs.empty() || runs.back().basic != entry.basic) runs.push_back({entry.basic, 0});
    ++runs.back().count;
  }
  return runs;
}

TEST(Signature, AgreesWithTheModel) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const auto [type, model] = random_sample(random, {.max_elements = 200});
    const Signature signature(type, i % 4);
    ASSERT_EQ(first_runs(signature), runs_of(model.repeated(i % 4))) << type;
    ASSERT_EQ(signature.elements(), model.elements() * (i % 4)) << type;
  }
}

TEST(Signature, MergesRunsAcrossRepetitionsWithoutUnrolling) {
  using enum Basic;
  EXPECT_EQ(first_runs(Signature(doubled(two_int, 40))), (Runs{{int32, std::int64_t{1} << 41}}));
  EXPECT_EQ(first_runs(Signature(in_a_row({int8, float32, int8}), trillion), 4),
            (Runs{{int8, 1}, {float32, 1}, {int8, 2}, {float32, 1}}));
}

TEST(Signature, DumpShowsRepetition) {
  const Type record = structure({1, 2}, {0, 8}, {int32, float64});
  EXPECT_EQ(Signature(vector(3, 2, 4, int32)).to_string(), "int32 x 6");
  EXPECT_EQ(Signature(in_a_row({record, float64})).to_string(), "int32, float64 x 3");
  EXPECT_EQ(Signature(in_a_row({c_long, contiguous(1000, record)}), 2).to_string(),
            "(long, (int32, float64 x 2) x 1000) x 2");
  EXPECT_EQ(Signature(doubled(short_int, 40)).to_string(), "(int16, int32) x 1099511627776");
  EXPECT_EQ(Signature(record, 0).to_string(), "empty");
}

TEST(Signature, DumpIsCutShort) {
  const Signature signature(in_a_row({int8, contiguous(5, short_int), float32}));
  EXPECT_EQ(signature.to_string(4), "int8, (int16, int32) x 5, float32");
  EXPECT_EQ(signature.to_string(2), "int8, (int16, ...) x 5, ...");
  EXPECT_EQ(signature.to_string(0), "...");
}

TEST(Signature, WorksAtTheDepthLimit) {
  const Signature signature(nested(), 2);
  EXPECT_EQ(first_runs(signature, 2), (Runs{{Basic::int8, 1}, {Basic::int16, 1}}));
  EXPECT_THAT(signature.to_string(), testing::HasSubstr("(int8, int16, int32"));
}

// Computed with Python's integers, from the closed form of the polynomial.
TEST(Signature, HashNeverChanges) {
  EXPECT_EQ(Signature(int32).hash(), 0x12AE30237B17DF14U);
  EXPECT_EQ(Signature(double_int, trillion).hash(), 0x8DB4F4FB1BEFEEB8U);
}

TEST(Signature, HashTellsOrderTypeAndLength) {
  EXPECT_NE(Signature(float_int).hash(), Signature(in_a_row({int32, float32})).hash());
  EXPECT_NE(Signature(int32).hash(), Signature(uint32).hash());
  EXPECT_NE(Signature(boolean, 0).hash(), Signature(boolean, 1).hash());
  EXPECT_NE(Signature(int8, 1).hash(), Signature(int8, (std::int64_t{1} << 32) + 1).hash());
}

TEST(Signature, RefusesBadCounts) {
  expect_error([] { return Signature(int8, -1); }, ErrorCode::invalid_argument, {"count is -1"});
  expect_error([] { return Signature(contiguous(trillion, int8), trillion); }, ErrorCode::overflow,
               {"signature", "1000000000000"});
}

}  // namespace
}  // namespace dtpack::test
