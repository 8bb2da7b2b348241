#include "dtpack/inspect.hpp"
#include "inspect/shapes.hpp"
#include "model/random_types.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

using Basics = std::vector<Basic>;

std::optional<Basic> as_matched(std::optional<Basic> basic) {
  if (basic == Basic::c_long) return Basic::int64;
  return basic == Basic::c_ulong ? Basic::uint64 : basic;
}

Basics basics_of(const Model& model, std::int64_t count) {
  Basics basics;
  for (const Model all = model.repeated(count); const Model::Entry& entry : all.entries()) {
    basics.push_back(entry.basic);
  }
  return basics;
}

/// The same basic types, bracketed at random.
Type regrouped(std::span<const Basic> basics, std::mt19937_64& random) {
  if (basics.size() <= 1) return basics.empty() ? contiguous(0, byte) : basics[0];
  const std::size_t split = 1 + random() % (basics.size() - 1);
  const Type head = regrouped(basics.first(split), random);
  return in_a_row({head, regrouped(basics.subspan(split), random)});
}

void expect_naive_result(const Match& actual, const Basics& sent, const Basics& received) {
  const auto at = [](const Basics& basics, std::int64_t i) {
    return i < std::ssize(basics) ? as_matched(basics[i]) : std::nullopt;
  };
  std::int64_t common = 0;
  while (at(sent, common) && at(sent, common) == at(received, common)) ++common;
  EXPECT_EQ((Match{actual.common_elements, as_matched(actual.sent), as_matched(actual.received)}),
            (Match{common, at(sent, common), at(received, common)}));
}

void expect_equal(const Type& a, const Type& b) {
  EXPECT_EQ(match(a, b), Match{a.elements()});
  EXPECT_EQ(Signature(a).hash(), Signature(b).hash());
}

TEST(Match, ExplainsEachOutcome) {
  const Match equal = match(vector(3, 2, 4, int32), 1, int32, 6);
  EXPECT_TRUE(equal.equal() && equal.fits());
  EXPECT_EQ(equal.to_string(), "the signatures are equal: 6 elements");

  const Match prefix = match(float64, double_int);
  EXPECT_TRUE(!prefix.equal() && prefix.fits());
  EXPECT_THAT(prefix.to_string(), testing::ContainsRegex("prefix.*after 1 element,.*int32"));

  const Match too_long = match(int8, 5, int8, 4);
  EXPECT_FALSE(too_long.fits());
  EXPECT_THAT(too_long.to_string(), testing::ContainsRegex("more is sent.*after 4 elements"));

  const Match differing = match(float_int, two_float);
  EXPECT_FALSE(differing.fits());
  EXPECT_EQ(differing.to_string(), "element 1 is sent as int32 but received as float32");
}

TEST(Match, TakesLongForInt64AndPairsForTheirMembers) {
  expect_equal(c_long, int64);
  expect_equal(in_a_row({c_ulong, long_int}), in_a_row({uint64, int64, int32}));
  expect_equal(contiguous(3, two_int), contiguous(6, int32));
  EXPECT_EQ(match(double_int, 3, double_int, 3), Match{6});
  EXPECT_EQ(match(c_long, uint64), (Match{0, Basic::c_long, Basic::uint64}));
}

TEST(Match, AgreesWithTheModelOnAllBasicTypes) {
  constexpr int last = static_cast<int>(Basic::two_double);
  for (int i = 0; i <= last; ++i) {
    for (int j = 0; j <= last; ++j) {
      const Sample a = twin::basic(static_cast<Basic>(i));
      const Sample b = twin::basic(static_cast<Basic>(j));
      for (const std::int64_t count : {0, 1, 2, 5}) {
        expect_naive_result(match(a.type, count, b.type, 2), basics_of(a.model, count),
                            basics_of(b.model, 2));
      }
    }
  }
}

TEST(Match, AgreesWithTheModelOnRegroupedAndAlteredTypes) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000 && !HasFailure(); ++i) {
    const auto [type, model] = random_sample(random, {.max_elements = 60});
    SCOPED_TRACE(type);
    const Basics original = basics_of(model, 2);
    expect_equal(contiguous(2, type), regrouped(original, random));

    Basics altered = basics_of(model, 3);
    if (!altered.empty()) altered[random() % altered.size()] = Basic::float16;
    altered.resize(random() % (altered.size() + 1));
    const Type other = regrouped(altered, random);
    expect_naive_result(match(type, 2, other, 1), original, altered);
    expect_naive_result(match(other, 1, type, 2), altered, original);
  }
}

TEST(Match, DoesNotUnrollRepetitionsThatAreOutOfStep) {
  const Type in_step = contiguous(trillion, float_int);
  const Type shifted = contiguous(trillion - 1, in_a_row({int32, float32}));
  expect_equal(in_step, in_a_row({float32, shifted, int32}));
  expect_equal(in_step, vector(billion, 500, 501, in_a_row({float_int, float32, int32})));
  EXPECT_EQ(match(in_step, in_a_row({float32, shifted, uint32})),
            (Match{2 * trillion - 1, Basic::int32, Basic::uint32}));
}

TEST(Match, DoesNotUnrollSharedStructs) {
  expect_equal(doubled(short_int, 40), contiguous(std::int64_t{1} << 40, in_a_row({int16, int32})));

  // Each Fibonacci word is the two before it in a row. Swapping them changes just the last two
  // letters, and no stretch of a word is a long repetition.
  Type older = int8;
  Type newer = in_a_row({int8, uint8});
  for (int i = 0; i < 70; ++i) older = std::exchange(newer, in_a_row({newer, older}));
  EXPECT_EQ(match(in_a_row({newer, older}), in_a_row({older, newer})).common_elements,
            newer.elements() + older.elements() - 2);
}

TEST(Match, WorksAtTheDepthLimit) {
  expect_equal(nested(), in_a_row({int8, contiguous(detail::max_nesting_depth / 2, short_int)}));
  EXPECT_EQ(match(nested(), in_a_row({int8, int16, int16})),
            (Match{2, Basic::int32, Basic::int16}));
}

TEST(Match, RefusesBadCounts) {
  expect_error([] { return match(int8, 1, int8, -4); }, ErrorCode::invalid_argument,
               {"received count is -4"});
  expect_error([] { return match(int64, INT64_MAX, int8, 1); }, ErrorCode::overflow, {"match"});
}

}  // namespace
}  // namespace dtpack::test
