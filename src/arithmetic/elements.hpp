// The C++ type that stands for each basic type in arithmetic, and the ops that it has.
#pragma once

#include <cfloat>
#include <cstdint>
#include <type_traits>

#include "arithmetic/small_floats.hpp"
#include "dtpack/basic.hpp"
#include "dtpack/op.hpp"

namespace dtpack::arithmetic {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

/// The unsigned integer of `bytes`.
template <std::size_t bytes>
using Unsigned = std::conditional_t<
    bytes == 1, std::uint8_t,
    std::conditional_t<bytes == 2, std::uint16_t,
                       std::conditional_t<bytes == 4, std::uint32_t,
                                          std::conditional_t<bytes == 8, std::uint64_t, UInt128>>>>;

template <class Part>
struct Complex {
  Part real;
  Part imaginary;
};

template <class ValueType, class IndexType = std::int32_t>
struct Pair {
  using Value = ValueType;
  using Index = IndexType;
  Value value;
  Index index;
};

/// The groups of types, which decide the ops. They are MPI's, except that `bool` has its own.
enum class Group : std::uint8_t { integer, real, complex, boolean, logical, byte, pair };

template <class T, Group group_value>
struct Element {
  using Type = T;
  static constexpr Group group = group_value;
};

template <class T, Group group>
inline constexpr bool has_atomics =
    (group == Group::integer || group == Group::real) && sizeof(T) <= 8;

template <Op op_value>
struct OpTag {
  static constexpr Op op = op_value;
};

/// Calls `visit(OpTag<op>())` if the group has `op`, and says whether it did.
template <Group group, class Visit>
DTPACK_PORTABLE bool visit_op(Op op, const Visit& visit) {
  constexpr bool is_integer = group == Group::integer;
  if constexpr (is_integer || group == Group::real || group == Group::complex) {
    if (op == Op::sum) return visit(OpTag<Op::sum>()), true;
    if (op == Op::prod) return visit(OpTag<Op::prod>()), true;
  }
  if constexpr (is_integer || group == Group::real) {
    if (op == Op::min) return visit(OpTag<Op::min>()), true;
    if (op == Op::max) return visit(OpTag<Op::max>()), true;
  }
  if constexpr (group == Group::boolean) {
    // As in NumPy and PyTorch.
    if (op == Op::sum || op == Op::max) op = Op::lor;
    if (op == Op::prod || op == Op::min) op = Op::land;
  }
  if constexpr (is_integer || group == Group::boolean || group == Group::logical) {
    if (op == Op::land) return visit(OpTag<Op::land>()), true;
    if (op == Op::lor) return visit(OpTag<Op::lor>()), true;
    if (op == Op::lxor) return visit(OpTag<Op::lxor>()), true;
  }
  if constexpr (is_integer || group == Group::byte) {
    if (op == Op::band) return visit(OpTag<Op::band>()), true;
    if (op == Op::bor) return visit(OpTag<Op::bor>()), true;
    if (op == Op::bxor) return visit(OpTag<Op::bxor>()), true;
  }
  if constexpr (group == Group::pair) {
    if (op == Op::minloc) return visit(OpTag<Op::minloc>()), true;
    if (op == Op::maxloc) return visit(OpTag<Op::maxloc>()), true;
  }
  return false;
}

// clang-format off

/// Calls `visit(Element<T, Group::real>())` if `basic` converts, and says whether it did.
template <class Visit>
DTPACK_PORTABLE bool visit_convertible(Basic basic, const Visit& visit) {
  switch (basic) {
    case Basic::float16:  visit(Element<Float16, Group::real>()); return true;
    case Basic::bfloat16: visit(Element<BFloat16, Group::real>()); return true;
    case Basic::float32:  visit(Element<float, Group::real>()); return true;
    case Basic::float64:  visit(Element<double, Group::real>()); return true;
    default: return false;
  }
}

/// The same for each type that has ops on both the host and the device.
template <class Visit>
DTPACK_PORTABLE bool visit_portable(Basic basic, const Visit& visit) {
  switch (basic) {
    case Basic::byte:       visit(Element<std::uint8_t, Group::byte>()); return true;
    case Basic::int8:       visit(Element<std::int8_t, Group::integer>()); return true;
    case Basic::int16:      visit(Element<std::int16_t, Group::integer>()); return true;
    case Basic::int32:      visit(Element<std::int32_t, Group::integer>()); return true;
    case Basic::c_long:
    case Basic::int64:      visit(Element<std::int64_t, Group::integer>()); return true;
    case Basic::int128:     visit(Element<Int128, Group::integer>()); return true;
    case Basic::uint8:      visit(Element<std::uint8_t, Group::integer>()); return true;
    case Basic::uint16:     visit(Element<std::uint16_t, Group::integer>()); return true;
    case Basic::uint32:     visit(Element<std::uint32_t, Group::integer>()); return true;
    case Basic::c_ulong:
    case Basic::uint64:     visit(Element<std::uint64_t, Group::integer>()); return true;
    case Basic::boolean:    visit(Element<std::uint8_t, Group::boolean>()); return true;
    case Basic::logical16:  visit(Element<std::uint16_t, Group::logical>()); return true;
    case Basic::logical32:  visit(Element<std::uint32_t, Group::logical>()); return true;
    case Basic::logical64:  visit(Element<std::uint64_t, Group::logical>()); return true;
    case Basic::logical128: visit(Element<UInt128, Group::logical>()); return true;
    case Basic::complex32:  visit(Element<Complex<Float16>, Group::complex>()); return true;
    case Basic::complex64:  visit(Element<Complex<float>, Group::complex>()); return true;
    case Basic::complex128: visit(Element<Complex<double>, Group::complex>()); return true;
    case Basic::short_int:  visit(Element<Pair<std::int16_t>, Group::pair>()); return true;
    case Basic::two_int:    visit(Element<Pair<std::int32_t>, Group::pair>()); return true;
    case Basic::long_int:   visit(Element<Pair<std::int64_t>, Group::pair>()); return true;
    case Basic::float_int:  visit(Element<Pair<float>, Group::pair>()); return true;
    case Basic::double_int: visit(Element<Pair<double>, Group::pair>()); return true;
    case Basic::two_float:  visit(Element<Pair<float, float>, Group::pair>()); return true;
    case Basic::two_double: visit(Element<Pair<double, double>, Group::pair>()); return true;
    default: return visit_convertible(basic, visit);
  }
}

#ifndef __CUDACC__

#if LDBL_MANT_DIG == 113
using Float128 = long double;
#else
__extension__ using Float128 = __float128;
#endif

/// The same for each type that has ops on the host.
template <class Visit>
bool visit_any(Basic basic, const Visit& visit) {
  switch (basic) {
    case Basic::long_double:         visit(Element<long double, Group::real>()); return true;
    case Basic::float128:            visit(Element<Float128, Group::real>()); return true;
    case Basic::complex_long_double: visit(Element<Complex<long double>, Group::complex>()); return true;
    case Basic::complex256:          visit(Element<Complex<Float128>, Group::complex>()); return true;
    case Basic::long_double_int:     visit(Element<Pair<long double>, Group::pair>()); return true;
    default: return visit_portable(basic, visit);
  }
}

#endif

// clang-format on

}  // namespace dtpack::arithmetic
