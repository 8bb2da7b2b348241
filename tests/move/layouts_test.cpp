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

/// Blocks of these lengths with a gap of up to `longest_gap` after each but the last.
Sample spaced(const List& lengths, std::int64_t longest_gap, std::mt19937_64& random) {
  List displacements;
  std::int64_t next = 0;
  for (const std::int64_t length : lengths) {
    displacements.push_back(next);
    next += length + 1 + static_cast<std::int64_t>(random() % longest_gap);
  }
  return twin::indexed(lengths, displacements, block(1));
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

TEST_P(MoveTest, BlocksOnBothSidesOfEachWideMove) {
  for (const std::int64_t limit : {80, 128, 144, 192, 256, 320, 512, 2047}) {
    for (const std::int64_t bytes : {limit, limit + 1}) {
      check_variously(twin::hvector(5, 1, bytes + between(1, 70), block(bytes)));
      const Sample padded = twin::resized(block(bytes), 0, bytes + 3);
      check_variously(twin::indexed_block(1, {4, 0, 7, 2, 3}, padded));
    }
  }
}

TEST_P(MoveTest, PlanesOfShortAndLongLines) {
  for (const std::int64_t bytes : {4, 12, 20, 100}) {
    for (const auto& [lines, count] : {std::pair{7, 9}, {33, 9}, {8, 128}, {8, 129}}) {
      const std::int64_t stride = bytes + (bytes == 4 ? 252 : 20);
      const Sample line = twin::hvector(count, 1, stride, block(bytes));
      check_variously(twin::hvector(lines, 1, count * stride + 8, line), lines == 33 ? 2 : 1);
    }
  }
}

TEST_P(MoveTest, ShortBlocksAtEverySmallStride) {
  for (std::int64_t stride = 2; stride <= 22; ++stride) {
    for (const std::int64_t bytes : {std::int64_t{1}, between(1, stride - 1), stride - 1})
      check_variously(twin::hvector(between(32, 200), 1, stride, block(bytes)));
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

TEST_P(MoveTest, FieldsThatShareVectorsAndLongOnes) {
  for (const std::int64_t longest : {2, 7, 30, 200, 1100}) {
    for (const std::size_t count : {2, 3, 7, 16, 17}) {
      List lengths(count);
      for (std::int64_t& length : lengths) length = between(1, longest);
      const Sample fields = spaced(lengths, between(1, 12), random_);
      const std::int64_t stride = fields.model.extent() + between(1, 9);
      check_variously(
          twin::hvector(longest > 100 ? 9 : 70, 1, count == 3 ? -stride : stride, fields));
    }
  }
  // Out of order in memory, and elements that interleave.
  const Sample shuffled = twin::indexed({3, 3, 3, 3, 5, 3}, {20, 24, 28, 0, 4, 10}, block(1));
  check_variously(twin::hvector(50, 1, 33, shuffled));
  check_variously(twin::hvector(9, 1, 3, twin::indexed({1, 2}, {0, 31}, block(1))));
}

TEST_P(MoveTest, FieldsThatTouchAcrossElements) {
  for (const List& lengths : {List{80, 88}, List{3, 5}, List{4, 4}, List{9, 1, 70, 2}}) {
    const Sample element = spaced(lengths, 8, random_);
    for (const std::int64_t count : {31, 32, 75}) check_variously(element, count);
    const Sample array = twin::contiguous(40, element);
    check_variously(twin::hvector(3, 1, array.model.extent() + 5, array));
  }
}

TEST_P(MoveTest, SmallStepsAndReversal) {
  for (const std::int64_t bytes : {1, 2, 4, 8}) {
    for (const std::int64_t step : {-2, -1, 0, 2, 3, 4, 5}) {
      for (const std::int64_t count : {63, 64, 65})
        check_variously(strided(bytes, {count}, {step}));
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

TEST_P(MoveTest, TransposesAroundEachSizeOfSquare) {
  for (const std::int64_t bytes : {1, 2, 4, 8, 16}) {
    for (const std::int64_t vector_bytes : {16, 32, 64}) {
      const std::int64_t side = vector_bytes / bytes;
      for (const std::int64_t count : {side - 1, side, side + 1}) {
        const std::int64_t other = between(8, 8 + 2 * side);
        if (count > 1) check_variously(strided(bytes, {2, count, other}, {3000, 1, count + 17}));
      }
    }
  }
}

TEST_P(MoveTest, TransposesOfSeveralTiles) {
  check_variously(strided(1, {256, 272}, {1, 256}));
  check_variously(strided(2, {144, 130}, {1, 256}));
  check_variously(strided(8, {70, 80}, {1, 96}));
  // Columns long enough to be streamed from any alignment.
  check_variously(strided(1, {65, 2100}, {1, 65}));
  check_variously(strided(16, {19, 131}, {1, 19}));
}

TEST_P(MoveTest, TransposesAtStridesThatCrowdTheCache) {
  for (const std::int64_t bytes : {1, 2, 4, 8, 16}) {
    const std::int64_t page = 4096 / bytes;
    const std::int64_t line = 64 / bytes;
    check_variously(strided(bytes, {line + 1, 9 * line + 1}, {1, page}));
    check_variously(strided(bytes, {9 * line + 1, line + 17}, {1, -page - 1}));
    // The columns go on in the next matrix: when packed, and then in memory.
    check_variously(strided(bytes, {line + 3, 4, line + 17}, {1, 2 * line, page}));
    check_variously(strided(bytes, {line + 17, 5, line + 3}, {1, line + 17, page}));
  }
}

TEST_P(MoveTest, SkinnyTransposes) {
  for (const std::int64_t bytes : {1, 2, 4, 8}) {
    for (const std::int64_t channels : {2, 3, 4, 5, 8, 9, 15, 16, 17}) {
      if (channels * bytes > 40) continue;
      const std::int64_t pixels = between(64 / bytes - 1, 200 / bytes);
      check_variously(strided(bytes, {2, channels, pixels}, {4000, 1, channels}));
      check_variously(strided(bytes, {2, pixels, channels}, {4000, 1, pixels}));
      check_variously(strided(bytes, {channels, pixels}, {1, channels + 1}));
    }
  }
  check_variously(strided(4, {3, 1200}, {1, 3}));
  check_variously(strided(4, {1200, 3}, {1, 1200}));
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

TEST_P(MoveTest, RaggedListsCloseTogetherAndApart) {
  for (const std::int64_t longest_gap : {1, 20, 45, 60}) {
    List lengths(600);
    for (std::int64_t& length : lengths) length = between(1, 9);
    lengths[300] = 200;
    const Sample list = spaced(lengths, longest_gap, random_);
    check_variously(list);
    check_variously(twin::structure({1, 1}, {1000, 0}, {list, block(3)}));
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
