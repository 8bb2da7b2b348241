// Blocks of differing lengths.
#include "host/walk.hpp"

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
  for_each_segment<Offset>(segments, memory, packed, first, end,
                           [](std::byte* block, std::byte* slot, std::int64_t bytes) HWY_ATTR {
                             move_block<direction, AnyMove<streaming>>(block, slot, bytes);
                           });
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
