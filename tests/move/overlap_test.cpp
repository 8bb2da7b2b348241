// Overlap between views: what is refused, exactly, and what is made right through scratch.
#include "view/overlap.hpp"

#include <set>

#include "model/random_types.hpp"
#include "move/held.hpp"
#include "move/paths.hpp"

namespace dtpack::test {
namespace {

using detail::Overlap;
using ::testing::ElementsAre;

/// A view of one large array, with the bytes that the model says it names.
struct Placed {
  View view;
  std::multiset<std::int64_t> bytes{};

  [[nodiscard]] bool repeats_a_byte() const {
    return std::ranges::adjacent_find(bytes) != bytes.end();
  }
  [[nodiscard]] bool meets(const Placed& other) const {
    return std::ranges::any_of(bytes, [&](std::int64_t at) { return other.bytes.contains(at); });
  }
};

class ExactOverlap : public ::testing::Test {
 protected:
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution<std::int64_t>(low, high)(random_);
  }

  Placed place(const Sample& sample, std::int64_t lowest) {
    const std::int64_t base = lowest - sample.model.true_lb();
    Placed placed{View(memory_.base(-base), sample.type, 1, {.memory = Memory::host})};
    for (const Block& block : sample.model.iov()) {
      for (std::int64_t i = 0; i < block.length; ++i) placed.bytes.insert(base + block.offset + i);
    }
    return placed;
  }

  /// Up to three loops with strides that are unrelated, and so interleave.
  Sample loops() {
    Sample sample = twin::contiguous(between(1, 2), twin::basic(Basic::int8));
    for (std::int64_t rank = between(1, 3); rank > 0; --rank)
      sample = twin::hvector(between(1, 5), 1, between(-60, 60), sample);
    return sample;
  }
  Sample any_layout() {
    if (between(0, 1) == 0) return loops();
    return random_sample(random_, {.max_elements = 40, .max_span_bytes = 1024, .disjoint = true});
  }

  Buffer memory_{Bytes(1 << 16), Memory::host};
  std::mt19937_64 random_{5};
};

TEST_F(ExactOverlap, OfOneLayoutAndOfTwoIsWhatTheModelSays) {
  std::array<int, 2> outcomes{};
  for (int i = 0; i < 4000; ++i) {
    const Placed a = place(any_layout(), between(0, 64));
    const Placed b = place(any_layout(), between(0, 64));
    SCOPED_TRACE(::testing::Message() << a.view.type() << " and " << b.view.type());
    ASSERT_EQ(detail::self_overlap(a.view) == Overlap::certain, a.repeats_a_byte());
    ASSERT_EQ(detail::overlap(a.view, b.view) == Overlap::certain, a.meets(b));
    ++outcomes[a.meets(b) ? 1 : 0];
  }
  EXPECT_THAT(outcomes, ::testing::Each(::testing::Gt(500)));
}

TEST_F(ExactOverlap, InListsIsWhatTheModelSays) {
  std::array<int, 2> outcomes{};
  for (int i = 0; i < 400; ++i) {
    // Members that would meet an earlier one are left out, except perhaps the last.
    std::vector<Placed> members;
    std::vector<View> views;
    bool meets = false;
    for (std::int64_t left = between(2, 24); left-- > 0;) {
      const Placed next = place(any_layout(), between(0, 300));
      const bool hits = std::ranges::any_of(members, [&](auto& each) { return next.meets(each); });
      if (next.repeats_a_byte() || (hits && left > 0)) continue;
      meets = hits;
      members.push_back(next);
      views.push_back(next.view);
    }
    if (views.empty()) continue;
    const std::span<const View> all(views);
    ASSERT_EQ(detail::overlap_among(all) == Overlap::certain, meets) << i;
    ASSERT_EQ(detail::overlap_between(all.first(all.size() - 1), all.last(1)) == Overlap::certain,
              meets)
        << i;
    ++outcomes[meets ? 1 : 0];
  }
  EXPECT_THAT(outcomes, ::testing::Each(::testing::Gt(50)));
}

TEST_F(ExactOverlap, FieldsOfManyRecordsAndColumnsOfOneMatrix) {
  const auto fields = [&](std::int64_t first, std::int64_t second, std::int64_t lowest) {
    const Sample number = twin::basic(Basic::int16);
    const Sample record = twin::structure({1, 2}, {first, second}, {number, number});
    return place(twin::hvector(2000, 1, 24, record), lowest + first);
  };
  const Placed own = fields(0, 10, 0);
  for (std::int64_t shift = 0; shift < 50; ++shift) {
    const Placed other = fields(2, 7, shift);
    EXPECT_EQ(detail::overlap(own.view, other.view) == Overlap::certain, own.meets(other)) << shift;
  }

  std::vector<View> columns;
  for (int column = 0; column <= 100; ++column)
    columns.push_back(tensor(memory_.data() + column, int8, {600}, {100}));
  EXPECT_EQ(detail::overlap_among(std::span(columns).first(100)), Overlap::none);
  EXPECT_EQ(detail::overlap_among(columns), Overlap::certain);
}

TEST_F(ExactOverlap, ManyIndexedViewsStandForTheirArrayOnce) {
  const std::vector<std::int32_t> first{0};
  const auto selections = [&](int start, int step) {
    std::vector<View> views;
    views.reserve(100);
    for (int i = 0; i < 100; ++i)
      views.push_back(indexed(tensor(memory_.data() + start + i * step, int8, {999}, {2}), first));
    return views;
  };
  EXPECT_EQ(detail::overlap_between(selections(0, 0), selections(1, 0)), Overlap::none);
  EXPECT_EQ(detail::overlap_between(selections(0, 0), selections(2, 0)), Overlap::possible);
  EXPECT_EQ(detail::overlap_between(selections(0, 0), selections(0, 0)), Overlap::possible);
  EXPECT_EQ(detail::overlap_among(selections(0, 0)), Overlap::possible);

  std::vector<View> sources = selections(0, 2);
  std::vector<View> destinations = selections(1, 2);
  EXPECT_EQ(detail::overlap_between(sources, destinations), Overlap::possible);
  sources.push_back(bytes(memory_.data() + 1000, 8));
  destinations.push_back(bytes(memory_.data() + 1007, 8));
  EXPECT_EQ(detail::overlap_between(sources, destinations), Overlap::certain);
}

TEST_P(ElementTest, SlicesOfOneArrayAreCopiedUnlessTheyShareAnElement) {
  constexpr std::int64_t length = 10'000;
  for (int i = 0; i < 40; ++i) {
    // The first is x[2::3] = x[::2], as far as both go.
    const std::int64_t from = i == 0 ? 0 : between(0, 5);
    const std::int64_t to = i == 0 ? 2 : between(6, 11);
    const std::int64_t from_step = i == 0 ? 2 : 2 * between(1, 3);
    const std::int64_t to_step = i == 0 ? 3 : between(2, 6);
    const std::int64_t count = (length - 12) / std::max(from_step, to_step);
    std::vector<std::int32_t> expected = counting(length);
    bool shares = false;
    for (std::int64_t k = 0; k < count; ++k) {
      const std::int64_t distance = to + k * to_step - from;
      shares = shares || (distance % from_step == 0 && distance / from_step < count);
      expected[to + k * to_step] = static_cast<std::int32_t>(from + k * from_step);
    }
    const Array<std::int32_t> x(counting(length), memory());
    const auto assign = [&] {
      copy(tensor(x.data() + from, int32, {count}, {from_step}),
           View(x.data() + to, vector(count, 1, to_step, int32)));
    };
    shares ? expect_error(assign, ErrorCode::overlap, {"share bytes"}) : assign();
    EXPECT_EQ(x.read(), shares ? counting(length) : expected) << i;
  }
}

TEST_P(ElementTest, RowsOfOneArraySwapThroughRunTimeIndices) {
  for (const std::int64_t row : {1, 4096}) {
    const Array<std::int32_t> x(counting(3 * row), memory());
    const View rows = tensor(x.data(), int32, {3, row}, {row, 1});
    const Array<std::int32_t> from({0, 1}, memory());
    const Array<std::int64_t> to({1, 0}, memory());
    std::vector<std::int32_t> expected = counting(3 * row);
    std::swap_ranges(expected.begin(), expected.begin() + row, expected.begin() + row);
    copy(indexed(rows, from.view()), indexed(rows, to.view()));
    EXPECT_EQ(x.read(), expected);

    for (std::int64_t i = 0; i < row; ++i) expected[i] = expected[row + i] += expected[i];
    accumulate(indexed(rows, from.view()), indexed(rows, to.view()), Op::sum);
    EXPECT_EQ(x.read(), expected);
  }
}

TEST_P(ElementTest, AnArrayIsPermutedInPlaceByEveryCall) {
  constexpr std::int32_t length = 9000;
  std::vector<std::int32_t> order = counting(length);
  std::ranges::reverse(order);
  const Array<std::int32_t> indices(order, memory());
  const Array<std::int32_t> x(counting(length), memory());
  const View permuted = indexed(x.view(), indices.view());
  pack(permuted, x.view());
  EXPECT_EQ(x.read(), order);
  unpack(x.view(), Batch({permuted}));
  EXPECT_EQ(x.read(), counting(length));
  copy(permuted, x.view());
  EXPECT_EQ(x.read(), order);
  accumulate(x.view(), permuted, Op::sum);
  EXPECT_EQ(x.read(), std::vector<std::int32_t>(length, length - 1));
}

TEST_P(ElementTest, ScratchLeavesOutTheIndicesThatAreNotInUse) {
  const Array<std::int32_t> x({10, 11, 12, 13}, memory());
  const Array<std::int32_t> from({1, 0, 3}, memory());
  const Array<std::int32_t> to({0, 1, 2}, memory());
  const Array<std::int32_t> count({2}, memory());
  const View source = indexed(x.view(), from.view(), 0, {.count = count.data()});
  copy(source, indexed(x.view(), to.view()));
  EXPECT_THAT(x.read(), ElementsAre(11, 10, 12, 13));
  pack(source, x.view());
  EXPECT_THAT(x.read(), ElementsAre(10, 11, 12, 13));
}

TEST_P(ElementTest, DestinationsThatMeetThroughIndicesAreWrittenInTurn) {
  const Array<std::int32_t> x({0, 0, 0}, memory());
  const Array<std::int32_t> first({0, 1}, memory());
  const Array<std::int32_t> second({2, 1}, memory());
  const Array<std::int32_t> values({1, 2, 4, 8}, memory());
  const std::vector<View> both{indexed(x.view(), first.view()), indexed(x.view(), second.view())};
  unpack(values.view(), both, {.op = Op::sum});
  EXPECT_THAT(x.read(), ElementsAre(1, 10, 4));
  unpack(values.view(), Batch(both));
  EXPECT_THAT(x.read(), ElementsAre(1, 8, 4));
}

TEST_P(ElementTest, ABatchIsTestedAtThePointersOfEachCall) {
  const Array<std::int32_t> x({0, 0, 0, 0, 0, 0}, memory());
  const Array<std::int32_t> values({1, 2, 3, 4}, memory());
  const Type alternate = vector(2, 1, 2, int32);
  const Batch batch({View(x.data(), alternate), View(x.data() + 1, alternate)});
  const auto unpack_at = [&](const View& packed, int first, int second) {
    return unpack(packed, batch, std::vector<void*>{x.data() + first, x.data() + second});
  };
  expect_error([&] { return unpack_at(values.view(), 0, 2); }, ErrorCode::overlap, {"share bytes"});
  expect_error([&] { return unpack_at(x.view(), 1, 2); }, ErrorCode::overlap, {"share bytes"});
  unpack_at(values.view(), 3, 0);
  EXPECT_THAT(x.read(), ElementsAre(3, 0, 4, 1, 0, 2));

  // These views are only layouts, which meet unless they are given other pointers.
  const Batch layouts({View(x.data(), alternate), View(x.data(), alternate)});
  const auto layouts_at = [&](int first, int second) {
    return unpack(values.view(), layouts, std::vector<void*>{x.data() + first, x.data() + second});
  };
  expect_error([&] { return layouts_at(1, 1); }, ErrorCode::overlap, {"share bytes"});
  layouts_at(0, 3);
  layouts_at(2, 1);
  EXPECT_THAT(x.read(), ElementsAre(1, 3, 1, 4, 2, 4));
}

TEST_P(ElementTest, DisjointIsAPromiseThatCheckedModeTests) {
  const Array<std::int32_t> x({1, 2, 3, 4}, memory());
  const Array<std::int32_t> indices({0, 3}, memory());
  copy(indexed(x.view(), View(indices.data(), int32)),
       indexed(x.view(), View(indices.data() + 1, int32)), {.disjoint = true});
  EXPECT_THAT(x.read(), ElementsAre(1, 2, 3, 1));
  expect_error(
      [&] {
        copy(View(x.data(), int32, 2), View(x.data() + 1, int32, 2),
             {.checked = true, .disjoint = true});
      },
      ErrorCode::overlap, {"share bytes"});
}

}  // namespace
}  // namespace dtpack::test
