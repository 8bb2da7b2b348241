// Particular values, whose bytes are written out by hand, and what is refused.
#include <cmath>
#include <complex>

#include "dtpack/dtpack.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

Bytes from_hex(std::string_view digits) {
  Bytes result;
  for (std::size_t i = 0; i < digits.size(); i += 2) {
    result.push_back(static_cast<std::byte>(std::stoi(std::string(digits.substr(i, 2)), {}, 16)));
  }
  return result;
}

template <class Value>
Value decoded(std::string_view hex, const Type& type) {
  const Bytes external = from_hex(hex);
  Value value{};
  unpack_external32(external, {&value, type});
  return value;
}

template <class Value>
void expect_coded_as(const Value& value, const Type& type, std::string_view hex) {
  SCOPED_TRACE(hex);
  Bytes external(external32_size(type));
  pack_external32({&value, type}, external);
  EXPECT_TRUE(same_bytes(external, from_hex(hex)));
  EXPECT_TRUE(decoded<Value>(hex, type) == value);
}

TEST(External32Values, LongsAndWideCharactersShrink) {
  expect_coded_as(-2L, c_long, "fffffffe");
  expect_coded_as(-0x80000000L, c_long, "80000000");
  expect_coded_as(0x7fffffffL, c_long, "7fffffff");
  expect_coded_as(0x80000001UL, c_ulong, "80000001");
  expect_coded_as(L'A', wchar, "0041");
  expect_coded_as(wchar_t{0xffff}, wchar, "ffff");
}

TEST(External32Values, LongDoubleIsBinary128) {
  constexpr auto infinity = std::numeric_limits<long double>::infinity();
  expect_coded_as(1.5L, long_double, "3fff8000000000000000000000000000");
  expect_coded_as(-infinity, long_double, "ffff0000000000000000000000000000");
  expect_coded_as(std::ldexp(1.0L, -16383), long_double, "00008000000000000000000000000000");
  EXPECT_TRUE(std::isnan(decoded<long double>("7fff0000000000000000000000000001", long_double)));
}

TEST(External32Values, Binary128IsRoundedButNeverToInfinity) {
  if (std::numeric_limits<long double>::digits != 64) GTEST_SKIP() << "long double is not x87";
  EXPECT_EQ(decoded<long double>("3fffffffffffffffffffffffffffffff", long_double), 2.0L);
  expect_error([] { return decoded<long double>("7ffeffffffffffffffffffffffffffff", long_double); },
               ErrorCode::invalid_argument, {"0x7ffeffffffffffffffffffffffffffff", "long_double"});
}

TEST(External32Values, ComplexPartsAreSwappedApart) {
  expect_coded_as(std::complex<float>(1, -2), complex64, "3f800000c0000000");
}

template <class First, class Second>
struct Pair {
  First first;
  Second second;

  bool operator==(const Pair&) const = default;
};

TEST(External32Values, StructsHaveNoPadding) {
  expect_coded_as(Pair<std::int16_t, double>{0x0102, 1.0},
                  structure({1, 1}, {0, 8}, {int16, float64}), "01023ff0000000000000");
  expect_coded_as(Pair<short, int>{1, 2}, short_int, "000100000002");
}

template <class Value>
void expect_misfit(Value value, const Type& type, const char* phrase) {
  // It comes last, well after the first chunk.
  std::vector<Value> values(400'000, 1);
  values[399'998] = value;
  const Bytes before = random_bytes(external32_size(type, 200'000), 1);
  Bytes external = before;
  expect_error(
      [&] { return pack_external32(tensor(values.data(), type, {200'000}, {2}), external); },
      ErrorCode::invalid_argument, {"element 199999 is ", phrase});
  EXPECT_TRUE(same_bytes(external, before));
}

TEST(External32Errors, AValueThatDoesNotFitIsNamedAndNothingIsWritten) {
  expect_misfit(0x80000000L, c_long, "2147483648, which does not fit in the 4 bytes");
  expect_misfit(-0x80000001L, c_long, "-2147483649");
  expect_misfit(0x100000000UL, c_ulong, "4294967296");
  expect_misfit(wchar_t{0x1f600}, wchar, "128512");
}

TEST(External32Errors, OnlyTheWindowHasToFit) {
  const std::array<long, 3> values{1L << 40, 7, 1L << 40};
  Bytes external(4);
  pack_external32({values.data(), c_long, 3}, external, {.window = {4, 4}});
  EXPECT_TRUE(same_bytes(external, from_hex("00000007")));
}

TEST(External32Errors, WindowsAndBuffersCountExternalBytes) {
  std::array<long, 4> values{};
  const View view(values.data(), c_long, 4);
  Bytes external(15);
  const auto pack_window = [&](ByteRange window) {
    return [&, window] { return pack_external32(view, external, {.window = window}); };
  };
  expect_error(pack_window({2, 2}), ErrorCode::invalid_argument, {"byte 2 splits element 0"});
  expect_error(pack_window({4, 5}), ErrorCode::invalid_argument, {"byte 9 splits element 2"});
  expect_error(pack_window({12, 8}), ErrorCode::out_of_range, {"16 packed bytes"});
  expect_error(pack_window({}), ErrorCode::out_of_range, {"holds 15 bytes", "needs 16"});
}

TEST(External32Errors, DestinationsAreCheckedAsInAnyMove) {
  std::array<long, 8> values{};
  const Bytes external(16);
  expect_error(
      [&] { return unpack_external32(external, {values.data(), vector(2, 1, 0, c_long)}); },
      ErrorCode::overlap, {"unpack_external32", "overlaps itself"});
  expect_error([&] { return pack_external32({values.data(), c_long}, external); },
               ErrorCode::wrong_memory, {"const"});
  const View spread(values.data(), vector(2, 1, 2, int32));
  expect_error([&] { return unpack_external32(spread, {&values[4], int64}); },
               ErrorCode::invalid_argument, {"contiguous"});
}

TEST(External32Errors, ThePackedBufferMayTouchTheLayoutButNotShareBytes) {
  std::array<long, 8> values{};
  const View view(&values[2], c_long, 4);
  EXPECT_EQ(pack_external32(view, bytes(&values[0], 16)), 16);
  EXPECT_EQ(pack_external32(view, bytes(&values[6], 16)), 16);
  for (const int first : {1, 2, 4, 5}) {
    expect_error([&] { return pack_external32(view, bytes(&values[first], 16)); },
                 ErrorCode::overlap, {"share bytes"});
  }
}

TEST(External32Size, NeverWrapsOrUnrolls) {
  constexpr std::int64_t giga = 1 << 30;
  EXPECT_EQ(external32_size(vector(3, giga, giga, int16)), 6 * giga);
  EXPECT_EQ(external32_size(contiguous(giga, long_int), 1000), 8000 * giga);
  expect_error([] { return external32_size(contiguous(giga, int64), giga); }, ErrorCode::overflow,
               {"external32_size"});
  expect_error([] { return external32_size(int8, -1); }, ErrorCode::invalid_argument, {"-1"});
}

TEST(External32Size, AWindowOfAHugeViewCostsWhatItsBytesCost) {
  const Pair<long, int> pair{-1, 2};
  constexpr std::int64_t count = std::int64_t{1} << 50;
  Bytes external(8);
  pack_external32({&pair, resized(long_int, 0, 0), count}, external,
                  {.window = {4 * count + 4, 8}});
  EXPECT_TRUE(same_bytes(external, from_hex("00000002ffffffff")));
}

}  // namespace
}  // namespace dtpack::test
