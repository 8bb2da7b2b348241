// Text reaches sizes and offsets that no model could write out. So the plan is held against the
// typemap, which is found from the type's own levels.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "dtpack/dtpack.hpp"
#include "fuzz/targets.hpp"
#include "type/bounds.hpp"

namespace dtpack::test {
namespace {

/// A larger type may rightly take seconds to compile.
constexpr std::int64_t most_compiled_elements = 1 << 16;
constexpr std::int64_t most_listed_elements = 200;

std::optional<Type> parse_or_refuse(std::string_view text) {
  try {
    return Type::parse(text);
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), ::testing::StartsWith("line "));
    return std::nullopt;
  }
}

void check_round_trip(const Type& type) {
  const std::string printed = type.to_string();
  const Type parsed = Type::parse(printed);
  EXPECT_EQ(parsed.to_string(), printed);
  EXPECT_EQ(bounds_of(parsed), bounds_of(type));
  EXPECT_TRUE(match(parsed, type).equal());
  EXPECT_EQ(Signature(parsed).hash(), Signature(type).hash());
}

void check_plan(const Type& type) {
  EXPECT_NE(explain(type).plan, "");
  const Iov iov(type);
  EXPECT_EQ(iov.position_of(iov.size()), type.size());
  if (type.elements() > most_listed_elements) return;
  std::vector<Iov::Entry> blocks;
  for (const Typemap typemap(type); const auto [basic, displacement] : typemap) {
    if (blocks.empty() || blocks.back().offset + blocks.back().length != displacement) {
      blocks.push_back({displacement, 0});
    }
    blocks.back().length += Type(basic).size();
  }
  EXPECT_TRUE(iov.entries() == blocks);
}

void check_slice(const Type& type) {
  const std::int64_t last = type.elements() - 1;
  const Typemap::Entry entry = Typemap(type)[last];
  const std::int64_t bytes = Type(entry.basic).size();
  EXPECT_EQ(elements_in(type, type.size() - bytes), last);
  const std::int64_t offset = std::min(type.size() / 3, type.size() - bytes);
  const Type tail = slice(type, offset, type.size() - offset);
  EXPECT_EQ(tail.size(), type.size() - offset);
  EXPECT_TRUE(Typemap(tail)[tail.elements() - 1] == entry);
}

}  // namespace

void check_text(std::string_view text) {
  const std::optional<Type> type = parse_or_refuse(text);
  if (!type) return;
  check_round_trip(*type);
  EXPECT_THAT(Typemap(*type).to_string(8), ::testing::StartsWith("size "));
  EXPECT_LE(external32_size(*type), type->size());
  if (type->size() == 0) return;
  check_slice(*type);
  if (type->elements() <= most_compiled_elements) check_plan(*type);
}

}  // namespace dtpack::test
