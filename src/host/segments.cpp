// Blocks of differing lengths, visited in an order that makes the branch on the length predictable.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/segments.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

template <bool streaming>
struct AnyMove {
  static HWY_INLINE void copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
    if (bytes < 16) {
      if (bytes >= 8) return OverlappingMove<8>::copy(to, from, bytes);
      if (bytes >= 4) return OverlappingMove<4>::copy(to, from, bytes);
      if (bytes >= 2) return OverlappingMove<2>::copy(to, from, bytes);
      return ExactMove<1>::copy(to, from, bytes);
    }
    if (bytes < 32) return OverlappingMove<16>::copy(to, from, bytes);
    if (bytes < 64) return OverlappingMove<32>::copy(to, from, bytes);
    if (streaming && bytes >= streaming_min_block_bytes)
      return StreamingMove::copy(to, from, bytes);
    LongMove::copy(to, from, bytes);
  }
};

template <Direction direction, class Offset, bool streaming>
void move_segments(std::byte* memory, std::byte* packed, const detail::Segments& segments,
                   std::int64_t first, std::int64_t end) {
  constexpr std::int64_t group_size = detail::Segments::group_size;
  const Offset* const offsets = segments.offsets.entries<Offset>();
  const Offset* const starts = segments.starts.entries<Offset>();
  const std::uint8_t* const order = segments.order.data();
  const std::int64_t first_start = starts[first];
  const auto move_one = [=](std::int64_t i) HWY_ATTR {
    move_block<direction, AnyMove<streaming>>(
        memory + offsets[i], packed + (starts[i] - first_start), starts[i + 1] - starts[i]);
  };
  for (std::int64_t group = first / group_size * group_size; group < end; group += group_size) {
    const std::int64_t group_end = std::min(group + group_size, segments.count());
    if (group >= first && group_end <= end) {
      for (std::int64_t i = group; i < group_end; ++i) move_one(group + order[i]);
    } else {
      for (std::int64_t i = std::max(group, first); i < std::min(group_end, end); ++i) move_one(i);
    }
  }
}

template <Direction direction>
SegmentsKernel select_for(bool is_wide, bool streaming) {
  if (is_wide) {
    return streaming ? move_segments<direction, std::int64_t, true>
                     : move_segments<direction, std::int64_t, false>;
  }
  return streaming ? move_segments<direction, std::int32_t, true>
                   : move_segments<direction, std::int32_t, false>;
}

SegmentsKernel select_segments(Direction direction, bool is_wide, bool streaming) {
  return direction == Direction::pack ? select_for<Direction::pack>(is_wide, streaming)
                                      : select_for<Direction::unpack>(is_wide, streaming);
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_segments);

SegmentsKernel segments_kernel(Direction direction, const detail::Segments& segments,
                               bool streaming) {
  return HWY_DYNAMIC_DISPATCH(select_segments)(direction, segments.offsets.is_wide(), streaming);
}

}  // namespace dtpack::host
#endif
