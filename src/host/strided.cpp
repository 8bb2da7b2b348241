// Evenly spaced blocks, by fixed-width moves.
#include <cstring>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/strided.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/kernels.hpp"
#include "host/opaque.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

/// Calls `body(to, from)` at each block of a line, and `before(to, from)` at each group of short
/// ones.
template <class Move, class Body, class Before>
HWY_INLINE void for_each_block(std::byte* to, const std::byte* from, Plane::Loop line,
                               const Body& body, const Before& before) {
  auto [count, to_stride, from_stride] = line;
  for (; Move::is_short && count >= group_blocks; count -= group_blocks) {
    before(to, from);
#pragma GCC unroll 4
    for (int k = 0; k < group_blocks; ++k, advance(to, to_stride), advance(from, from_stride))
      body(to, from);
    make_opaque(to, from, count);
  }
  for (; count > 0; --count, advance(to, to_stride), advance(from, from_stride)) {
    body(to, from);
    make_opaque(to, from, count);
  }
}

/// Strided stores from a vector register are up to a fifth faster on Zen than from an integer one.
template <class Move>
HWY_INLINE void scatter_block(std::byte* to, const std::byte* from, std::int64_t bytes) {
  if constexpr (std::is_same_v<Move, ExactMove<4>> || std::is_same_v<Move, ExactMove<8>>) {
    std::conditional_t<Move::most_bytes == 4, float, double> value = 0;
    std::memcpy(&value, from, sizeof value);
#if HWY_ARCH_X86_64
    asm("" : "+x"(value));
#endif
    std::memcpy(to, &value, sizeof value);
  } else {
    Move::copy(to, from, bytes);
  }
}

constexpr auto nothing = [](std::byte* /*to*/, const std::byte* /*from*/) HWY_ATTR {};

template <class Move>
struct Strided {
  static void run(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t to_stride,
                  std::int64_t from_stride, std::int64_t bytes) {
    const auto copy = [bytes](std::byte* target, const std::byte* source)
                          HWY_ATTR { Move::copy(target, source, bytes); };
    for_each_block<Move>(to, from, {count, to_stride, from_stride}, copy, nothing);
  }
};

template <class Move>
struct Planar {
  [[gnu::flatten]] static void run(std::byte* to, const std::byte* from, const Plane& plane) {
    const Plane::Loop lines = plane.lines;
    const Plane::Loop blocks = plane.blocks;
    const std::int64_t bytes = plane.bytes;
    const Lead lead = plane.lead;
    const bool has_lead = lead.to != 0 || lead.from != 0;
    const auto walk = [&](const auto& body, const auto& before) HWY_ATTR {
      for (std::int64_t left = lines.count; left > 0; --left) {
        for_each_block<Move>(to, from, blocks, body, before);
        advance(to, lines.to_stride);
        advance(from, lines.from_stride);
      }
    };
    const auto copy = [=](std::byte* target, const std::byte* source)
                          HWY_ATTR { Move::copy(target, source, bytes); };

    if constexpr (!Move::is_short) {
      if (!has_lead) return walk(copy, nothing);
      walk([=](std::byte* target, const std::byte* source)
               HWY_ATTR { Move::copy(target, source, bytes, lead); },
           nothing);
    } else if (std::abs(blocks.to_stride) > std::abs(blocks.from_stride)) {
      // Without a lead, nothing says that what follows the source is this move's.
      const std::byte* const last = from + (lines.count - 1) * lines.from_stride +
                                    (blocks.count - 1) * blocks.from_stride +
                                    (has_lead ? prefetch_lead_bytes : 0);
      const auto fetch_source = [last](std::byte* /*target*/, const std::byte* source)
                                    HWY_ATTR { prefetch_dense<Move>(source, last); };
      const auto scatter = [=](std::byte* target, const std::byte* source)
                               HWY_ATTR { scatter_block<Move>(target, source, bytes); };
      if (!has_lead) return walk(scatter, fetch_source);
      walk(
          [=](std::byte* target, const std::byte* source) HWY_ATTR {
            prefetch_short<Move>(target + lead.to, bytes);
            scatter(target, source);
          },
          fetch_source);
    } else {
      if (!has_lead) return walk(copy, nothing);
      walk(
          [=](std::byte* target, const std::byte* source) HWY_ATTR {
            prefetch_short<Move>(source + lead.from, bytes);
            copy(target, source);
          },
          [](std::byte* target, const std::byte* /*source*/)
              HWY_ATTR { prefetch_dense<Move>(target, target + prefetch_lead_bytes); });
    }
  }
};

StridedKernel select_strided(std::int64_t bytes, bool streaming) {
  return kernel_for_blocks<Strided>(bytes, streaming);
}

PlaneKernel select_plane(std::int64_t bytes, bool streaming) {
  return kernel_for_blocks<Planar>(bytes, streaming);
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_strided);
HWY_EXPORT(select_plane);

StridedKernel strided_kernel(std::int64_t bytes, bool streaming) {
  return HWY_DYNAMIC_DISPATCH(select_strided)(bytes, streaming);
}

PlaneKernel plane_kernel(std::int64_t bytes, bool streaming) {
  return HWY_DYNAMIC_DISPATCH(select_plane)(bytes, streaming);
}

}  // namespace dtpack::host
#endif
