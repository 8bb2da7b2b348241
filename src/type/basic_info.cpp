#include "type/basic_info.hpp"

#include <array>

namespace dtpack {
namespace detail {
namespace {

template <class T>
constexpr BasicInfo like(Basic basic, std::string_view name, std::int64_t parts = 1) {
  return {basic, name, parts * std::int64_t{sizeof(T)}, alignof(T)};
}

constexpr BasicInfo pair(Basic basic, std::string_view name, Basic value,
                         Basic index = Basic::int32) {
  return {.basic = basic, .name = name, .pair = PairMembers{value, index}};
}

struct alignas(16) Bits128 {
  std::array<std::uint64_t, 2> halves;
};

constexpr std::array<BasicInfo, basic_count> basic_infos{
    like<bool>(Basic::boolean, "bool"),
    like<char>(Basic::byte, "byte"),
    like<char>(Basic::character, "char"),
    like<wchar_t>(Basic::wchar, "wchar"),
    like<std::int8_t>(Basic::int8, "int8"),
    like<std::int16_t>(Basic::int16, "int16"),
    like<std::int32_t>(Basic::int32, "int32"),
    like<std::int64_t>(Basic::int64, "int64"),
    like<std::uint8_t>(Basic::uint8, "uint8"),
    like<std::uint16_t>(Basic::uint16, "uint16"),
    like<std::uint32_t>(Basic::uint32, "uint32"),
    like<std::uint64_t>(Basic::uint64, "uint64"),
    like<long>(Basic::c_long, "long"),
    like<unsigned long>(Basic::c_ulong, "unsigned_long"),
    like<std::uint8_t>(Basic::float8_e4m3, "float8_e4m3"),
    like<std::uint8_t>(Basic::float8_e5m2, "float8_e5m2"),
    like<std::uint16_t>(Basic::float16, "float16"),
    like<std::uint16_t>(Basic::bfloat16, "bfloat16"),
    like<float>(Basic::float32, "float32"),
    like<double>(Basic::float64, "float64"),
    like<long double>(Basic::long_double, "long_double"),
    like<std::uint16_t>(Basic::complex32, "complex32", 2),
    like<float>(Basic::complex64, "complex64", 2),
    like<double>(Basic::complex128, "complex128", 2),
    like<long double>(Basic::complex_long_double, "complex_long_double", 2),
    like<Bits128>(Basic::int128, "int128"),
    like<Bits128>(Basic::float128, "float128"),
    like<Bits128>(Basic::complex256, "complex256", 2),
    like<std::uint16_t>(Basic::logical16, "logical16"),
    like<std::uint32_t>(Basic::logical32, "logical32"),
    like<std::uint64_t>(Basic::logical64, "logical64"),
    like<Bits128>(Basic::logical128, "logical128"),
    pair(Basic::short_int, "short_int", Basic::int16),
    pair(Basic::two_int, "two_int", Basic::int32),
    pair(Basic::long_int, "long_int", Basic::c_long),
    pair(Basic::float_int, "float_int", Basic::float32),
    pair(Basic::double_int, "double_int", Basic::float64),
    pair(Basic::long_double_int, "long_double_int", Basic::long_double),
    pair(Basic::two_float, "two_float", Basic::float32, Basic::float32),
    pair(Basic::two_double, "two_double", Basic::float64, Basic::float64),
};

constexpr bool is_in_enum_order() {
  for (std::size_t i = 0; i < basic_count; ++i) {
    if (static_cast<std::size_t>(basic_infos[i].basic) != i) return false;
  }
  return true;
}
static_assert(is_in_enum_order());
static_assert(sizeof(long) == sizeof(std::int64_t), "dtpack needs an LP64 platform");

}  // namespace

const BasicInfo& info(Basic basic) { return basic_infos.at(static_cast<std::size_t>(basic)); }

Basic matching_type(Basic basic) {
  if (basic == Basic::c_long) return Basic::int64;
  if (basic == Basic::c_ulong) return Basic::uint64;
  return basic;
}

}  // namespace detail

std::string_view name(Basic basic) { return detail::info(basic).name; }

}  // namespace dtpack
