#include <array>

#include "inspect/blocks.hpp"
#include "inspect/shapes.hpp"
#include "model/random_types.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

Blocks read_in_batches(const Iov& iov, std::int64_t position, std::size_t batch_size) {
  Blocks all;
  std::vector<Iov::Entry> buffer(batch_size);
  for (Blocks batch; !(batch = blocks_of(iov.read(position, buffer))).empty();) {
    all.insert(all.end(), batch.begin(), batch.end());
  }
  return all;
}

TEST(Iov, AgreesWithTheModel) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const auto [type, model] = random_sample(random, {.max_elements = i % 10 == 0 ? 4000 : 300});
    const std::int64_t count = i % 4;
    SCOPED_TRACE(testing::Message() << count << " of " << type);
    const Iov iov(type, count);
    const Blocks expected = model.iov(count);
    ASSERT_EQ(iov.size(), std::ssize(expected));
    ASSERT_EQ(blocks_of(iov.entries()), expected);

    std::int64_t bytes = 0;
    for (std::int64_t entry = 0; entry < std::ssize(expected); ++entry) {
      ASSERT_EQ(iov.position_of(entry), bytes) << "entry " << entry;
      bytes += expected[entry].length;
    }
    ASSERT_EQ(iov.position_of(iov.size()), bytes);

    const auto from = static_cast<std::int64_t>(random() % (bytes + 1));
    ASSERT_EQ(read_in_batches(iov, from, 1 + i % 7), window_of(expected, from, bytes)) << from;
  }
}

TEST(Iov, ResumesAtTheNextEntry) {
  const Iov iov(vector(3, 1, 2, float64));
  std::array<Iov::Entry, 2> buffer{};
  std::int64_t position = 0;
  EXPECT_EQ(blocks_of(iov.read(position, buffer)), (Blocks{{0, 8}, {16, 8}}));
  EXPECT_TRUE(iov.read(position, {}).empty());
  EXPECT_EQ(position, 16);
  EXPECT_EQ(blocks_of(iov.read(position, buffer)), (Blocks{{32, 8}}));
  EXPECT_TRUE(iov.read(position, buffer).empty());

  EXPECT_EQ(blocks_of(iov.entries(0, 2)), (Blocks{{0, 8}, {16, 8}}));
  EXPECT_EQ(blocks_of(iov.entries(2, 2)), (Blocks{{32, 8}}));
  EXPECT_TRUE(iov.entries(3, 2).empty());
}

TEST(Iov, DoesNotWalkRegularTypes) {
  EXPECT_EQ(blocks_of(Iov(int8, trillion).entries()), (Blocks{{0, trillion}}));

  // Each repetition's last block touches the next one's first.
  const Iov chained(vector(3, 1, 2, int8), trillion);
  EXPECT_EQ(chained.size(), 2 * trillion + 1);
  EXPECT_EQ(blocks_of(chained.entries(2 * trillion - 2)),
            (Blocks{{5 * trillion - 6, 2}, {5 * trillion - 3, 1}, {5 * trillion - 1, 1}}));
}

TEST(Iov, RefusesBadInput) {
  const Iov iov(vector(3, 1, 2, float64));
  expect_error([&] { return iov.entries(4); }, ErrorCode::out_of_range, {"entry 4 among 3"});
  expect_error([&] { return iov.position_of(-1); }, ErrorCode::out_of_range, {"entry -1"});
  expect_error([&] { return iov.entries(0, -1); }, ErrorCode::invalid_argument, {"limit is -1"});
  expect_error([&] { return read_in_batches(iov, 25, 1); }, ErrorCode::out_of_range,
               {"position 25", "24 packed bytes"});
  expect_error([] { return Iov(int8, -1); }, ErrorCode::invalid_argument, {"count is -1"});
  expect_error([] { return Iov(resized(int8, 0, trillion), trillion); }, ErrorCode::overflow,
               {"iov"});
  expect_error([] { return Iov(double_int, trillion).entries(); }, ErrorCode::limit,
               {"1000000000000 entries"});
}

TEST(FromIov, GivesTheSameBlocksBack) {
  std::mt19937_64 random(2);
  for (int i = 0; i < 300; ++i) {
    const auto [type, model] = random_sample(random, {.max_elements = 300, .only = Basic::int16});
    const std::vector<Iov::Entry> entries = Iov(type).entries();
    ASSERT_EQ(blocks_of(Iov(from_iov(entries)).entries()), model.iov()) << type;
    const Type typed = from_iov(entries, Basic::int16);
    ASSERT_EQ(blocks_of(Iov(typed).entries()), model.iov()) << type;
    ASSERT_TRUE(match(typed, type).equal()) << type;
  }
}

TEST(FromIov, RefusesBlocksThatElementsDoNotFill) {
  const auto with = [](std::int64_t length, Basic element) {
    return [=] { return from_iov(std::vector<Iov::Entry>{{0, 0}, {8, length}}, element); };
  };
  expect_error(with(-1, Basic::byte), ErrorCode::invalid_argument, {"entry 1 has length -1"});
  expect_error(with(6, Basic::int32), ErrorCode::invalid_argument, {"length 6", "multiple of 4"});
  expect_error(with(12, Basic::double_int), ErrorCode::invalid_argument, {"double_int", "padding"});
}

}  // namespace
}  // namespace dtpack::test
