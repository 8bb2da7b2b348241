// Arrays of small structs in one pass, with a mask for each field.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/fields.cpp"
#include <hwy/foreach_target.h>

#include "host/block_moves-inl.hpp"
#include "host/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace dtpack::host::HWY_NAMESPACE {
namespace {

/// There are no registers for the offsets of more.
constexpr std::size_t max_masked_fields = 5;

template <std::size_t field_count>
void copy_fields(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t to_stride,
                 std::int64_t from_stride, const Field* fields) {
  std::array<Field, field_count> own{};
  std::array<Mask, field_count> masks{};
  for (std::size_t f = 0; f < field_count; ++f) {
    own[f] = fields[f];
    masks[f] = hn::FirstN(Bytes(), fields[f].bytes);
  }
  for (; count > 0; --count, to += to_stride, from += from_stride) {
#pragma GCC unroll 8
    for (std::size_t f = 0; f < field_count; ++f)
      copy_masked(to + own[f].to, from + own[f].from, masks[f]);
  }
}

template <std::size_t field_count = 2>
FieldsKernel select_count([[maybe_unused]] std::size_t wanted) {
  if constexpr (has_byte_masks && field_count <= max_masked_fields) {
    return wanted == field_count ? copy_fields<field_count> : select_count<field_count + 1>(wanted);
  }
  return nullptr;
}

FieldsKernel select_fields(std::span<const Field> fields) {
  for (const Field& field : fields) {
    if (field.bytes > vector_bytes) return nullptr;
  }
  return select_count(fields.size());
}

}  // namespace
}  // namespace dtpack::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtpack::host {

HWY_EXPORT(select_fields);

FieldsKernel fields_kernel(std::span<const Field> fields) {
  return HWY_DYNAMIC_DISPATCH(select_fields)(fields);
}

}  // namespace dtpack::host
#endif
