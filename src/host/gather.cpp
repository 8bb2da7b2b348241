// Equal blocks at a table's offsets, by fixed-width moves.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/gather.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

template <Direction direction, class Offset>
struct Gathers {
  template <class Move>
  struct Kernel {
    static void run(std::byte* memory, std::byte* packed, const detail::Table& table,
                    std::int64_t first, std::int64_t count, std::int64_t packed_stride,
                    std::int64_t bytes) {
      const Offset* const offsets = table.entries<Offset>() + first;
      const std::int64_t scale = table.scale();
      // Loads of short blocks overlap by themselves; it is stores that would wait in turn.
      const std::int64_t ahead =
          Move::is_short && direction == Direction::pack ? count : blocks_ahead(bytes);
      std::int64_t i = 0;
      for (; i + ahead < count; ++i) {
        prefetch_block(memory + offsets[i + ahead] * scale,
                       Move::known_bytes > 0 ? Move::known_bytes : bytes);
        move_block<direction, Move>(memory + offsets[i] * scale, packed + i * packed_stride, bytes);
      }
#pragma GCC unroll 2
      for (; i < count; ++i)
        move_block<direction, Move>(memory + offsets[i] * scale, packed + i * packed_stride, bytes);
    }
  };
};

template <Direction direction>
GatherKernel select_for(bool is_wide, std::int64_t bytes, bool streaming) {
  return is_wide ? kernel_for_blocks<Gathers<direction, std::int64_t>::template Kernel>(bytes,
                                                                                        streaming)
                 : kernel_for_blocks<Gathers<direction, std::int32_t>::template Kernel>(bytes,
                                                                                        streaming);
}

GatherKernel select_gather(Direction direction, bool is_wide, std::int64_t bytes, bool streaming) {
  return direction == Direction::pack ? select_for<Direction::pack>(is_wide, bytes, streaming)
                                      : select_for<Direction::unpack>(is_wide, bytes, streaming);
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_gather);

GatherKernel gather_kernel(Direction direction, const detail::Table& table, std::int64_t bytes,
                           bool streaming) {
  return HWY_DYNAMIC_DISPATCH(select_gather)(direction, table.is_wide(), bytes, streaming);
}

}  // namespace dtpack::host
#endif
