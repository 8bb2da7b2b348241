#include "inspect/blocks.hpp"
#include "inspect/shapes.hpp"
#include "model/random_types.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

using Entries = std::vector<Typemap::Entry>;

Entries entries_of(const Type& type) {
  Entries entries;
  for (const Typemap::Entry entry : Typemap(type)) entries.push_back(entry);
  return entries;
}

/// The elements inside the packed bytes [begin, end), and single bytes of those that are split.
Entries naive_slice(const Model& model, std::int64_t begin, std::int64_t end) {
  Entries entries;
  std::int64_t position = 0;
  for (const Model::Entry& entry : model.entries()) {
    const std::int64_t from = std::max<std::int64_t>(begin - position, 0);
    const std::int64_t to = std::min(end - position, entry.size());
    position += entry.size();
    if (to - from == entry.size()) {
      entries.push_back({entry.basic, entry.displacement});
      continue;
    }
    for (std::int64_t i = from; i < to; ++i)
      entries.push_back({Basic::byte, entry.displacement + i});
  }
  return entries;
}

TEST(Slice, AgreesWithTheModel) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 3000; ++i) {
    const auto [type, model] = random_sample(random, {.max_elements = 200});
    const auto begin = static_cast<std::int64_t>(random() % (type.size() + 1));
    const auto length = static_cast<std::int64_t>(random() % (type.size() - begin + 1));
    SCOPED_TRACE(testing::Message() << length << " bytes from " << begin << " of " << type);
    const Type part = slice(type, begin, length);
    ASSERT_EQ(entries_of(part), naive_slice(model, begin, begin + length));
    ASSERT_EQ(blocks_of(Iov(part).entries()), window_of(model.iov(), begin, begin + length));
    ASSERT_EQ(part.lb(), type.lb());
    ASSERT_EQ(part.extent(), type.extent());
  }
}

TEST(Slice, SplitsElementsIntoBytes) {
  const Type type = vector(3, 1, 2, float64);
  EXPECT_EQ(blocks_of(Iov(slice(type, 5, 6)).entries()), (Blocks{{5, 3}, {16, 3}}));
  EXPECT_EQ(Signature(slice(type, 5, 12)).to_string(), "byte x 3, float64, byte");
  EXPECT_EQ(slice(type, 8, 16).basic(), Basic::float64);
  EXPECT_EQ(slice(contiguous(4, double_int), 12, 24).basic(), Basic::double_int);
}

TEST(Slice, OfARegularTypeStaysSmall) {
  const Type type = subarray({20000, 20000, 20000}, {10000, 10000, 10000}, {1, 2, 3}, float32);
  const Type part = slice(type, 12345, 3 * trillion);
  EXPECT_EQ(part.size(), 3 * trillion);
  EXPECT_LT(part.to_string().size(), 600U);
  EXPECT_EQ(Iov(part).size(), 3 * trillion / 40000 + 1);
}

TEST(Slice, KeepsSharedStructsShared) {
  const Type part = slice(doubled(short_int, 40), 2, 6 * trillion);
  EXPECT_TRUE(match(part, 1, in_a_row({int32, int16}), trillion).equal());
}

TEST(Slice, ReachesTheBottomOfTheDeepestType) {
  EXPECT_EQ(Signature(slice(nested(), 0, 7)).to_string(), "int8, int16, int32");
}

TEST(Slice, RefusesAWindowOutsideTheType) {
  const Type type = contiguous(3, int32);
  expect_error([&] { return slice(type, 8, 5); }, ErrorCode::out_of_range,
               {"5 bytes from offset 8", "12 packed bytes"});
  expect_error([&] { return slice(type, -1, 1); }, ErrorCode::out_of_range, {"offset -1"});
  expect_error([&] { return slice(type, 4, -1); }, ErrorCode::out_of_range, {"-1 bytes"});
  expect_error([&] { return slice(type, 1, INT64_MAX); }, ErrorCode::out_of_range, {"offset 1"});
}

}  // namespace
}  // namespace dtpack::test
