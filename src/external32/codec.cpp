#include "external32/codec.hpp"

#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <sstream>
#include <utility>

#include "type/basic_info.hpp"

namespace dtpack::external32 {
namespace {

static_assert(std::endian::native == std::endian::little, "external32 assumes little-endian data");

__extension__ using Bits128 = unsigned __int128;

template <class T>
T load(const std::byte* array, std::int64_t index) {
  T value;
  std::memcpy(&value, array + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store(std::byte* array, std::int64_t index, T value) {
  std::memcpy(array + index * sizeof(T), &value, sizeof(T));
}

template <class T>
T swapped(T value) {
  if constexpr (sizeof(T) == 1) {
    return value;
  } else if constexpr (sizeof(T) == 2) {
    return static_cast<T>(__builtin_bswap16(value));
  } else if constexpr (sizeof(T) == 4) {
    return static_cast<T>(__builtin_bswap32(value));
  } else if constexpr (sizeof(T) == 8) {
    return __builtin_bswap64(value);
  } else {
    return T{swapped(static_cast<std::uint64_t>(value))} << 64 |
           swapped(static_cast<std::uint64_t>(value >> 64));
  }
}

template <class Native, class External>
void encode_integers(const std::byte* from, std::byte* to, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    store(to, i, swapped(static_cast<External>(load<Native>(from, i))));
  }
}

template <class Native, class External>
void decode_integers(const std::byte* from, std::byte* to, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) store<Native>(to, i, swapped(load<External>(from, i)));
}

template <class Native, class External>
std::optional<Misfit> find_wide_integer(const std::byte* from, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const auto value = load<Native>(from, i);
    if (!std::in_range<External>(value)) return Misfit{i, std::to_string(value)};
  }
  return std::nullopt;
}

template <class Native, class External>
Codec narrowing() {
  return {.native_bytes = sizeof(Native),
          .external_bytes = sizeof(External),
          .encode = {encode_integers<Native, External>, find_wide_integer<Native, External>},
          .decode = {decode_integers<Native, External>}};
}

template <class Word>
Codec swapping(std::int64_t parts) {
  const auto bytes = static_cast<std::int64_t>(parts * sizeof(Word));
  const Conversion swap{encode_integers<Word, Word>};
  return {parts, bytes, bytes, true, swap, swap};
}

Codec swapping(Basic basic, std::int64_t parts) {
  switch (detail::info(basic).size / parts) {
    case 1:
      return swapping<std::uint8_t>(parts);
    case 2:
      return swapping<std::uint16_t>(parts);
    case 4:
      return swapping<std::uint32_t>(parts);
    case 8:
      return swapping<std::uint64_t>(parts);
    default:
      return swapping<Bits128>(parts);
  }
}

#if LDBL_MANT_DIG == 113

Codec long_doubles(std::int64_t parts) { return swapping<Bits128>(parts); }

#else

__extension__ using Binary128 = __float128;

/// The rest of an x87 number is padding.
constexpr std::size_t long_double_value_bytes = LDBL_MANT_DIG == 64 ? 10 : sizeof(long double);

long double rounded(Bits128 bits) {
  return static_cast<long double>(std::bit_cast<Binary128>(bits));
}

void encode_long_doubles(const std::byte* from, std::byte* to, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const Binary128 value = load<long double>(from, i);
    store(to, i, swapped(std::bit_cast<Bits128>(value)));
  }
}

void decode_long_doubles(const std::byte* from, std::byte* to, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const long double value = rounded(swapped(load<Bits128>(from, i)));
    std::array<std::byte, sizeof(long double)> padded{};
    std::memcpy(padded.data(), &value, long_double_value_bytes);
    store(to, i, padded);
  }
}

/// The largest finite binary128 numbers round to infinity.
std::optional<Misfit> find_huge_binary128(const std::byte* from, std::int64_t count) {
  constexpr std::uint64_t exponent_bits = std::uint64_t{0x7fff} << 48;
  for (std::int64_t i = 0; i < count; ++i) {
    const Bits128 bits = swapped(load<Bits128>(from, i));
    const auto high = static_cast<std::uint64_t>(bits >> 64);
    if ((high & exponent_bits) == exponent_bits || !std::isinf(rounded(bits))) continue;
    std::ostringstream text;
    text.fill('0');
    text << "the binary128 number 0x" << std::hex << high;
    text.width(16);
    text << static_cast<std::uint64_t>(bits);
    return Misfit{i, text.str()};
  }
  return std::nullopt;
}

Codec long_doubles(std::int64_t parts) {
  return {.parts = parts,
          .native_bytes = parts * std::int64_t{sizeof(long double)},
          .external_bytes = parts * std::int64_t{sizeof(Binary128)},
          .encode = {encode_long_doubles},
          .decode = {decode_long_doubles, find_huge_binary128}};
}

#endif

Codec make_codec(Basic basic) {
  switch (basic) {
    case Basic::wchar:
      return narrowing<std::int32_t, std::uint16_t>();
    case Basic::c_long:
      return narrowing<std::int64_t, std::int32_t>();
    case Basic::c_ulong:
      return narrowing<std::uint64_t, std::uint32_t>();
    case Basic::long_double:
      return long_doubles(1);
    case Basic::complex_long_double:
      return long_doubles(2);
    case Basic::complex32:
    case Basic::complex64:
    case Basic::complex128:
    case Basic::complex256:
      return swapping(basic, 2);
    default:
      return detail::info(basic).pair ? Codec{} : swapping(basic, 1);
  }
}

}  // namespace

const Codec& codec_of(Basic basic) {
  static const auto codecs = [] {
    std::array<Codec, detail::basic_count> all;
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = make_codec(static_cast<Basic>(i));
    return all;
  }();
  return codecs[static_cast<std::size_t>(basic)];
}

}  // namespace dtpack::external32
