#include "model/arithmetic.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <optional>

namespace dtpack::test {
namespace {

__extension__ using Signed = __int128;
__extension__ using Bits = unsigned __int128;
/// Holds every value of every real type exactly.
#if LDBL_MANT_DIG == 113
using Real = long double;
#else
__extension__ using Real = __float128;
#endif

enum class Kind : std::uint8_t { signed_integer, unsigned_integer, logical, byte, real, none };

Kind kind_of(Basic type) {
  using enum Basic;
  const auto is_one_of = [type](std::initializer_list<Basic> types) {
    return std::ranges::count(types, type) > 0;
  };
  if (is_one_of({int8, int16, int32, int64, c_long, int128})) return Kind::signed_integer;
  if (is_one_of({uint8, uint16, uint32, uint64, c_ulong})) return Kind::unsigned_integer;
  if (is_one_of({boolean, logical16, logical32, logical64, logical128})) return Kind::logical;
  if (is_one_of({float16, bfloat16, float32, float64, long_double, float128})) return Kind::real;
  return type == byte ? Kind::byte : Kind::none;
}

struct Parts {
  Basic first;
  Basic second;
  bool is_pair;
};

std::optional<Parts> parts_of(Basic type) {
  using enum Basic;
  static constexpr std::array<std::pair<Basic, Parts>, 13> table{{
      {complex32, {float16, float16, false}},
      {complex64, {float32, float32, false}},
      {complex128, {float64, float64, false}},
      {complex_long_double, {long_double, long_double, false}},
      {complex256, {float128, float128, false}},
      {short_int, {int16, int32, true}},
      {two_int, {int32, int32, true}},
      {long_int, {int64, int32, true}},
      {float_int, {float32, int32, true}},
      {double_int, {float64, int32, true}},
      {long_double_int, {long_double, int32, true}},
      {two_float, {float32, float32, true}},
      {two_double, {float64, float64, true}},
  }};
  for (const auto& [whole, parts] : table) {
    if (whole == type) return parts;
  }
  return std::nullopt;
}

std::int64_t size_of(Basic type) { return Type(type).size(); }

/// Calls `visit(type, offset)` for each scalar in `bytes` of packed elements.
template <class Visit>
void for_each_scalar(Basic type, std::int64_t bytes, const Visit& visit) {
  const auto parts = parts_of(type);
  for (std::int64_t at = 0; at < bytes; at += size_of(type)) {
    visit(parts ? parts->first : type, at);
    if (parts) visit(parts->second, at + size_of(parts->first));
  }
}

template <class T>
T read_as(const std::byte* from) {
  T value{};
  std::memcpy(&value, from, sizeof value);
  return value;
}

Signed read_integer(Basic type, const std::byte* from) {
  Bits bits = 0;
  std::memcpy(&bits, from, size_of(type));
  const auto unused = static_cast<int>(128 - 8 * size_of(type));
  return kind_of(type) == Kind::signed_integer ? static_cast<Signed>(bits << unused) >> unused
                                               : static_cast<Signed>(bits);
}

/// A 16-bit float, by its number of fraction bits.
struct Format {
  int fraction_bits;

  [[nodiscard]] int bias() const { return (1 << (14 - fraction_bits)) - 1; }
  [[nodiscard]] int infinity() const { return (2 * bias() + 1) << fraction_bits; }

  [[nodiscard]] double decode(int bits) const {
    const int exponent = (bits & 0x7fff) >> fraction_bits;
    const int fraction = bits % (1 << fraction_bits);
    double magnitude = std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                                  std::max(exponent, 1) - bias() - fraction_bits);
    if ((bits & 0x7fff) >= infinity()) magnitude = fraction == 0 ? HUGE_VAL : std::nan("");
    return bits >= 0x8000 ? -magnitude : magnitude;
  }

  [[nodiscard]] int encode(double value) const {
    if (std::isnan(value)) return 0x7fff;
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isinf(value)) return sign | infinity();
    const int exponent = value == 0 ? 1 - bias() : std::max(std::ilogb(value), 1 - bias());
    const auto steps =
        static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    return sign | std::min(((exponent + bias() - 1) << fraction_bits) + steps, infinity());
  }
};

Format format_of(Basic type) { return {type == Basic::float16 ? 10 : 7}; }

Real read(Basic type, const std::byte* from) {
  if (kind_of(type) != Kind::real) return static_cast<Real>(read_integer(type, from));
  if (type == Basic::float32) return read_as<float>(from);
  if (type == Basic::float64) return read_as<double>(from);
  if (type == Basic::long_double) return read_as<long double>(from);
  if (type == Basic::float128) return read_as<Real>(from);
  return format_of(type).decode(read_as<std::uint16_t>(from));
}

void write(Basic type, std::byte* to, Real value) {
  const auto put = [&](auto narrowed) { std::memcpy(to, &narrowed, size_of(type)); };
  if (kind_of(type) != Kind::real) return put(static_cast<Signed>(value));
  if (type == Basic::float32) return put(static_cast<float>(value));
  if (type == Basic::float64) return put(static_cast<double>(value));
  if (type == Basic::long_double) return put(static_cast<long double>(value));
  if (type == Basic::float128) return put(value);
  put(format_of(type).encode(static_cast<double>(value)));
}

bool is_nan(Real value) { return std::isnan(static_cast<double>(value)); }

/// One operation, rounded as the type that computes it rounds.
Real calculate(Basic type, Op op, Real a, Real b) {
  const auto in = [&](auto zero) -> Real {
    using T = decltype(zero);
    return op == Op::sum ? static_cast<T>(a) + static_cast<T>(b)
                         : static_cast<T>(a) * static_cast<T>(b);
  };
  if (type == Basic::float128) return in(Real{});
  if (type == Basic::long_double) return in(0.0L);
  return type == Basic::float64 ? in(0.0) : in(0.0F);
}

Real extreme(bool is_min, Real a, Real b) {
  if (is_nan(a) || is_nan(b)) return std::nan("");
  const bool a_is_less = a < b || (a == b && std::signbit(static_cast<double>(a)));
  return a_is_less == is_min ? a : b;
}

Bits combine_integers(Op op, Signed a, Signed b) {
  const auto x = static_cast<Bits>(a);
  const auto y = static_cast<Bits>(b);
  switch (op) {
    case Op::sum:
      return x + y;
    case Op::prod:
      return x * y;
    case Op::min:
      return std::min(a, b);
    case Op::max:
      return std::max(a, b);
    case Op::land:
      return a != 0 && b != 0 ? 1 : 0;
    case Op::lor:
      return a != 0 || b != 0 ? 1 : 0;
    case Op::lxor:
      return (a != 0) != (b != 0) ? 1 : 0;
    case Op::band:
      return x & y;
    case Op::bor:
      return x | y;
    default:
      return x ^ y;
  }
}

void combine_parts(Op op, Parts parts, std::byte* target, const std::byte* origin) {
  const std::int64_t second = size_of(parts.first);
  const Real a = read(parts.first, target);
  const Real b = read(parts.second, target + second);
  const Real c = read(parts.first, origin);
  const Real d = read(parts.second, origin + second);
  const auto sum = [&](Real x, Real y) { return calculate(parts.first, Op::sum, x, y); };
  const auto product = [&](Real x, Real y) { return calculate(parts.first, Op::prod, x, y); };
  std::pair<Real, Real> result{sum(a, c), sum(b, d)};
  if (op == Op::prod)
    result = {sum(product(a, c), -product(b, d)), sum(product(a, d), product(b, c))};
  if (parts.is_pair) {
    const bool is_tie = a == c || (is_nan(a) && is_nan(c));
    const bool target_wins = is_nan(a) || (op == Op::minloc ? a < c : a > c);
    result = {extreme(op == Op::minloc, a, c), is_tie ? extreme(true, b, d) : target_wins ? b : d};
  }
  write(parts.first, target, result.first);
  write(parts.second, target + second, result.second);
}

void combine_one(Op op, Basic type, std::byte* target, const std::byte* origin) {
  if (const auto parts = parts_of(type)) return combine_parts(op, *parts, target, origin);
  if (type == Basic::boolean && op <= Op::max)
    op = op == Op::sum || op == Op::max ? Op::lor : Op::land;
  if (kind_of(type) != Kind::real) {
    const Bits result =
        combine_integers(op, read_integer(type, target), read_integer(type, origin));
    std::memcpy(target, &result, size_of(type));
    return;
  }
  const Real a = read(type, target);
  const Real b = read(type, origin);
  write(type, target,
        op == Op::min || op == Op::max ? extreme(op == Op::min, a, b) : calculate(type, op, a, b));
}

template <class Enum>
std::vector<Enum> enumerate(Enum first, Enum last) {
  std::vector<Enum> values;
  for (int i = static_cast<int>(first); i <= static_cast<int>(last); ++i)
    values.push_back(static_cast<Enum>(i));
  return values;
}

}  // namespace

std::vector<Basic> all_basic_types() { return enumerate(Basic::boolean, Basic::two_double); }
std::vector<Op> all_combining_ops() { return enumerate(Op::sum, Op::maxloc); }

bool is_defined(Op op, Basic type) {
  if (const auto parts = parts_of(type)) return parts->is_pair ? op >= Op::minloc : op <= Op::prod;
  switch (kind_of(type)) {
    case Kind::real:
      return op <= Op::max;
    case Kind::logical:
      return (op >= Op::land || type == Basic::boolean) && op <= Op::lxor;
    case Kind::byte:
      return op >= Op::band && op <= Op::bxor;
    case Kind::none:
      return false;
    default:
      return op <= Op::bxor;
  }
}

bool is_host_only(Basic type) {
  const auto parts = parts_of(type);
  const Basic scalar = parts ? parts->first : type;
  return scalar == Basic::long_double || scalar == Basic::float128;
}

Bytes awkward_values(Basic type, std::int64_t count, std::mt19937_64& random) {
  const std::array specials{0.0,       1.0,          -1.0, 2.0,   -0.0,   HUGE_VAL,
                            -HUGE_VAL, std::nan(""), 1e-7, 1e-40, 65504.0};
  Bytes values = random_bytes(count * size_of(type), random());
  for_each_scalar(type, std::ssize(values), [&](Basic scalar, std::int64_t at) {
    const bool is_real = kind_of(scalar) == Kind::real;
    if (random() % 2 == 0) {
      write(scalar, &values[at], specials[random() % (is_real ? specials.size() : 4)]);
    } else if (is_real) {
      write(scalar, &values[at],
            static_cast<Real>(std::normal_distribution<double>(0, 50)(random)) / 3);
    }
  });
  return values;
}

Bytes combined(Op op, Basic type, Bytes targets, const Bytes& origins) {
  if (op == Op::replace) return origins;
  for (std::size_t at = 0; at < targets.size(); at += size_of(type))
    combine_one(op, type, &targets[at], &origins[at]);
  return targets;
}

Bytes converted(Basic from, Basic to, const Bytes& values) {
  if (from == to) return values;
  const std::int64_t count = std::ssize(values) / size_of(from);
  Bytes result(count * size_of(to));
  for (std::int64_t i = 0; i < count; ++i)
    write(to, &result[i * size_of(to)], read(from, &values[i * size_of(from)]));
  return result;
}

Bytes canonical(Basic type, Bytes values) {
  for_each_scalar(type, std::ssize(values), [&](Basic scalar, std::int64_t at) {
    if (kind_of(scalar) != Kind::real) return;
    if (is_nan(read(scalar, &values[at])))
      std::fill_n(&values[at], size_of(scalar), std::byte{0xff});
    if (scalar == Basic::long_double && LDBL_MANT_DIG == 64)
      std::fill_n(&values[at + 10], 6, std::byte{0});
  });
  return values;
}

}  // namespace dtpack::test
