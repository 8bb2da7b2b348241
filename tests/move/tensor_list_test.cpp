// A list of tensors on the host takes a fast path, unless one of them needs the general checks.
#include <deque>
#include <iterator>
#include <utility>

#include "move/held.hpp"
#include "move/paths.hpp"

namespace dtpack::test {
namespace {

TEST_P(ElementTest, AListOfTensorsMovesAsItsMembersDo) {
  if (memory() != Memory::host) GTEST_SKIP() << "the fast path is the host's";
  for (int i = 0; i < 60 && !HasFailure(); ++i) {
    std::deque<Held> arrays;
    std::vector<View> views;
    Bytes expected;
    for (std::int64_t left = between(1, 6); left > 0; --left) {
      const Basic type = std::array{Basic::uint8, Basic::float32, Basic::complex128}[between(0, 2)];
      const std::int64_t size = Type(type).size();
      // Some are past the longest block that is copied at once, or have too many loops to fold.
      const std::int64_t length = between(0, 4) == 0 ? 16384 / size + between(0, 1) : between(1, 9);
      std::vector<std::int64_t> shape(length > 9 ? 1 : between(1, 5), 2);
      std::vector<std::int64_t> strides(shape.size());
      shape.back() = length;
      Sample sample = twin::basic(type);
      std::int64_t span = between(1, 2);
      for (std::size_t d = shape.size(); d-- > 0;) {
        strides[d] = between(0, 5) == 0 ? -span : span;
        sample = twin::hvector(shape[d], 1, strides[d] * size, sample);
        span = span * shape[d] + between(0, 1);
      }
      const Bytes values = random_bytes(sample.model.size(), random_());
      expected.insert(expected.end(), values.begin(), values.end());
      const Held& held = arrays.emplace_back(sample, 1, values, Memory::host, somewhere());
      views.push_back(between(0, 9) == 0 ? held.view() : tensor(held.base(), type, shape, strides));
      if (between(0, 3) == 0) views.emplace_back(nullptr, type, 0);
    }

    const std::int64_t size = std::ssize(expected);
    Bytes packed(size + i % 2);
    EXPECT_EQ(pack(views, packed), size);
    expected.resize(packed.size());
    EXPECT_TRUE(same_bytes(packed, expected));

    expected = random_bytes(size, i);
    EXPECT_EQ(unpack(expected, views), size);
    Bytes arrived;
    for (const Held& held : arrays) std::ranges::copy(held.read(), std::back_inserter(arrived));
    EXPECT_TRUE(same_bytes(arrived, expected));
  }
}

TEST(TensorList, ItsLastMemberCanStillRefuseTheWholeMove) {
  std::vector<std::int32_t> data = counting(12);
  const std::vector<std::int32_t> before = data;
  const auto part = [&](std::int64_t first, std::int64_t count, std::int64_t stride = 1) {
    return tensor(&data[first], int32, {count}, {stride});
  };
  const View buffer = part(8, 4);
  const auto unpack_to = [&](const View& last) {
    return [&buffer, views = std::vector{part(0, 2), last}] { return unpack(buffer, views); };
  };
  const auto pack_from = [&](const View& last, const View& packed) {
    return [packed, views = std::vector{part(0, 2), last}] { return pack(views, packed); };
  };
  expect_error(unpack_to(part(1, 2)), ErrorCode::overlap, {"two destinations"});
  expect_error(unpack_to(part(4, 2, 0)), ErrorCode::overlap, {"overlaps itself"});
  expect_error(unpack_to(part(7, 2)), ErrorCode::overlap, {"share bytes"});
  expect_error(unpack_to(part(4, 3)), ErrorCode::out_of_range, {"needs 20"});
  expect_error(unpack_to(View(&std::as_const(data)[4], int32, 2)), ErrorCode::wrong_memory,
               {"const"});
  expect_error(pack_from(part(7, 2), buffer), ErrorCode::overlap, {"share bytes"});
  expect_error(pack_from(part(4, 3), buffer), ErrorCode::out_of_range, {"needs 20"});
  expect_error(pack_from(part(2, 2), part(4, 4, 2)), ErrorCode::invalid_argument, {"contiguous"});
  expect_error(pack_from(part(2, 2), View(&std::as_const(data)[8], int32, 4)),
               ErrorCode::wrong_memory, {"const"});
  EXPECT_EQ(data, before);

  unpack(buffer, std::vector{part(0, 2, 2), part(1, 2, 2)});
  EXPECT_THAT(std::span(data).first(4), ::testing::ElementsAre(8, 10, 9, 11));
}

}  // namespace
}  // namespace dtpack::test
