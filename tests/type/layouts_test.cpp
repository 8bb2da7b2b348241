// Layouts that datatype engines have got wrong, with the answers that the MPI standard gives.
#include <gtest/gtest.h>

#include <ostream>
#include <string>
#include <vector>

#include "inspect/blocks.hpp"
#include "model/model.hpp"
#include "type/bounds.hpp"

namespace dtpack::test {
namespace {

struct KnownLayout {
  std::string name;
  std::string text;
  Sample sample;  ///< Built by the constructors; its model is empty if `is_huge`.
  Bounds bounds;
  std::int64_t count;
  std::vector<Block> iov;  ///< Of `count` repetitions.

  [[nodiscard]] bool is_huge() const { return bounds[0] > std::int64_t{1} << 30; }
};

std::ostream& operator<<(std::ostream& out, const KnownLayout& layout) {
  return out << layout.text;
}

using Layouts = std::vector<KnownLayout>;

Sample basic(const Type& type) { return twin::basic(type.basic().value()); }

// clang-format off
Layouts negative_strides_and_extents() {
  return {
    {"NegativeStride", "vector(3,2,-4,int32)",
     twin::vector(3, 2, -4, basic(int32)),
     {24, -32, 40, -32, 40}, 1, {{0, 8}, {-16, 8}, {-32, 8}}},
    {"DenseButReversed", "vector(4,1,-1,int16)",
     twin::vector(4, 1, -1, basic(int16)),
     {8, -6, 8, -6, 8}, 1, {{0, 2}, {-2, 2}, {-4, 2}, {-6, 2}}},
    {"StrideOfMinusOneByte", "vector(3,1,-1,int8)",
     twin::vector(3, 1, -1, basic(int8)),
     {3, -2, 3, -2, 3}, 1, {{0, 1}, {-1, 1}, {-2, 1}}},
    {"ContiguousOfNegativeExtent", "contiguous(3, resized(int32, lb=4, extent=-12))",
     twin::contiguous(3, twin::resized(basic(int32), 4, -12)),
     {12, -20, 12, -24, 28}, 1, {{0, 4}, {-12, 4}, {-24, 4}}},
    {"NegativeExtent", "resized(int32, lb=0, extent=-8)",
     twin::resized(basic(int32), 0, -8),
     {4, 0, -8, 0, 4}, 3, {{0, 4}, {-8, 4}, {-16, 4}}},
    {"VectorOfNegativeExtent", "vector(2,2,3, resized(int16, lb=0, extent=-4))",
     twin::vector(2, 2, 3, twin::resized(basic(int16), 0, -4)),
     {8, -16, 12, -16, 18}, 1, {{0, 2}, {-4, 2}, {-12, 2}, {-16, 2}}},
  };
}

Layouts empty_parts() {
  const Sample nothing = twin::contiguous(0, basic(int32));
  return {
    {"EmptyBlocksMoveNoBounds", "hindexed([0,2,0,1,0], [-64,8,100,24,400], int32)",
     twin::hindexed({0, 2, 0, 1, 0}, {-64, 8, 100, 24, 400}, basic(int32)),
     {12, 8, 20, 8, 20}, 1, {{8, 8}, {24, 4}}},
    {"EmptyBlockAddsNoAlignment", "struct([1,0], [0,8], [int8,float64])",
     twin::structure({1, 0}, {0, 8}, {basic(int8), basic(float64)}),
     {1, 0, 1, 0, 1}, 2, {{0, 2}}},
    {"EmptyMember", "struct([1,1], [0,64], [int32, contiguous(0,int32)])",
     twin::structure({1, 1}, {0, 64}, {basic(int32), nothing}),
     {4, 0, 4, 0, 4}, 2, {{0, 8}}},
    {"CountOfZero", "contiguous(0,float64)", twin::contiguous(0, basic(float64)), {}, 5, {}},
    {"OneEmptyBlock", "indexed([0],[7],int32)", twin::indexed({0}, {7}, basic(int32)), {}, 5, {}},
    {"NoBlocks", "hindexed([],[],int32)", twin::hindexed({}, {}, basic(int32)), {}, 5, {}},
    {"VectorOfEmptyBlocks", "vector(3,0,5,int32)", twin::vector(3, 0, 5, basic(int32)), {}, 1, {}},
    {"MarkersWithoutData", "contiguous(3, resized(contiguous(0,int32), lb=-4, extent=10))",
     twin::contiguous(3, twin::resized(nothing, -4, 10)),
     {0, -4, 30, 0, 0}, 1, {}},
  };
}

Layouts markers_and_padding() {
  return {
    {"ExplicitBoundsAreNotPadded", "contiguous(3, resized(int32, lb=0, extent=5))",
     twin::contiguous(3, twin::resized(basic(int32), 0, 5)),
     {12, 0, 15, 0, 14}, 1, {{0, 4}, {5, 4}, {10, 4}}},
    {"MarkersAloneSetBounds", "struct([1,1], [0,8], [float64, resized(int8, lb=0, extent=3)])",
     twin::structure({1, 1}, {0, 8}, {basic(float64), twin::resized(basic(int8), 0, 3)}),
     {9, 8, 3, 0, 9}, 1, {{0, 9}}},
    {"SubarrayHasMarkers", "struct([1,1], [0,16], [int32, subarray([4],[2],[1],C,int32)])",
     twin::structure({1, 1}, {0, 16},
               {basic(int32), twin::subarray({4}, {2}, {1}, Order::c, basic(int32))}),
     {12, 16, 16, 0, 28}, 1, {{0, 4}, {20, 8}}},
    {"ComplexAlignsAsItsParts", "struct([1,1], [0,8], [dup(complex64), int8])",
     twin::structure({1, 1}, {0, 8}, {twin::dup(basic(complex64)), basic(int8)}),
     {9, 0, 12, 0, 9}, 2, {{0, 9}, {12, 9}}},
    {"ExtentIsRoundedNotUb", "struct([1,1], [1,8], [int8,float64])",
     twin::structure({1, 1}, {1, 8}, {basic(int8), basic(float64)}),
     {9, 1, 16, 1, 15}, 2, {{1, 1}, {8, 8}, {17, 1}, {24, 8}}},
    {"HvectorIsPadded", "hvector(2,1,9,float64)",
     twin::hvector(2, 1, 9, basic(float64)),
     {16, 0, 24, 0, 17}, 2, {{0, 8}, {9, 8}, {24, 8}, {33, 8}}},
    {"PaddingIgnoresMemberOrder", "struct([1,1,1],[4,8,0],[int32,float64,int32])",
     twin::structure({1, 1, 1}, {4, 8, 0}, {basic(int32), basic(float64), basic(int32)}),
     {16, 0, 16, 0, 16}, 1, {{4, 12}, {0, 4}}},
    {"InnerPaddingStaysInside", "struct([1,1],[0,0],[int8, struct([1,1],[3,4],[int8,int32])])",
     twin::structure({1, 1}, {0, 0},
               {basic(int8), twin::structure({1, 1}, {3, 4}, {basic(int8), basic(int32)})}),
     {6, 0, 8, 0, 8}, 1, {{0, 1}, {3, 5}}},
  };
}

Layouts overlaps_and_pairs() {
  return {
    {"RepeatedBytes", "struct([1,1], [4,8], [vector(3,1,0,int32), contiguous(2,int32)])",
     twin::structure({1, 1}, {4, 8},
               {twin::vector(3, 1, 0, basic(int32)), twin::contiguous(2, basic(int32))}),
     {20, 4, 12, 4, 12}, 1, {{4, 4}, {4, 4}, {4, 12}}},
    {"OverlappingBlocks", "vector(3,2,1,int16)",
     twin::vector(3, 2, 1, basic(int16)),
     {12, 0, 8, 0, 8}, 1, {{0, 4}, {2, 4}, {4, 4}}},
    {"PairWithAHole", "short_int", basic(short_int),
     {6, 0, 8, 0, 8}, 2, {{0, 2}, {4, 6}, {12, 4}}},
    {"PaddedPair", "double_int", basic(double_int),
     {12, 0, 16, 0, 12}, 2, {{0, 12}, {16, 12}}},
    {"WidePair", "contiguous(2, long_double_int)",
     twin::contiguous(2, basic(long_double_int)),
     {40, 0, 64, 0, 52}, 1, {{0, 20}, {32, 20}}},
  };
}

Layouts arrays() {
  using enum Distribution;
  return {
    {"SubarrayInCOrder", "subarray([4,5],[2,2],[1,3],C,int16)",
     twin::subarray({4, 5}, {2, 2}, {1, 3}, Order::c, basic(int16)),
     {8, 0, 40, 16, 14}, 1, {{16, 4}, {26, 4}}},
    {"SubarrayInFortranOrder", "subarray([4,5],[2,2],[1,3],Fortran,int16)",
     twin::subarray({4, 5}, {2, 2}, {1, 3}, Order::fortran, basic(int16)),
     {8, 0, 40, 26, 12}, 1, {{26, 4}, {34, 4}}},
    {"SubarrayOfResized", "subarray([4],[2],[1],C, resized(int32, lb=-4, extent=12))",
     twin::subarray({4}, {2}, {1}, Order::c, twin::resized(basic(int32), -4, 12)),
     {8, 0, 48, 12, 16}, 1, {{12, 4}, {24, 4}}},
    {"DarraySpansTheWholeArray", "darray(3,2,[10],[block],[default],[3],C,int32)",
     twin::darray(3, 2, {10}, {block}, {default_block}, {3}, Order::c, basic(int32)),
     {8, 0, 40, 32, 8}, 2, {{32, 8}, {72, 8}}},
    {"DarrayWithAShortLastBlock", "darray(2,1,[11],[cyclic],[3],[2],C,int32)",
     twin::darray(2, 1, {11}, {cyclic}, {3}, {2}, Order::c, basic(int32)),
     {20, 0, 44, 12, 32}, 1, {{12, 12}, {36, 8}}},
    {"DarrayRankOwnsNothing", "darray(4,3,[5],[block],[default],[4],C,int32)",
     twin::darray(4, 3, {5}, {block}, {default_block}, {4}, Order::c, basic(int32)),
     {0, 0, 20, 0, 0}, 1, {}},
  };
}

Layouts beyond_32_bits() {
  constexpr std::int64_t g = std::int64_t{1} << 30;
  return {
    {"HugeVector", "vector(3, 1073741824, 1073741824, int16)",
     {vector(3, g, g, int16), {}},
     {6 * g, 0, 6 * g, 0, 6 * g}, 1, {{0, 6 * g}}},
    {"FarDisplacement", "indexed([1,1], [0,1073741824], float64)",
     twin::indexed({1, 1}, {0, g}, basic(float64)),
     {16, 0, 8 * g + 8, 0, 8 * g + 8}, 1, {{0, 8}, {8 * g, 8}}},
    {"HugeMember",
     "struct([1,1], [0,4294967304], [contiguous(4,contiguous(1073741824,int8)), int32])",
     {dtpack::structure({1, 1}, {0, 4 * g + 8}, {contiguous(4, contiguous(g, int8)), int32}), {}},
     {4 * g + 4, 0, 4 * g + 12, 0, 4 * g + 12}, 1, {{0, 4 * g}, {4 * g + 8, 4}}},
  };
}
// clang-format on

Layouts known_layouts() {
  Layouts all;
  for (const Layouts& group : {negative_strides_and_extents(), empty_parts(), markers_and_padding(),
                               overlaps_and_pairs(), arrays(), beyond_32_bits()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

class Known : public testing::TestWithParam<KnownLayout> {};

TEST_P(Known, HasItsBounds) {
  EXPECT_EQ(bounds_of(GetParam().sample.type), GetParam().bounds);
  EXPECT_EQ(bounds_of(Type::parse(GetParam().text)), GetParam().bounds);
}

TEST_P(Known, HasItsIov) {
  const Iov iov(Type::parse(GetParam().text), GetParam().count);
  EXPECT_EQ(iov.size(), std::ssize(GetParam().iov));
  EXPECT_EQ(blocks_of(iov.entries()), GetParam().iov);
}

TEST_P(Known, ParsesToWhatTheConstructorsBuild) {
  EXPECT_EQ(Type::parse(GetParam().text).to_string(), GetParam().sample.type.to_string());
}

INSTANTIATE_TEST_SUITE_P(Layouts, Known, testing::ValuesIn(known_layouts()),
                         [](const auto& test) { return test.param.name; });

TEST(Model, AgreesWithTheKnownLayouts) {
  for (const KnownLayout& layout : known_layouts()) {
    if (layout.is_huge()) continue;
    EXPECT_EQ(bounds_of(layout.sample.model), layout.bounds) << layout;
    EXPECT_EQ(layout.sample.model.iov(layout.count), layout.iov) << layout;
  }
}

}  // namespace
}  // namespace dtpack::test
