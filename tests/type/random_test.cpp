#include <gtest/gtest.h>

#include <set>

#include "model/random_types.hpp"
#include "type/bounds.hpp"

namespace dtpack::test {
namespace {

TEST(BasicTypes, AgreeWithTheModel) {
  for (int i = 0; i <= static_cast<int>(Basic::two_double); ++i) {
    const auto basic = static_cast<Basic>(i);
    const Sample alone = twin::basic(basic);
    const Sample padded = twin::structure({1, 1}, {0, 32}, {alone, twin::basic(Basic::int8)});
    EXPECT_EQ(bounds_of(alone.type), bounds_of(alone.model)) << name(basic);
    EXPECT_EQ(bounds_of(padded.type), bounds_of(padded.model)) << name(basic);
    EXPECT_EQ(alone.type.elements(), alone.model.elements()) << name(basic);
    EXPECT_EQ(Type::parse(alone.type.to_string()).basic(), basic);
  }
}

TEST(BasicTypes, AreReportedWhereAllDataHasOne) {
  EXPECT_EQ(vector(3, 1, 2, double_int).basic(), Basic::double_int);
  EXPECT_EQ(structure({1, 0}, {0, 8}, {int8, float64}).basic(), Basic::int8);
  EXPECT_EQ(structure({1, 1}, {0, 8}, {c_long, int64}).basic(), Basic::int64);
  EXPECT_EQ(structure({1, 1, 1}, {0, 4, 8}, {int32, float32, int32}).basic(), std::nullopt);
  EXPECT_EQ(contiguous(0, int32).basic(), std::nullopt);
}

TEST(RandomTypes, AgreeWithTheModel) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 4000; ++i) {
    const auto [type, model] = random_sample(random, {.max_elements = 500});
    ASSERT_EQ(bounds_of(type), bounds_of(model)) << type;
    ASSERT_EQ(type.elements(), model.elements()) << type;
  }
}

TEST(RandomTypes, SurvivePrintingAndParsing) {
  std::mt19937_64 random(2);
  for (int i = 0; i < 2000; ++i) {
    const auto [type, model] = random_sample(random, {.max_elements = 500});
    const Type parsed = Type::parse(type.to_string());
    ASSERT_EQ(parsed.to_string(), type.to_string());
    ASSERT_EQ(bounds_of(parsed), bounds_of(model)) << type;
  }
}

TEST(RandomTypes, KeepToTheirOptions) {
  const RandomOptions options{
      .max_elements = 200, .max_span_bytes = 4096, .only = Basic::int16, .disjoint = true};
  std::mt19937_64 random(3);
  for (int i = 0; i < 500; ++i) {
    const auto [type, model] = random_sample(random, options);
    ASSERT_LE(model.elements(), options.max_elements) << type;
    ASSERT_LE(model.true_extent(), options.max_span_bytes) << type;
    ASSERT_FALSE(model.overlaps(20)) << type;
    ASSERT_EQ(type.basic(), type.size() > 0 ? options.only : std::nullopt) << type;
  }
}

TEST(RandomTypes, UseEveryConstructor) {
  std::mt19937_64 random(4);
  std::set<std::string> outermost;
  for (int i = 0; i < 1000; ++i) {
    const std::string text = random_sample(random, {.max_elements = 100}).type.to_string();
    if (text.ends_with(')')) outermost.insert(text.substr(0, text.find('(')));
  }
  EXPECT_EQ(outermost.size(), 12U);
}

}  // namespace
}  // namespace dtpack::test
