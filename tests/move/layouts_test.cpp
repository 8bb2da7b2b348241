// Each kind of layout at the sizes where its kernels change, and random ones, against the model.
#include <algorithm>
#include <numeric>

#include "model/random_types.hpp"
#include "move/paths.hpp"
#include "support/setting.hpp"

namespace dtpack::test {
namespace {

using List = std::vector<std::int64_t>;

Sample block(std::int64_t bytes) {
  // Few entries keep the model quick.
  if (bytes % 8 == 0) return twin::contiguous(bytes / 8, twin::basic(Basic::int64));
  return twin::contiguous(bytes, twin::basic(Basic::byte));
}

Sample strided(std::int64_t element_bytes, const List& shape, const List& strides) {
  Sample sample = block(element_bytes);
  for (std::size_t d = shape.size(); d-- > 0;) {
    sample = twin::hvector(shape[d], 1, strides[d] * element_bytes, sample);
  }
  return sample;
}

TEST_P(MoveTest, RandomTypes) {
  const auto samples = static_cast<std::int64_t>(setting("DTPACK_TEST_RANDOM_TYPES", 150));
  for (std::int64_t i = 0; i < samples; ++i) {
    const Sample sample =
        random_sample(random_, {.max_span_bytes = 1 << 17, .disjoint = i % 2 == 0});
    check_variously(sample, i % 3 == 0 ? between(0, 4) : 1);
  }
}

TEST_P(MoveTest, DenseBlocksAtEveryRelativeAlignment) {
  for (std::int64_t skew = 0; skew < 16; ++skew) {
    const std::int64_t bytes = between(600, 20000);
    check(block(bytes), 1, {0, bytes}, {.at_end = false, .margin = skew},
          {.margin = between(0, 15)});
  }
}

TEST_P(MoveTest, StridedBlocksOfEveryWidth) {
  for (std::int64_t bytes = 1; bytes < 1100; bytes += bytes < 70 ? 1 : bytes / 3) {
    check_variously(twin::hvector(between(2, 23), 1, bytes + 16 * between(1, 2), block(bytes)));
  }
}

TEST_P(MoveTest, FarLinesOneAfterAnother) {
  for (const std::int64_t bytes : {4, 12, 40, 72, 1000, 2104, 5000}) {
    const std::int64_t count = bytes < 1000 ? between(20, 90) : 3;
    const Sample line = twin::hvector(count, 1, bytes + 304, block(bytes));
    check_variously(twin::hvector(4, 1, -count * (bytes + 320), line));
  }
}

TEST_P(MoveTest, FewFieldsOfAnyLengths) {
  for (int i = 0; i < 40; ++i) {
    List lengths(between(2, 9));
    List displacements;
    std::int64_t end = 0;
    for (std::int64_t& length : lengths) {
      length = between(1, i % 2 == 0 ? 9 : 50);
      displacements.push_back(end + between(1, 5));
      end = displacements.back() + length;
    }
    check_variously(twin::indexed(lengths, displacements, block(1)), i % 4 < 2 ? 1 : 150);
  }
}

TEST_P(MoveTest, SmallStepsAndReversal) {
  for (const std::int64_t bytes : {1, 2, 4, 8}) {
    for (const std::int64_t step : {-2, -1, 0, 2, 3, 4, 5}) {
      check_variously(strided(bytes, {64}, {step}));
      check_variously(strided(bytes, {between(2, 2200)}, {step}));
    }
  }
}

TEST_P(MoveTest, Transposes) {
  for (const std::int64_t bytes : {1, 2, 3, 4, 8, 12, 16, 40}) {
    const std::int64_t most = bytes <= 4 ? 150 : 50;
    const std::int64_t rows = between(most / 2, most);
    const std::int64_t columns = between(most / 2, most);
    check_variously(strided(bytes, {columns, rows}, {1, columns}));
    check_variously(strided(bytes, {48, 32}, {1, 256}));
    check_variously(strided(bytes, {33, 35}, {-1, 40}));
    check_variously(strided(bytes, {20, 17}, {2, -64}));
  }
}

TEST_P(MoveTest, TransposesOfSeveralTiles) {
  check_variously(strided(1, {256, 272}, {1, 256}));
  check_variously(strided(2, {144, 130}, {1, 256}));
  check_variously(strided(8, {70, 80}, {1, 96}));
}

TEST_P(MoveTest, SkinnyTransposes) {
  for (const std::int64_t bytes : {1, 4}) {
    for (const std::int64_t channels : {2, 3, 4, 9}) {
      check_variously(strided(bytes, {channels, 1200}, {1, channels}));
      check_variously(strided(bytes, {1200, channels}, {1, 1200}));
    }
  }
}

TEST_P(MoveTest, Permutes) {
  for (int i = 0; i < 16; ++i) {
    const std::int64_t rank = between(3, 6);
    List order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    List shape(rank);
    List strides(rank);
    std::int64_t stride = 1;
    for (const std::int64_t d : order) {
      shape[d] = between(2, rank == 3 ? 24 : 12 - rank);
      strides[d] = stride;
      stride *= shape[d] + between(0, 1);
    }
    check_variously(strided(std::int64_t{1} << between(0, 3), shape, strides));
  }
}

TEST_P(MoveTest, Gathers) {
  List slots(120);
  std::iota(slots.begin(), slots.end(), 0);
  const auto gather = [&](std::size_t count, const Sample& element) {
    std::ranges::shuffle(slots, random_);
    return twin::indexed_block(1, std::span(slots).first(count), element);
  };
  for (const std::int64_t bytes : {1, 2, 3, 4, 8, 12, 16, 24, 33, 64, 100, 520}) {
    check_variously(gather(between(3, 90), block(bytes)));
  }
  check_variously(gather(50, strided(4, {3}, {2})));
  check_variously(gather(5, strided(4, {16, 20}, {1, 16})));
  check_variously(gather(7, gather(11, block(4))), 2);
  check_variously(gather(60, twin::basic(Basic::short_int)));
}

TEST_P(MoveTest, RaggedLists) {
  for (const std::int64_t unit : {1, 4, 16}) {
    for (const std::int64_t longest : {3, 15, 20, 700}) {
      List lengths(longest > 100 ? 12 : 700);
      List displacements;
      std::int64_t end = 0;
      for (std::int64_t& length : lengths) {
        length = between(0, longest);
        displacements.push_back(end + between(0, 5));
        end = displacements.back() + length;
      }
      check_variously(twin::indexed(lengths, displacements, block(unit)), between(1, 2));
    }
  }
}

TEST_P(MoveTest, ListsOfLongSegmentsAloneAndAmongLoops) {
  for (const std::int64_t unit : {1, 8}) {
    const std::int64_t scale = unit == 1 ? 1 : 3;
    const Sample segments =
        twin::indexed({1500 * scale, 3, 1, 1801 * scale},
                      {2000 * scale, 1900 * scale, 1950 * scale, 0}, block(unit));
    const Sample strided = twin::vector(700, 1, 3, block(4));
    check_variously(segments, 2);
    for (const std::int64_t count : {1, 2}) {
      const std::int64_t past = count * segments.model.extent() + 8;
      check_variously(twin::structure({count, 1}, {0, past}, {segments, strided}), count);
    }
  }
}

TEST_P(MoveTest, ArraysOfStructs) {
  const Sample particle = twin::resized(
      twin::structure({1, 1, 1}, {0, 48, 56}, {block(24), block(4), block(1)}), 0, 64);
  for (const std::int64_t count : {1, 7, 8, 1200}) {
    check_variously(particle, count);
    check_variously(twin::basic(Basic::short_int), count);
    check_variously(twin::basic(Basic::double_int), count);
  }
}

TEST_P(MoveTest, StructsOfUnlikeLoops) {
  const Sample fields =
      twin::structure({1, 1, 1, 1, 1}, {0, 40000, 70001, 70016, 90001},
                      {strided(16, {1100}, {2}), strided(4, {30, 40}, {1, 32}), block(1),
                       strided(2, {300}, {3}), twin::hvector(70, 1, 301, block(272))});
  check_variously(fields);
  check_variously(fields, 2);
  const Sample pair =
      twin::structure({1, 1}, {0, 4000}, {strided(4, {200}, {2}), strided(8, {150}, {2})});
  check_variously(twin::structure({2, 1}, {0, 20000}, {pair, block(3)}));
  check_variously(twin::structure({20, 1}, {8, 0}, {pair, block(3)}));
  check_variously(twin::darray(4, 0, {203, 203}, {Distribution::cyclic, Distribution::cyclic},
                               {2, 2}, {2, 2}, Order::c, block(2)));
}

TEST_P(MoveTest, EveryWindowOfASmallType) {
  const Sample sample = twin::vector(3, 1, 2, twin::basic(Basic::float64));
  for (std::int64_t begin = 0; begin <= 24; ++begin) {
    for (std::int64_t end = begin; end <= 24; ++end) check(sample, 1, {begin, end - begin}, {}, {});
  }
}

}  // namespace
}  // namespace dtpack::test
