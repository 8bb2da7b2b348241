// The ops themselves. Host and device compile this one source, both without fused multiply-add, so
// that they agree bit for bit.
#pragma once

#include "arithmetic/elements.hpp"

namespace dtpack::arithmetic {

template <class T>
inline constexpr bool is_integer =
    std::is_integral_v<T> || std::is_same_v<T, Int128> || std::is_same_v<T, UInt128>;

template <class Real>
DTPACK_PORTABLE bool is_nan(Real value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

/// IEEE 754 minimum or maximum: a NaN wins, and -0 is less than +0.
template <bool is_min, class T>
DTPACK_PORTABLE T extreme(T a, T b) {
  const T ordinary = (is_min ? a < b : b < a) ? a : b;
  if constexpr (is_integer<T>) {
    return ordinary;
  } else if constexpr (sizeof(T) > sizeof(double)) {
    if (a == b) return (__builtin_signbit(a) != 0) == is_min ? a : b;
    return is_nan(a) ? a : ordinary;
  } else {
    // Equal values differ at most in a zero's sign bit.
    const auto a_bits = bits_as<Unsigned<sizeof(T)>>(a);
    const auto b_bits = bits_as<Unsigned<sizeof(T)>>(b);
    const T of_equals = bits_as<T>(is_min ? a_bits | b_bits : a_bits & b_bits);
    const T unless_nan = a == b ? of_equals : ordinary;
    return is_nan(a) ? a : unless_nan;
  }
}

template <Op op, class T>
DTPACK_PORTABLE T combine_integers(T a, T b) {
  // Unsigned, and no narrower than int, so that overflow wraps.
  using Wrapping = Unsigned<(sizeof(T) < 4 ? 4 : sizeof(T))>;
  const Wrapping x = static_cast<Unsigned<sizeof(T)>>(a);
  const Wrapping y = static_cast<Unsigned<sizeof(T)>>(b);
  if constexpr (op == Op::sum) return static_cast<T>(x + y);
  if constexpr (op == Op::prod) return static_cast<T>(x * y);
  if constexpr (op == Op::band) return static_cast<T>(x & y);
  if constexpr (op == Op::bor) return static_cast<T>(x | y);
  if constexpr (op == Op::bxor) return static_cast<T>(x ^ y);
  if constexpr (op == Op::land)
    return static_cast<T>(static_cast<int>(x != 0) & static_cast<int>(y != 0));
  if constexpr (op == Op::lor) return static_cast<T>((x | y) != 0);
  if constexpr (op == Op::lxor) return static_cast<T>((x != 0) != (y != 0));
}

template <Op op, class T>
DTPACK_PORTABLE T combine(T target, T origin) {
  if constexpr (is_small_float<T>) {
    return convert<T>(combine<op>(widen(target), widen(origin)));
  } else if constexpr (op == Op::min || op == Op::max) {
    return extreme < op == Op::min > (target, origin);
  } else if constexpr (is_integer<T>) {
    return combine_integers<op>(target, origin);
  } else {
    return op == Op::sum ? target + origin : target * origin;
  }
}

template <Op op, class Part>
DTPACK_PORTABLE Complex<Part> combine(Complex<Part> a, Complex<Part> b) {
  if constexpr (is_small_float<Part>) {
    const auto result = combine<op>(Complex<float>{widen(a.real), widen(a.imaginary)},
                                    Complex<float>{widen(b.real), widen(b.imaginary)});
    return {convert<Part>(result.real), convert<Part>(result.imaginary)};
  } else if constexpr (op == Op::sum) {
    return {a.real + b.real, a.imaginary + b.imaginary};
  } else {
    return {a.real * b.real - a.imaginary * b.imaginary,
            a.real * b.imaginary + a.imaginary * b.real};
  }
}

/// The index goes with the value that wins. A tie, or two NaNs, takes the lower index.
template <Op op, class Value, class Index>
DTPACK_PORTABLE Pair<Value, Index> combine(Pair<Value, Index> a, Pair<Value, Index> b) {
  const Value value = extreme < op == Op::minloc > (a.value, b.value);
  const bool a_wins = a.value == value || is_nan(a.value);
  const bool b_wins = b.value == value || is_nan(b.value);
  if (a_wins && b_wins) return {value, extreme<true>(a.index, b.index)};
  return {value, a_wins ? a.index : b.index};
}

}  // namespace dtpack::arithmetic
