// Arrays of structs, a vector of each element's fields at a time.
#include <array>
#include <bit>
#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/compress.cpp"
#include <hwy/foreach_target.h>

#include "host/compress-inl.hpp"
#include "host/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

#if HWY_TARGET <= HWY_AVX3_DL

template <Direction direction>
void move_elements(std::byte* memory, std::byte* packed, std::int64_t count, std::int64_t stride,
                   std::span<const MaskedVector> vectors, std::int64_t lead) {
  if (vectors.size() == 1) {
    return move_small_elements<direction>(memory + vectors[0].offset, packed, count, stride,
                                          vectors[0].mask, lead);
  }
  struct Part {
    MaskedVector memory;
    MaskedVector packed;
  };
  std::array<Part, max_masked_vectors> room;  // NOLINT(*-member-init): filled as far as it is read
  const std::span<Part> parts(room.data(), vectors.size());
  std::int64_t element_bytes = 0;
  for (std::size_t v = 0; v < vectors.size(); ++v) {
    const int bytes = std::popcount(vectors[v].mask);
    parts[v] = {vectors[v], {element_bytes, first_bytes(bytes)}};
    element_bytes += bytes;
  }
  for (; count > 0; --count, advance(memory, stride), packed += element_bytes) {
    for (const Part& part : parts) {
      if (lead != 0) {
        __builtin_prefetch(memory + part.memory.offset + lead);
        __builtin_prefetch(packed + part.packed.offset + prefetch_lead_bytes);
      }
      move_masked<direction>(memory + part.memory.offset, packed + part.packed.offset,
                             part.memory.mask, part.packed.mask);
    }
  }
}

CompressKernel select_compress(Direction direction) {
  return direction == Direction::pack ? move_elements<Direction::pack>
                                      : move_elements<Direction::unpack>;
}

#else

CompressKernel select_compress(Direction /*direction*/) { return nullptr; }

#endif

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_compress);

CompressKernel compress_kernel(Direction direction) {
  return HWY_DYNAMIC_DISPATCH(select_compress)(direction);
}

}  // namespace dtpack::host
#endif
