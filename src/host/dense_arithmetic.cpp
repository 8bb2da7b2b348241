// Ops and conversions on contiguous elements, which the compiler vectorises for each SIMD target.
// The same scalar source serves the device, and Highway's own narrowing differs between versions.
#include "host/combiner.hpp"
#include "host/element_access.hpp"

// Unless it is inlined, one copy of Highway's dispatcher serves all files, and it may choose any
// target that the moves are compiled for.
#ifndef __OPTIMIZE__
#define HWY_WANT_AVX3_DL
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/dense_arithmetic.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

using arithmetic::Element;
using arithmetic::Group;

/// A small float is loaded as its bits, since compilers do not vectorise loads of structs.
template <class T>
using Stored = std::conditional_t<arithmetic::is_small_float<T>, std::uint16_t, T>;

template <class T, Op op, std::int64_t to_step = 1>
void combine_dense(std::byte* to, const std::byte* from, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::byte* const place = to + i * to_step * std::int64_t{sizeof(T)};
    const T target{load_element<Stored<T>>(place)};
    const T origin{load_element<Stored<T>>(from + i * sizeof(T))};
    store_element(place, arithmetic::bits_as<Stored<T>>(arithmetic::combine<op>(target, origin)));
  }
}

template <class Part>
void add_complex(std::byte* to, const std::byte* from, std::int64_t count) {
  combine_dense<Part, Op::sum>(to, from, 2 * count);
}

template <class To, class From>
void convert_dense(std::byte* to, const std::byte* from, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const From value{load_element<Stored<From>>(from + i * sizeof(From))};
    store_element(to + i * sizeof(To),
                  arithmetic::bits_as<Stored<To>>(arithmetic::convert<To>(value)));
  }
}

template <class T>
void scale_dense(std::byte* to, const std::byte* from, std::int64_t count, double weight) {
  for (std::int64_t i = 0; i < count; ++i) {
    const T value{load_element<Stored<T>>(from + i * sizeof(T))};
    store_element(to + i * sizeof(T),
                  arithmetic::bits_as<Stored<T>>(arithmetic::weighted(value, weight)));
  }
}

ScaleKernel select_scale(Basic type) {
  ScaleKernel kernel = nullptr;
  arithmetic::visit_convertible(type,
                                [&]<class T>(Element<T, Group::real>) { kernel = scale_dense<T>; });
  return kernel;
}

DenseKernel select_combine(Basic type, Op op) {
  if (op == Op::sum && type == Basic::complex64) return add_complex<float>;
  if (op == Op::sum && type == Basic::complex128) return add_complex<double>;
  DenseKernel kernel = nullptr;
  arithmetic::visit_portable(type, [&]<class T, Group group>(Element<T, group>) {
    // GCC 12 would fuse a vectorised complex product, whatever -ffp-contract says.
    if constexpr (group != Group::pair && group != Group::complex && sizeof(T) <= 8) {
      arithmetic::visit_op<group>(op, [&]<Op known>(arithmetic::OpTag<known>) {
        kernel = combine_dense<Representative<T, known>, known>;
      });
    }
  });
  return kernel;
}

DenseKernel select_backwards(Basic type) {
  DenseKernel kernel = nullptr;
  arithmetic::visit_portable(type, [&]<class T, Group group>(Element<T, group>) {
    if constexpr ((group == Group::integer || group == Group::real) && sizeof(T) <= 8)
      kernel = combine_dense<Representative<T, Op::sum>, Op::sum, -1>;
  });
  return kernel;
}

DenseKernel select_convert(Basic from, Basic to) {
  DenseKernel kernel = nullptr;
  arithmetic::visit_convertible(from, [&]<class From>(Element<From, Group::real>) {
    arithmetic::visit_convertible(to, [&]<class To>(Element<To, Group::real>) {
      if constexpr (!std::is_same_v<To, From>) kernel = convert_dense<To, From>;
    });
  });
  return kernel;
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_combine);
HWY_EXPORT(select_backwards);
HWY_EXPORT(select_convert);
HWY_EXPORT(select_scale);

DenseKernel simd_combine_kernel(Basic type, Op op) {
  return HWY_DYNAMIC_DISPATCH(select_combine)(type, op);
}

DenseKernel simd_backwards_kernel(Basic type, Op op) {
  return op == Op::sum ? HWY_DYNAMIC_DISPATCH(select_backwards)(type) : nullptr;
}

DenseKernel convert_kernel(Basic from, Basic to) {
  return HWY_DYNAMIC_DISPATCH(select_convert)(from, to);
}

ScaleKernel scale_kernel(Basic type) { return HWY_DYNAMIC_DISPATCH(select_scale)(type); }

}  // namespace dtpack::host
#endif
