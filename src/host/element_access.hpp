#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "arithmetic/combine.hpp"

namespace dtpack::host {

template <class T>
DTPACK_PORTABLE T load_element(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
DTPACK_PORTABLE void store_element(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

template <class T, Op op>
DTPACK_PORTABLE void combine_element(std::byte* to, const std::byte* from) {
  store_element(to, arithmetic::combine<op>(load_element<T>(to), load_element<T>(from)));
}

/// The sign matters only to min and max, so other ops share the unsigned type's code.
template <class T, Op op>
using Representative =
    std::conditional_t<arithmetic::is_integer<T> && op != Op::min && op != Op::max,
                       arithmetic::Unsigned<sizeof(T)>, T>;

}  // namespace dtpack::host
