#include "mpi/datatype/buffer.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "base/process_wide.hpp"
#include "dtpack/constructors.hpp"
#include "mpi/datatype/datatype.hpp"
#include "mpi/policy.hpp"
#include "view/view_access.hpp"

namespace dtpack::mpi {
namespace {

using detail::Nest;
using detail::ViewAccess;

MpiBuffer one_of(DatatypeCache::Value datatype, void* address) {
  MPI_Datatype handle = datatype->get();
  return {address, 1, handle, std::move(datatype)};
}

/// For the datatypes that belong to no Type.
const DatatypeCache& byte_datatypes() { return detail::process_wide<DatatypeCache>(); }

std::vector<std::int64_t> entries(const detail::Table& table) {
  std::vector<std::int64_t> values(table.size());
  for (std::int64_t i = 0; i < table.size(); ++i) values[i] = table[i];
  return values;
}

Basic word_of(std::uint64_t alignment_bits) {
  const std::uint64_t bits = alignment_bits | policy.max_word_bytes;
  if (bits % 2 != 0) return Basic::byte;
  if (bits % 4 != 0) return Basic::uint16;
  return bits % 8 != 0 ? Basic::uint32 : Basic::uint64;
}

Type describe(const Nest& nest, const Type& word);

Type describe_segments(const detail::Segments& segments, const Type& word) {
  std::vector<std::int64_t> lengths(segments.count());
  for (std::int64_t i = 0; i < segments.count(); ++i) lengths[i] = segments.length(i) / word.size();
  return hindexed(lengths, entries(segments.offsets), word);
}

Type describe_runs(const detail::Runs& runs, const Type& word) {
  std::vector<std::int64_t> offsets;
  std::vector<Type> members;
  for (const detail::Run& run : runs.items) {
    offsets.push_back(run.offset);
    members.push_back(describe(run.nest(), word));
  }
  return structure(std::vector<std::int64_t>(offsets.size(), 1), offsets, std::move(members));
}

/// A nest's bytes as words, from its first byte. Going by the plan, not by the user's type, gives
/// MPI the simplest form, and copies padding and every bit pattern just as packing does.
Type describe(const Nest& nest, const Type& word) {
  if (nest.axes.empty()) {
    if (nest.leaf.runs != nullptr) return describe_runs(*nest.leaf.runs, word);
    if (nest.leaf.segments != nullptr) return describe_segments(*nest.leaf.segments, word);
    return contiguous(nest.bytes / word.size(), word);
  }
  const detail::Axis& axis = nest.axes[0];
  const Nest inner = nest.inner();
  const std::int64_t length = inner.is_dense() ? inner.bytes / word.size() : 1;
  const Type element = inner.is_dense() ? word : describe(inner, word);
  if (axis.table != nullptr) return hindexed_block(length, entries(*axis.table), element);
  if (axis.stride_bytes >= 0) return hvector(axis.count, length, axis.stride_bytes, element);
  std::vector<std::int64_t> offsets(axis.count);
  for (std::int64_t i = 0; i < axis.count; ++i) offsets[i] = axis.offset(i);
  return hindexed_block(length, offsets, element);
}

/// One repetition of a type, which is found without a lock or a search.
struct SoleDatatype {
  DatatypeCache::Value datatype;
  std::int64_t offset;
};

MpiBuffer look_up_datatype(const View& view) {
  const detail::ViewLayout layout(view);
  return datatype_buffer(view, layout.nest(), word_of(alignment_bits(layout.nest())));
}

/// Open MPI's status holds the length, and asking for it is a tenth of what dtpack adds to a small
/// message.
template <class MpiStatus>
std::int64_t length_of(const MpiStatus& status) {
  if constexpr (requires { status._ucount; }) {
    return static_cast<std::int64_t>(status._ucount);
  } else {
    MPI_Count bytes = 0;
    DTPACK_MPI_CALL(MPI_Get_elements_x, &status, MPI_BYTE, &bytes);
    return bytes;
  }
}

}  // namespace

MpiBuffer dense_buffer(void* address, std::int64_t size) {
  if (size <= max_count) return {address, static_cast<int>(size)};
  const auto all_bytes = [&] { return contiguous(size, byte); };
  return one_of(byte_datatypes().get(std::array{size}, all_bytes), address);
}

MpiBuffer guarded_buffer(void* address, std::int64_t size, std::int64_t last_offset) {
  const auto bytes_and_last = [&] { return hindexed({size, 1}, {0, last_offset}, byte); };
  return one_of(byte_datatypes().get(std::array{size, last_offset}, bytes_and_last), address);
}

MpiBuffer guarded_buffer(void* address, std::int64_t size) {
  // Written only by overlong messages, and never read. No buffer can run on into the last byte.
  static std::array<std::byte, 3> spare;
  if (size == 0) return guarded_buffer(spare.data(), 1);
  return guarded_buffer(
      address, size,
      reinterpret_cast<std::intptr_t>(&spare.back()) - reinterpret_cast<std::intptr_t>(address));
}

// Open MPI unpacks two blocks with a gap between them much faster than a list of blocks.
MpiBuffer guarded_buffer(std::span<std::byte> guarded_bytes) {
  constexpr std::int64_t gap = std::tuple_size_v<GuardedBytes<0>>;
  const std::int64_t block = (std::ssize(guarded_bytes) - gap) / 2;
  const auto block_and_gap = [&] { return resized(contiguous(block, byte), 0, block + gap); };
  MpiBuffer wire =
      one_of(byte_datatypes().get(std::array{block}, block_and_gap), guarded_bytes.data());
  wire.count = 2;
  return wire;
}

std::int64_t bytes_in(const MPI_Status& status) { return length_of(status); }

bool has_negative_stride(const Nest& nest) {
  const auto steps_back = [](const detail::Axis& axis) { return axis.stride_bytes < 0; };
  if (std::ranges::any_of(nest.axes, steps_back)) return true;
  return nest.leaf.runs != nullptr &&
         std::ranges::any_of(nest.leaf.runs->items, has_negative_stride, &detail::Run::nest);
}

const detail::Node* sole_type(const View& view) {
  const detail::Node* const type = detail::TypeAccess::derived_node(ViewAccess::element(view));
  const bool is_sole = type != nullptr && view.size() == type->summary.size &&
                       ViewAccess::selection(view) == nullptr;
  return is_sole ? type : nullptr;
}

MpiBuffer datatype_buffer(const View& view) {
  const detail::Node* const type = sole_type(view);
  if (type == nullptr) return look_up_datatype(view);
  const auto& [datatype, offset] = type->attachments.get<SoleDatatype>([&] {
    return SoleDatatype{look_up_datatype(view).kept, detail::ViewLayout(view).nest().offset};
  });
  // The end of an earlier session has freed it.
  if (datatype->get() == MPI_DATATYPE_NULL) return look_up_datatype(view);
  return {ViewAccess::pointer(view, offset), 1, datatype->get()};
}

MpiBuffer datatype_buffer(const View& view, const Nest& nest, Basic word) {
  // Among the views of one element type, the loops and the leaf's length tell layouts apart.
  std::array<std::int64_t, 2 * detail::max_axes + 2> key;  // NOLINT(*-member-init)
  std::size_t length = 0;
  key[length++] = static_cast<std::int64_t>(word);
  key[length++] = nest.leaf.bytes;
  for (const detail::Axis& axis : nest.axes) {
    key[length++] = axis.count;
    key[length++] = axis.stride_bytes;
  }
  const auto& cache = detail::node_of(ViewAccess::element(view)).attachments.get<DatatypeCache>([] {
    return DatatypeCache();
  });
  return one_of(cache.get({key.data(), length}, [&] { return describe(nest, word); }),
                ViewAccess::pointer(view, nest.offset));
}

}  // namespace dtpack::mpi
