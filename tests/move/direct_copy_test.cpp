// Copies between two tensors whose loops can be split into the same ones, and that just cannot.
#include <algorithm>
#include <numeric>

#include "model/arithmetic.hpp"
#include "move/held.hpp"
#include "move/paths.hpp"

namespace dtpack::test {
namespace {

/// A tensor whose dimensions lie in memory in a random order, some padded and some reversed.
Sample random_tensor(Basic type, const std::vector<std::int64_t>& shape, std::mt19937_64& random) {
  std::vector<std::size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (random() % 2 == 0) std::ranges::shuffle(order, random);
  std::vector<std::int64_t> strides(shape.size());
  std::int64_t span = Type(type).size();
  for (const std::size_t d : order) {
    strides[d] = random() % 6 == 0 ? -span : span;
    span *= shape[d] + static_cast<std::int64_t>(random() % 2);
  }
  Sample tensor = twin::basic(type);
  for (std::size_t d = shape.size(); d-- > 0;)
    tensor = twin::hvector(shape[d], 1, strides[d], tensor);
  return tensor;
}

TEST_P(ElementTest, MovesBetweenPermutedAndReshapedTensors) {
  const std::vector<std::vector<std::int64_t>> shapes{
      {3, 36, 40}, {108, 40}, {3, 4, 9, 2, 20}, {54, 80}, {40, 108}, {1440, 3}, {2, 2160}};
  constexpr std::int64_t count = 3 * 36 * 40;
  for (int trial = 0; trial < 60; ++trial) {
    const Basic type = std::array{Basic::uint8, Basic::int16, Basic::int32, Basic::int64,
                                  Basic::int128}[trial % 5];
    const Op op = trial % 3 == 0 ? Op::sum : Op::replace;
    const auto& shape = shapes[random_() % shapes.size()];
    const auto& other_shape = trial % 2 == 0 ? shape : shapes[random_() % shapes.size()];
    const Bytes origins = awkward_values(type, count, random_);
    const Bytes targets = awkward_values(type, count, random_);
    const Held origin(random_tensor(type, shape, random_), 1, origins, memory());
    const Held target(random_tensor(type, other_shape, random_), 1, targets, memory());
    accumulate(origin.view(), target.view(), op);
    EXPECT_TRUE(
        same_bytes(target.read(), op == Op::sum ? combined(op, type, targets, origins) : origins))
        << origin.view().type() << " to " << target.view().type();
  }
}

TEST_P(ElementTest, CopiesBetweenTensorsThatAreTransposedAlike) {
  const auto columns = [](std::int64_t count, std::int64_t row_length, std::int64_t planes) {
    const Sample column = twin::hvector(50, 1, 8 * row_length, twin::basic(Basic::int64));
    return twin::hvector(planes, 1, -8 * 51 * row_length, twin::hvector(count, 1, 8, column));
  };
  for (const std::int64_t count : {2, 9, 70}) {
    for (const std::int64_t planes : {1, 3}) {
      const Bytes origins = awkward_values(Basic::int64, 50 * count * planes, random_);
      const Held origin(columns(count, count + 3, planes), 1, origins, memory());
      for (const std::int64_t row_length : {count, 2 * count}) {
        const Held target(columns(count, row_length, planes), 1, Bytes(origins.size()), memory());
        copy(origin.view(), target.view());
        EXPECT_TRUE(same_bytes(target.read(), origins)) << target.view().type();
      }
    }
  }
}

TEST_P(ElementTest, ConvertsTransposedTensorsWhoseRowsAreLong) {
  for (const auto& shape :
       std::vector<std::vector<std::int64_t>>{{37, 700}, {2, 35, 400}, {33, 150, 3}}) {
    const std::int64_t count = std::reduce(shape.begin(), shape.end(), 1, std::multiplies());
    for (int trial = 0; trial < 8; ++trial) {
      const Bytes origins = awkward_values(Basic::float64, count, random_);
      const Bytes targets = awkward_values(Basic::float32, count, random_);
      const Held origin(random_tensor(Basic::float64, shape, random_), 1, origins, memory());
      const Held target(random_tensor(Basic::float32, shape, random_), 1, targets, memory());
      const std::int64_t first = trial % 2 * 333;
      copy(origin.view(), target.view(), {.window = {8 * first}, .convert = true});
      Bytes expected = converted(Basic::float64, Basic::float32, origins);
      std::copy_n(targets.begin(), 4 * first, expected.begin());
      EXPECT_TRUE(same_bytes(target.read(), expected)) << origin.view().type();
    }
  }
}

}  // namespace
}  // namespace dtpack::test
