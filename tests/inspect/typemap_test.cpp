#include <ranges>

#include "dtpack/inspect.hpp"
#include "inspect/shapes.hpp"
#include "model/random_types.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

static_assert(std::ranges::forward_range<Typemap> && std::ranges::sized_range<Typemap>);

TEST(Typemap, AgreesWithTheModel) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    const auto [type, model] = random_sample(random, {.max_elements = 200});
    std::vector<Model::Entry> entries;
    for (const auto [basic, displacement] : Typemap(type, i % 3)) {
      entries.push_back({basic, displacement});
    }
    ASSERT_EQ(entries, model.repeated(i % 3).entries()) << type;
  }
}

TEST(Typemap, IsLazy) {
  const Typemap typemap(vector(trillion, 1, -2, short_int));
  EXPECT_EQ(typemap.size(), 2 * trillion);
  EXPECT_EQ(typemap[2 * trillion - 1], (Typemap::Entry{Basic::int32, -16 * (trillion - 1) + 4}));
  EXPECT_EQ(Typemap(nested())[0], (Typemap::Entry{Basic::int8, 0}));
}

TEST(Typemap, HandlesDisplacementsThatCancel) {
  constexpr std::int64_t far = std::int64_t{3} << 61;
  const Type type = hindexed({1}, {far}, hindexed({1}, {far}, hindexed({1}, {-far}, short_int)));
  EXPECT_EQ(Typemap(type)[1].displacement, far + 4);
  EXPECT_EQ(slice(type, 3, 2).true_lb(), far + 5);
}

TEST(Typemap, DumpsAllOfAShortType) {
  EXPECT_EQ(Typemap(short_int, 2).to_string(4),
            "size 12, lb 0, extent 16, true lb 0, true extent 16, elements 4\n"
            "  [0] int16 at 0\n"
            "  [1] int32 at 4\n"
            "  [2] int16 at 8\n"
            "  [3] int32 at 12");
}

TEST(Typemap, DumpElidesTheMiddleOfLongRuns) {
  EXPECT_EQ(Typemap(in_a_row({vector(1000, 1, 2, int8), character})).to_string(8),
            "size 1001, lb 0, extent 2000, true lb 0, true extent 2000, elements 1001\n"
            "  [0] int8 at 0\n"
            "  [1] int8 at 2\n"
            "  [2] int8 at 4\n"
            "  ... 996 more int8\n"
            "  [999] int8 at 1998\n"
            "  [1000] char at 1999");
}

TEST(Typemap, DumpStopsAmongManyRuns) {
  EXPECT_THAT(Typemap(float_int, trillion).to_string(2),
              testing::EndsWith("  [1] int32 at 4\n  ... 1999999999998 more"));
  EXPECT_THAT(Typemap(int8, 5).to_string(0), testing::EndsWith("elements 5\n  ... 5 more"));
}

TEST(Typemap, RefusesBadInput) {
  expect_error([] { return Typemap(int8, 3)[3]; }, ErrorCode::out_of_range, {"entry 3 among 3"});
  expect_error([] { return Typemap(int8)[-1]; }, ErrorCode::out_of_range, {"entry -1"});
  expect_error([] { return Typemap(int8, -2); }, ErrorCode::invalid_argument, {"count is -2"});
}

TEST(ElementsIn, CountsAPairAsTwo) { EXPECT_EQ(elements_in(double_int, 3 * 12), 6); }

TEST(ElementsIn, CountsAShortMessage) { EXPECT_EQ(elements_in(vector(3, 2, 4, int32), 12), 3); }

TEST(ElementsIn, AgreesWithTheModelAtEveryByte) {
  std::mt19937_64 random(2);
  for (int i = 0; i < 300; ++i) {
    const auto [type, model] = random_sample(random, {.max_elements = 30});
    std::int64_t bytes = 0;
    std::int64_t whole = 0;
    for (const Model twice = model.repeated(2); const Model::Entry& entry : twice.entries()) {
      for (const std::int64_t end = bytes + entry.size(); bytes < end; ++bytes) {
        ASSERT_EQ(elements_in(type, bytes), whole) << type << " at " << bytes;
      }
      ++whole;
    }
  }
}

TEST(ElementsIn, HandlesTheExtremes) {
  EXPECT_EQ(elements_in(contiguous(0, int8), 7), 0);
  EXPECT_EQ(elements_in(doubled(short_int, 40), 6 * trillion + 2), 2 * trillion + 1);
  expect_error([] { return elements_in(int8, -1); }, ErrorCode::invalid_argument, {"bytes is -1"});
}

}  // namespace
}  // namespace dtpack::test
