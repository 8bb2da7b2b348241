// Evenly spaced blocks, by fixed-width moves.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/strided.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

template <class Move>
struct Strided {
  static void run(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t to_stride,
                  std::int64_t from_stride, std::int64_t bytes) {
    std::int64_t i = 0;
    if constexpr (Move::is_short) {
      for (; i + 4 <= count; i += 4) {
        std::byte* const to_first = to + i * to_stride;
        const std::byte* const from_first = from + i * from_stride;
        Move::copy(to_first, from_first, bytes);
        Move::copy(to_first + to_stride, from_first + from_stride, bytes);
        Move::copy(to_first + 2 * to_stride, from_first + 2 * from_stride, bytes);
        Move::copy(to_first + 3 * to_stride, from_first + 3 * from_stride, bytes);
      }
    }
    for (; i < count; ++i) Move::copy(to + i * to_stride, from + i * from_stride, bytes);
  }
};

template <class Move>
struct FarStrided {
  static void run(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t to_stride,
                  std::int64_t from_stride, std::int64_t bytes) {
    const bool to_is_far = std::abs(to_stride) > std::abs(from_stride);
    const std::byte* const far = to_is_far ? to : from;
    const std::int64_t far_stride = to_is_far ? to_stride : from_stride;
    const std::int64_t ahead = blocks_ahead(bytes);
    for (std::int64_t i = 0; i < count; ++i) {
      if (i + ahead < count)
        prefetch_block(far + (i + ahead) * far_stride,
                       Move::known_bytes > 0 ? Move::known_bytes : bytes);
      Move::copy(to + i * to_stride, from + i * from_stride, bytes);
    }
  }
};

StridedKernel select_strided(std::int64_t bytes, bool streaming, bool fetches_ahead) {
  return fetches_ahead ? kernel_for_blocks<FarStrided>(bytes, streaming)
                       : kernel_for_blocks<Strided>(bytes, streaming);
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_strided);

StridedKernel strided_kernel(std::int64_t bytes, bool streaming, bool fetches_ahead) {
  return HWY_DYNAMIC_DISPATCH(select_strided)(bytes, streaming, fetches_ahead);
}

}  // namespace dtpack::host
#endif
