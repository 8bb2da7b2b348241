#include <limits>

#include "dtpack/constructors.hpp"
#include "support/expect.hpp"
#include "type/node.hpp"

namespace dtpack::test {
namespace {

constexpr std::int64_t largest = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t smallest = std::numeric_limits<std::int64_t>::min();

template <class Call>
void expect_invalid(const Call& call, std::initializer_list<const char*> phrases) {
  expect_error(call, ErrorCode::invalid_argument, phrases);
}

template <class Call>
void expect_overflow(const Call& call, const char* constructor) {
  expect_error(call, ErrorCode::overflow, {constructor, "overflows 64 bits"});
}

TEST(BadInput, NegativeCountsAndLengths) {
  expect_invalid([] { return contiguous(-1, int32); }, {"contiguous", "count is -1"});
  expect_invalid([] { return vector(-2, 1, 1, int32); }, {"vector", "count is -2"});
  expect_invalid([] { return vector(0, -3, 1, int32); }, {"vector", "block length is -3"});
  expect_invalid([] { return hvector(-4, 1, 1, int32); }, {"hvector", "count is -4"});
  expect_invalid([] { return indexed({1, -5}, {0, 1}, int32); }, {"indexed", "lengths[1] is -5"});
  expect_invalid([] { return hindexed({-6}, {0}, int32); }, {"hindexed", "lengths[0] is -6"});
  expect_invalid([] { return indexed_block(-7, {0}, int32); }, {"indexed_block", "is -7"});
  expect_invalid([] { return hindexed_block(-8, {}, int32); }, {"hindexed_block", "is -8"});
  expect_invalid([] { return structure({-9}, {0}, {int32}); }, {"struct", "lengths[0] is -9"});
}

TEST(BadInput, ListsOfDifferentLengths) {
  expect_invalid([] { return indexed({1, 1}, {0}, int32); },
                 {"lengths has 2", "displacements has 1"});
  expect_invalid([] { return hindexed({}, {0}, int32); }, {"lengths has 0", "displacements has 1"});
  expect_invalid([] { return structure({1, 1}, {0, 4}, {int32}); },
                 {"lengths has 2", "types has 1"});
  expect_invalid([] { return subarray({4, 4}, {2}, {0, 0}, int32); }, {"subsizes has 1"});
  expect_invalid([] { return subarray({4}, {2}, {0, 0}, int32); }, {"starts has 2"});
}

TEST(BadInput, Subarray) {
  expect_invalid([] { return subarray({}, {}, {}, int32); }, {"no dimensions"});
  expect_invalid([] { return subarray({-4}, {0}, {0}, int32); }, {"sizes[0] is -4"});
  expect_invalid([] { return subarray({4}, {-1}, {0}, int32); }, {"subsizes[0] is -1"});
  expect_invalid([] { return subarray({4}, {1}, {-1}, int32); }, {"starts[0] is -1"});
  expect_invalid([] { return subarray({4, 5}, {2, 3}, {0, 3}, int32); },
                 {"dimension 1", "start 3", "subsize 3", "size 5"});
  expect_invalid([] { return subarray({4}, {largest}, {largest}, int32); }, {"past size 4"});
}

TEST(BadInput, Darray) {
  using enum Distribution;
  const auto of_ten = [](std::int64_t processes, std::int64_t rank, Distribution distribution,
                         std::int64_t block_size, std::int64_t grid) {
    return [=] {
      return darray(processes, rank, {10}, {distribution}, {block_size}, {grid}, Order::c, int32);
    };
  };
  expect_invalid(of_ten(3, 3, block, default_block, 3), {"rank 3", "3 processes"});
  expect_invalid(of_ten(3, -1, block, default_block, 3), {"rank -1"});
  expect_invalid(of_ten(4, 0, block, default_block, 3), {"holds 3", "not 4"});
  expect_invalid(of_ten(0, 0, block, default_block, 0), {"grid[0] is 0"});
  expect_invalid(of_ten(3, 0, block, 3, 3), {"3 blocks of 3", "10 elements"});
  expect_invalid(of_ten(3, 0, cyclic, 0, 3), {"block sizes[0] is 0"});
  expect_invalid(of_ten(2, 0, none, default_block, 2), {"not distributed", "2 processes"});
  expect_invalid([] { return darray(1, 0, {4, 4}, {block}, {4, 4}, {1, 1}, Order::c, int32); },
                 {"sizes has 2", "distributions has 1"});
}

TEST(Overflow, IsAnErrorInEveryConstructor) {
  const Type wide = resized(int8, 0, std::int64_t{1} << 60);
  expect_overflow([&] { return contiguous(16, wide); }, "contiguous");
  expect_overflow([] { return contiguous(largest / 2, int32); }, "contiguous");
  expect_overflow([] { return vector(2, 1, largest, int16); }, "vector");
  expect_overflow([] { return vector(largest, 1, 0, int16); }, "vector");
  expect_overflow([] { return hvector(2, 1, smallest, int8); }, "hvector");
  expect_overflow([] { return indexed({1}, {largest / 2}, int32); }, "indexed");
  expect_overflow([] { return hindexed({1, 1}, {smallest, 0}, int8); }, "hindexed");
  expect_overflow([] { return indexed_block(1, {smallest}, int16); }, "indexed_block");
  expect_overflow([] { return hindexed_block(1, {largest}, int8); }, "hindexed_block");
  expect_overflow([] { return structure({largest, 1}, {0, 0}, {int8, int8}); }, "struct");
  expect_overflow([] { return subarray({largest, 2}, {1, 1}, {0, 0}, int8); }, "subarray");
  expect_overflow(
      [] { return darray(1, 0, {largest}, {Distribution::cyclic}, {1}, {1}, Order::c, int16); },
      "darray");
  expect_overflow([] { return resized(int8, largest, 1); }, "resized");
}

TEST(Overflow, InsideAnArrayNamesTheArray) {
  const Type flat = resized(int64, 0, 0);
  expect_overflow([&] { return subarray({largest}, {largest}, {0}, flat); }, "subarray");
}

TEST(Overflow, DoesNotArisePastTheTypemap) {
  EXPECT_EQ(contiguous(largest, int8).extent(), largest);
  EXPECT_EQ(vector(1, 2, largest, int32).extent(), 8);
  EXPECT_EQ(vector(largest, 0, largest, int32).extent(), 0);
  EXPECT_EQ(indexed({0, 1}, {largest, 0}, int32).extent(), 4);
  EXPECT_EQ(contiguous(largest, contiguous(largest, contiguous(0, int8))).size(), 0);
}

TEST(Nesting, StopsAtTheLimit) {
  Type type = int32;
  for (int level = 0; level < detail::max_nesting_depth; ++level) type = dup(type);
  EXPECT_EQ(type.size(), 4);
  expect_error([&] { return dup(type); }, ErrorCode::limit, {"dup", "2048 levels"});
  expect_error([&] { return subarray({4}, {2}, {0}, type); }, ErrorCode::limit, {"subarray"});
}

}  // namespace
}  // namespace dtpack::test
