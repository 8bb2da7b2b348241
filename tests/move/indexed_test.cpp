// Views through indices that are read when the move runs.
#include "move/held.hpp"
#include "move/paths.hpp"

namespace dtpack::test {
namespace {

using ::testing::ElementsAre;
using Numbers = std::vector<std::int32_t>;

/// Selects along each dimension of a permuted, partly reversed tensor, with `in_use` of 5 indices.
template <class Index>
void check_every_dimension(Memory memory, std::int64_t row, Index in_use) {
  const std::vector<std::int64_t> shape{6, 7, row};
  const std::vector<std::int64_t> strides{row, -6 * row, 1};
  const std::int64_t origin = 36 * row;
  const std::vector<Index> chosen{4, 0, 5, 2, 3};
  const Array<Index> indices(chosen, memory);
  const Array<Index> count({in_use}, memory);
  for (std::size_t dimension = 0; dimension < 3; ++dimension) {
    std::vector<std::int64_t> selected = shape;
    selected[dimension] = 5;
    const std::int64_t total = selected[0] * selected[1] * selected[2];
    Numbers expected_packed(total, -1);
    Numbers expected_data = counting(42 * row);
    for (std::int64_t i = 0; i < total; ++i) {
      std::array at{i / selected[2] / selected[1], i / selected[2] % selected[1], i % selected[2]};
      if (at[dimension] >= in_use) continue;
      at[dimension] = chosen[at[dimension]];
      const std::int64_t element = origin + at[0] * strides[0] + at[1] * strides[1] + at[2];
      expected_packed[i] = static_cast<std::int32_t>(element);
      expected_data[element] += static_cast<std::int32_t>(1000 + i);
    }

    const Array<std::int32_t> data(counting(42 * row), memory);
    const View view = indexed(tensor(data.data() + origin, int32, shape, strides), indices.view(),
                              static_cast<std::int64_t>(dimension), {.count = count.data()});
    const Array<std::int32_t> packed(Numbers(total, -1), memory);
    pack(view, packed.view(), {.window = {0, 100}});
    pack(view, bytes(packed.data() + 25, 4 * total - 100), {.window = {.offset = 100}});
    EXPECT_EQ(packed.read(), expected_packed) << dimension;
    const Array<std::int32_t> addends(counting(total, 1000), memory);
    unpack(addends.view(), view, {.op = Op::sum, .checked = true});
    EXPECT_EQ(data.read(), expected_data) << dimension;
  }
}

TEST_P(ElementTest, IndicesSelectAlongAnyDimensionUpToTheirCount) {
  for (const int in_use : {0, 3, 5}) {
    check_every_dimension<std::int32_t>(memory(), 7, in_use);
    check_every_dimension<std::int64_t>(memory(), 256, in_use);
  }
}

TEST_P(ElementTest, IndicesAndTheirCountChangeBetweenMoves) {
  const Array<std::int32_t> data(counting(12, 100), memory());
  const Array<std::int32_t> control({1, 2, 0, 0}, memory());
  const Array<std::int32_t> next({3, 0, 2, 1}, memory());
  const Array<std::int32_t> packed(Numbers(6, -1), memory());
  const View records(data.data(), resized(vector(2, 1, 2, int32), 0, 16), 3);
  const View view =
      indexed(records, View(control.data() + 1, int32, 3), 0, {.count = control.data()});
  pack(view, packed.view());
  EXPECT_THAT(packed.read(), ElementsAre(108, 110, -1, -1, -1, -1));
  copy(next.view(), control.view());
  pack(view, packed.view());
  EXPECT_THAT(packed.read(), ElementsAre(100, 102, 108, 110, 104, 106));
}

TEST_P(ElementTest, CopiesPagesWithinOneArrayAndScatterAdds) {
  const Array<float> pages({0, 1, 10, 11, 20, 21, 30, 31}, memory());
  const View cache = tensor(pages.data(), float32, {4, 2}, {2, 1});
  const Array<std::int64_t> from({3, 0}, memory());
  const Array<std::int32_t> to({1, 2}, memory());
  copy(indexed(cache, from.view()), indexed(cache, to.view()));
  EXPECT_THAT(pages.read(), ElementsAre(0, 1, 30, 31, 0, 1, 30, 31));

  const Array<std::int32_t> repeats({2, 0, 2}, memory());
  const Array<double> updates({1, 2, 3, 4, 5, 6}, memory());
  const View scattered = indexed(cache, repeats.view());
  const View promised = indexed(cache, repeats.view(), 0, {.unique = true});
  expect_error(
      [&] { accumulate(updates.view(), promised, Op::sum, {.convert = true, .checked = true}); },
      ErrorCode::overlap, {"index 2 more than once"});
  accumulate(updates.view(), scattered, Op::sum,
             {.convert = true, .atomic = true, .checked = true});
  EXPECT_THAT(pages.read(), ElementsAre(3, 5, 30, 31, 6, 9, 30, 31));
}

TEST_P(ElementTest, AnIndexOutOfRangeNeverStrays) {
  for (const std::int64_t bad :
       {std::int64_t{-1}, std::int64_t{4}, INT64_MAX, INT64_MIN, (std::int64_t{1} << 32) + 1}) {
    const Array<std::int32_t> data({10, 11, 12, 13}, memory());
    const Array<std::int64_t> indices({3, bad, 0}, memory());
    const Array<std::int32_t> status({0}, memory());
    const Array<std::int32_t> packed({7, 8, 9}, memory());
    const View view = indexed(data.view(), indices.view(), 0, {.status = status.data()});
    const std::string index = "index " + std::to_string(bad);
    const bool checked = memory() != Memory::host;
    expect_error([&] { return pack(view, packed.view(), {.checked = checked}); },
                 ErrorCode::out_of_range, {index.c_str(), "length is 4"});
    expect_error([&] { return unpack(packed.view(), view, {.checked = checked}); },
                 ErrorCode::out_of_range, {index.c_str()});
    EXPECT_THAT(data.read(), ElementsAre(10, 11, 12, 13));
    EXPECT_THAT(packed.read(), ElementsAre(7, 8, 9));
    EXPECT_THAT(status.read(), ElementsAre(0));
    if (memory() == Memory::host) continue;

    unpack(packed.view(), view);
    EXPECT_THAT(data.read(), ElementsAre(9, 11, 12, 7));
    EXPECT_THAT(status.read(), ElementsAre(1));
    accumulate(view, packed.view(), Op::prod);
    EXPECT_THAT(packed.read(), ElementsAre(49, 8, 81));
    pack(view, packed.view());
    EXPECT_THAT(packed.read(), ElementsAre(7, 0, 9));
  }
}

TEST_P(ElementTest, AnIndexOutOfRangeIsFoundAnywhereInALongList) {
  const Array<std::int32_t> data({10, 11, 12, 13}, memory());
  const Array<std::int32_t> packed(Numbers(70), memory());
  const auto refuses = [&]<class Index>(std::size_t slot, Index bad) {
    std::vector<Index> numbers(70, 3);
    numbers[slot] = bad;
    const Array<Index> indices(numbers, memory());
    const View view = indexed(data.view(), indices.view());
    expect_error([&] { return pack(view, packed.view(), {.checked = memory() != Memory::host}); },
                 ErrorCode::out_of_range, {"length is 4"});
  };
  for (std::size_t slot = 0; slot < 70; ++slot) {
    refuses(slot, std::int32_t{slot % 3 == 0 ? -1 : 4});
    refuses(slot, std::int64_t{slot % 3 == 1 ? -1 : 4});
  }
}

TEST_P(ElementTest, ACountOutOfRangeNeverStrays) {
  for (const std::int32_t bad : {-1, 3}) {
    const Array<std::int32_t> data({10, 11}, memory());
    const Array<std::int32_t> indices({1, 0}, memory());
    const Array<std::int32_t> words({bad, 0}, memory());
    const Array<std::int32_t> packed({7, 8}, memory());
    const View view = indexed(data.view(), indices.view(), 0,
                              {.count = words.data(), .status = words.data() + 1});
    expect_error([&] { return pack(view, packed.view(), {.checked = memory() != Memory::host}); },
                 ErrorCode::out_of_range, {"count of indices", "room for 2"});
    if (memory() == Memory::host) continue;
    pack(view, packed.view());
    EXPECT_EQ(packed.read(), bad < 0 ? Numbers({7, 8}) : Numbers({11, 10}));
    EXPECT_THAT(words.read(), ElementsAre(bad, 1));
  }
}

TEST_P(ElementTest, AMoveMayNotWriteItsOwnIndicesNorSelectFromABroadcast) {
  const Array<std::int32_t> data({10, 11}, memory());
  const Array<std::int32_t> indices({1, 0}, memory());
  const Array<std::int32_t> packed({900, 901, 7, 8}, memory());
  const View view = indexed(data.view(), indices.view());
  expect_error([&] { return unpack(packed.view(), {indices.view(), view}); }, ErrorCode::overlap,
               {"holds run-time indices"});
  expect_error([&] { return pack(view, indices.view()); }, ErrorCode::overlap,
               {"holds run-time indices"});
  expect_error([&] { copy(view, indices.view()); }, ErrorCode::overlap, {"holds run-time indices"});
  expect_error(
      [&] {
        return unpack(packed.view(), indexed(tensor(data.data(), int32, {2}, {0}), indices.view()));
      },
      ErrorCode::overlap, {"overlaps itself"});
  EXPECT_THAT(indices.read(), ElementsAre(1, 0));
  EXPECT_THAT(data.read(), ElementsAre(10, 11));
}

TEST_P(ElementTest, BadIndexArraysAreRefused) {
  const Array<std::int32_t> data(counting(8), memory());
  const View view = data.view();
  expect_error([&] { return indexed(view, View(data.data(), float32, 2)); },
               ErrorCode::invalid_argument, {"float32, not integers"});
  expect_error([&] { return indexed(view, tensor(data.data(), int32, {2, 2}, {3, 1})); },
               ErrorCode::invalid_argument, {"not evenly spaced"});
  expect_error([&] { return indexed(view, view, 1); }, ErrorCode::invalid_argument,
               {"dimension 1", "rank 1"});
  expect_error([&] { return indexed(indexed(view, view), view); }, ErrorCode::unsupported,
               {"already"});
  expect_error([&] { return indexed(view, view).type(); }, ErrorCode::unsupported,
               {"no fixed type"});
  expect_error([&] { return pack_external32(indexed(view, view), view); }, ErrorCode::unsupported,
               {"run-time indices"});
  EXPECT_THAT(explain(indexed(view, view)).plan,
              ::testing::HasSubstr("8 run-time indices, stride 4"));
  EXPECT_EQ(indexed(view, View(nullptr, int32, 0)).size(), 0);
  if (memory() == Memory::host) return;
  const Numbers on_host{1};
  const Array<std::int32_t> packed({0}, memory());
  expect_error([&] { return pack(indexed(view, on_host), packed.view()); }, ErrorCode::wrong_memory,
               {"index array is pageable"});
  expect_error([&] { return indexed(view, view, 0, {.count = on_host.data()}); },
               ErrorCode::wrong_memory, {"count is pageable"});
}

}  // namespace
}  // namespace dtpack::test
