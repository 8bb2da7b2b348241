// Sizes at 2^63, tensors of high rank, and the longest text.
#include <sys/mman.h>

#include <limits>
#include <string>

#include "inspect/shapes.hpp"
#include "move/held.hpp"
#include "support/allocations.hpp"
#include "support/memories.hpp"

namespace dtpack::test {
namespace {

using detail::max_text_bytes;
using Shape = std::vector<std::int64_t>;

constexpr std::int64_t largest_size = std::numeric_limits<std::int64_t>::max();

TEST(Size, TheLargestPacksItsLastBytes) {
  static_assert(largest_size % 7 == 0);
  const Bytes data = random_bytes(13, 1);
  const Type type = hvector(largest_size / 7, 1, 0, vector(7, 1, 2, byte));
  EXPECT_EQ(type.size(), largest_size);
  EXPECT_EQ(Typemap(type)[largest_size - 1].displacement, 12);
  for (const Memory memory : memories()) {
    const Buffer source(data, memory);
    const Buffer packed(Bytes(3), memory);
    pack(View(source.data(), type), as_bytes(packed), {.window = {.offset = largest_size - 3}});
    EXPECT_EQ(packed.read(), (Bytes{data[8], data[10], data[12]}));
  }
}

TEST(Size, PastSixtyThreeBitsIsAnErrorInEveryCall) {
  std::int16_t data = 0;
  const Type half = hvector(std::int64_t{1} << 61, 1, 0, int16);
  const View view(&data, half);
  const auto expect_overflow = [](const auto& call) {
    expect_error(call, ErrorCode::overflow, {"overflows 64 bits"});
  };
  expect_overflow([&] { return in_a_row({half, half}); });
  expect_overflow([&] { return indexed({1, 1}, {0, 1}, half); });
  expect_overflow([&] { return indexed_block(1, {0, 1}, half); });
  expect_overflow([&] { return Type::parse("contiguous(2," + half.to_string() + ")"); });
  expect_overflow([&] { return View(&data, half, 2); });
  expect_overflow([&] { return tensor(&data, half, {2}, {0}); });
  expect_overflow([&] { return tensor(&data, int16, {2, 2}, {largest_size, 1}); });
  expect_overflow([&] { return pack({view, view}, bytes(&data, 2)); });
  expect_overflow([&] { return Typemap(half, 2); });
  expect_overflow([&] { return Signature(half, 2); });
  expect_overflow([&] { return Iov(half, 2); });
  expect_overflow([&] { return match(half, 2, half, 1); });
  expect_overflow([&] { return explain(half, 2); });
  expect_overflow([&] { return external32_size(half, 2); });
}

/// `loops` dimensions of two, whose strides never fuse, among others of one.
View high_rank(const Buffer& buffer, std::size_t rank, std::size_t loops) {
  Shape shape(rank, 1);
  Shape strides(rank, largest_size);
  for (std::size_t loop = 0; loop < loops; ++loop) {
    const std::size_t d = rank - 1 - loop * (rank / loops);
    shape[d] = 2;
    strides[d] = 3 + 2 * static_cast<std::int64_t>(loop);
  }
  return tensor(buffer.data(), byte, shape, strides);
}

TEST(Rank, IsBoundedOnlyByTheSize) {
  const Bytes data = random_bytes(4096, 2);
  const ByteRange window{(std::int64_t{1} << 61) - 100, 200};
  Bytes expected;
  for (std::int64_t at = window.offset; at < window.offset + window.length; ++at) {
    std::int64_t offset = 0;
    for (int loop = 0; loop < 62; ++loop) offset += (at >> loop & 1) * (3 + 2 * loop);
    expected.push_back(data[offset]);
  }
  for (const Memory memory : memories()) {
    const Buffer source(data, memory);
    for (const std::size_t rank : {64, 100'000}) {
      const View view = high_rank(source, rank, 62);
      const Buffer packed(Bytes(expected.size()), memory);
      pack(view, as_bytes(packed), {.window = window});
      EXPECT_EQ(packed.read(), expected);
      const Buffer copied(Bytes(expected.size()), memory);
      pack({bytes(source.data(), 0), view}, as_bytes(copied), {.window = window});
      EXPECT_EQ(copied.read(), expected);
      EXPECT_EQ(view.type().size(), std::int64_t{1} << 62);
    }
    expect_error([&] { return high_rank(source, 64, 63); }, ErrorCode::overflow, {"tensor"});
  }
}

TEST(Rank, OfASubarrayIsAsFree) {
  Shape sizes(100'000, 1);
  sizes[500] = sizes[90'000] = 3;
  Shape subsizes = sizes;
  subsizes[90'000] = 2;
  const Type type = subarray(sizes, subsizes, Shape(sizes.size(), 0), int8);
  EXPECT_EQ(Iov(type).entries(), (std::vector<Iov::Entry>{{0, 2}, {3, 2}, {6, 2}}));
}

TEST(TextLength, OneByteTooManyIsRefusedUnread) {
  void* unreadable =
      mmap(nullptr, max_text_bytes + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(unreadable, MAP_FAILED);
  expect_error([&] { return Type::parse({static_cast<char*>(unreadable), max_text_bytes + 1}); },
               ErrorCode::limit, {"1073741825 bytes", "limit is 1073741824"});
  munmap(unreadable, max_text_bytes + 1);
}

/// Nearly all of the text is one list, spelled out over and over.
Type with_text_of(std::int64_t bytes) {
  const auto list = [](std::int64_t entries) { return hindexed_block(0, Shape(entries, 0), int8); };
  const Type copies = structure(Shape(1000, 1), Shape(1000, 0), std::vector(1000, list(536'000)));
  const auto length = [](const Type& type) { return std::ssize(type.to_string()); };
  const std::int64_t of_copies =
      length(structure(Shape(1000, 1), Shape(1000, 0), std::vector(1000, int8))) +
      1000 * (length(list(536'000)) - length(int8));
  const std::int64_t rest = bytes - of_copies + length(int8) - length(in_a_row({int8, list(1)}));
  return structure({1, 1 + rest % 2 * 9}, {0, 0}, {copies, list(1 + rest / 2)});
}

TEST(TextLength, OneByteTooManyIsNotPrinted) {
  const Type type = with_text_of(max_text_bytes + 1);
  const auto print = [&] {
    expect_error([&] { return type.to_string(); }, ErrorCode::limit, {"1073741824 bytes"});
  };
  EXPECT_LT(bytes_allocated_by(print), 1 << 16);
}

TEST(SlowTextLength, TheLongestIsPrintedAndParsed) {
  std::string text = with_text_of(max_text_bytes).to_string();
  ASSERT_EQ(std::ssize(text), max_text_bytes);
  // As a comment, it is read without being built a second time.
  text.replace(0, 2, "/*").replace(text.size() - 7, 7, "*/int16");
  EXPECT_EQ(Type::parse(text).basic(), Basic::int16);
}

}  // namespace
}  // namespace dtpack::test
