// Evenly spaced blocks, by fixed-width moves.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/strided.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/kernels.hpp"
#include "host/opaque.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

/// Calls `body(to, from)` at each block of a line.
template <class Body>
HWY_INLINE void for_each_short(std::byte* to, const std::byte* from, std::int64_t count,
                               std::int64_t to_stride, std::int64_t from_stride, const Body& body) {
  for (; count >= 4; count -= 4) {
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k, advance(to, to_stride), advance(from, from_stride)) body(to, from);
    make_opaque(to, from, count);
  }
  for (; count > 0; --count, advance(to, to_stride), advance(from, from_stride)) {
    body(to, from);
    make_opaque(to, from, count);
  }
}

template <class Move>
struct Strided {
  static void run(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t to_stride,
                  std::int64_t from_stride, std::int64_t bytes) {
    if constexpr (Move::is_short) {
      for_each_short(to, from, count, to_stride, from_stride,
                     [bytes](std::byte* target, const std::byte* source)
                         HWY_ATTR { Move::copy(target, source, bytes); });
    } else {
      for (std::int64_t i = 0; i < count; ++i)
        Move::copy(to + i * to_stride, from + i * from_stride, bytes);
    }
  }
};

template <class Move>
struct Fetching {
  static void run(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t to_stride,
                  std::int64_t from_stride, std::int64_t bytes, Lead lead) {
    if constexpr (!Move::is_short) {
      for (std::int64_t i = 0; i < count; ++i)
        Move::copy(to + i * to_stride, from + i * from_stride, bytes, lead);
    } else if (std::abs(to_stride) > std::abs(from_stride)) {
      for_each_short(to, from, count, to_stride, from_stride,
                     [=](std::byte* target, const std::byte* source) HWY_ATTR {
                       prefetch_short<Move>(target + lead.to, bytes);
                       Move::copy(target, source, bytes);
                     });
    } else {
      for_each_short(to, from, count, to_stride, from_stride,
                     [=](std::byte* target, const std::byte* source) HWY_ATTR {
                       prefetch_short<Move>(source + lead.from, bytes);
                       Move::copy(target, source, bytes);
                     });
    }
  }
};

StridedKernel select_strided(std::int64_t bytes, bool streaming) {
  return kernel_for_blocks<Strided>(bytes, streaming);
}

FetchingKernel select_fetching(std::int64_t bytes, bool streaming) {
  return kernel_for_blocks<Fetching>(bytes, streaming);
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_strided);
HWY_EXPORT(select_fetching);

StridedKernel strided_kernel(std::int64_t bytes, bool streaming) {
  return HWY_DYNAMIC_DISPATCH(select_strided)(bytes, streaming);
}

FetchingKernel fetching_kernel(std::int64_t bytes, bool streaming) {
  return HWY_DYNAMIC_DISPATCH(select_fetching)(bytes, streaming);
}

}  // namespace dtpack::host
#endif
