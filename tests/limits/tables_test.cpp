// What compiling costs, counted in allocated bytes: for types that share their parts, for long
// lists, and at and past the limit on table entries.
#include <array>
#include <utility>

#include "dtpack/dtpack.hpp"
#include "inspect/shapes.hpp"
#include "model/random_types.hpp"
#include "plan/compile.hpp"
#include "support/allocations.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

using detail::max_table_entries;

TEST(Overlap, SortsOnlySoManyBlocks) {
  const Type far_apart =
      hindexed_block(1, {0, std::int64_t{1} << 40, (std::int64_t{1} << 41) + 5}, byte);
  const Type interleaved = hvector(1 << 14, 1, 11, hvector(1 << 14, 1, 1 << 20, far_apart));
  std::array<std::byte, 2> memory{};
  const View layout(&memory[1], interleaved, 1, {.memory = Memory::host});
  expect_error([&] { return unpack(bytes(&memory[0], 1), layout, {.window = {0, 1}}); },
               ErrorCode::limit, {"would sort more than 268435456 blocks", "disjoint"});
}

TEST(Doubled, FortyTimesAnswersEveryQueryInAFewKilobytes) {
  Type type = in_a_row({int8, int16});
  const auto build = [&] {
    for (int level = 0; level < 40; ++level) {
      type = structure({1, 1}, {0, type.extent() + 2}, {type, type});
    }
  };
  EXPECT_LT(bytes_allocated_by(build), 20 << 10);
  constexpr std::int64_t copies = std::int64_t{1} << 40;
  const auto query = [&] {
    EXPECT_EQ(type.size(), 3 * copies);
    EXPECT_EQ(type.extent(), 6 * copies - 2);
    EXPECT_EQ(type.elements(), 2 * copies);
  };
  EXPECT_EQ(bytes_allocated_by(query), 0);
  const auto inspect = [&] {
    EXPECT_EQ(Typemap(type)[2 * copies - 1].displacement, 6 * copies - 5);
    EXPECT_TRUE(match(type, 1, in_a_row({int8, int16}), copies).equal());
    EXPECT_EQ(Iov(type).size(), copies);
    EXPECT_EQ(slice(type, 1, 3 * copies - 2).size(), 3 * copies - 2);
    EXPECT_EQ(external32_size(type), 3 * copies);
    EXPECT_EQ(explain(type).table_bytes, 0);
  };
  EXPECT_LT(bytes_allocated_by(inspect), 128 << 10);
}

/// An irregular list, and the bytes that building and compiling it allocate for each entry.
class LongList : public ::testing::TestWithParam<bool> {
 protected:
  static double bytes_per_entry(std::int32_t entries) {
    std::vector<std::int32_t> lengths(entries);
    std::vector<std::int32_t> starts(entries);
    std::int32_t end = 0;
    for (std::int32_t i = 0; i < entries; ++i) {
      starts[i] = end + 1 + i % 7;
      lengths[i] = GetParam() ? 1 + i % 3 : 2;
      end = starts[i] + lengths[i];
    }
    const std::int64_t bytes = bytes_allocated_by([&] {
      const Type type =
          GetParam() ? indexed(lengths, starts, int16) : indexed_block(2, starts, int16);
      std::int64_t position = type.size() - 1;
      std::array<Iov::Entry, 1> last{};
      Iov(type).read(position, last);
      EXPECT_EQ(last[0], (Iov::Entry{2 * end - 1, 1}));
    });
    return static_cast<double>(bytes) / entries;
  }
};

TEST_P(LongList, OfTenMillionEntriesTakesLinearMemoryAndNoCopies) {
  // Four bytes for each number, in the type and in its plan, and one for a segment's place in
  // order. Segments 12 bytes apart also have a mask, with a bit for each of those.
  const double needed = GetParam() ? 17 + 12 / 8.0 : 8;
  EXPECT_NEAR(bytes_per_entry(100'000), needed, 0.1);
  EXPECT_NEAR(bytes_per_entry(10'000'000), needed, 0.1);
}

INSTANTIATE_TEST_SUITE_P(Ragged, LongList, ::testing::Values(true));
INSTANTIATE_TEST_SUITE_P(EqualBlocks, LongList, ::testing::Values(false));

/// Repeating runs inside runs this often flattens them, to a table of `blocks` segments.
Type flattened_to(std::int64_t blocks) {
  const Type runs = structure({1, 1}, {0, -8}, {vector(blocks - 1, 1, 2, int8), int32});
  return structure({blocks / 32, 1}, {0, -64}, {runs, int16});
}

void expect_refused_early(const Type& type) {
  const auto compile = [&] {
    expect_error([&] { return explain(type); }, ErrorCode::limit, {"268435456 plan table entries"});
  };
  EXPECT_LT(bytes_allocated_by(compile), 128 << 20);
}

TEST(TableLimit, OneTableTooLargeIsRefusedBeforeItIsBuilt) {
  expect_refused_early(flattened_to(max_table_entries + 1));
}

TEST(TableLimit, TablesThatFitOnlyOneByOneAreRefusedBeforeAnyIsBuilt) {
  constexpr std::int64_t third = max_table_entries / 3;
  expect_refused_early(
      in_a_row({flattened_to(third), flattened_to(third + 1), flattened_to(third + 2)}));
}

TEST(TableLimit, GrowthFromLevelToLevelIsRefusedBeforeItIsLarge) {
  for (const std::int64_t copies : {1, 2, 50}) {
    Type older = int8;
    Type newer = vector(2, 1, 2, int16);
    while (newer.extent() < trillion * 1000) {
      older = std::exchange(
          newer, structure({copies, 1}, {0, copies * newer.extent() + 2}, {newer, older}));
    }
    expect_refused_early(newer);
  }
}

TEST(TableLimit, WhatIsCountedFirstCompilesAsAnyOther) {
  const Type large = flattened_to(4'200'000);
  std::mt19937_64 random(1);
  std::vector<Type> members{large};
  std::vector<Block> expected;
  for (int i = 0; i < 100; ++i) {
    const Sample sample = random_sample(random, {.max_elements = 500});
    members.push_back(sample.type);
    for (const Block& block : sample.model.iov()) {
      expected.push_back({block.offset - (i + 1) * billion, block.length});
    }
  }
  std::vector<std::int64_t> places(members.size());
  for (std::int64_t i = 0; i < std::ssize(places); ++i) places[i] = -i * billion;
  const Iov iov(structure(std::vector<std::int64_t>(places.size(), 1), places, members));
  std::vector<Iov::Entry> entries(expected.size() + 1);
  std::int64_t position = large.size();
  std::vector<Block> found;
  for (const auto [offset, length] : iov.read(position, entries)) found.push_back({offset, length});
  EXPECT_EQ(found, expected);
}

TEST(SlowTableLimit, TheLargestTableCompilesAndPacks) {
  // The two lists of runs take the rest.
  constexpr std::int64_t blocks = max_table_entries - 129;
  const Type type = flattened_to(blocks);
  expect_refused_early(flattened_to(blocks + 1));
  Bytes data(2 * blocks + 64);
  data[64 + 2 * (blocks - 2)] = std::byte{1};
  data[64 - 8] = std::byte{2};
  Bytes packed(3);
  pack(View(&data[64], type, 1, {.memory = Memory::host}), packed, {.window = {blocks - 3, 3}});
  EXPECT_EQ(packed, (Bytes{std::byte{0}, std::byte{1}, std::byte{2}}));
}

}  // namespace
}  // namespace dtpack::test
