#include "comm/mpi/file_layout.hpp"

#include "dtpack/inspect.hpp"
#include "move/view_access.hpp"
#include "plan/blocks.hpp"
#include "plan/compile.hpp"
#include "type/fail.hpp"

namespace dtpack::mpi {
namespace {

using detail::fail;

/// MPI itself will visit every block, so this may too.
void require_ascending(std::string_view call, const Type& type, const detail::Nest& nest,
                       bool writes) {
  std::int64_t packed = 0;
  std::int64_t end = nest.offset;
  for_each_block(nest, 0, nest.bytes, [&](std::int64_t offset, std::int64_t length) {
    if (offset < end) {
      const std::int64_t before = Typemap(type)[elements_in(type, packed) - 1].displacement;
      if (offset < before) {
        fail(ErrorCode::invalid_argument, call, ": the file layout goes back from displacement ",
             before, " to ", offset, ", and MPI forbids decreasing offsets in a file");
      }
      if (writes) {
        fail(ErrorCode::overlap, call, ": the file layout writes displacement ", offset, " twice");
      }
    }
    packed += length;
    end = offset + length;
    return true;
  });
}

}  // namespace

FileLayout::FileLayout(std::string_view call, const Type& type, std::int64_t offset_bytes,
                       bool writes) {
  if (type.size() == 0) return;
  const detail::Checked checked{call};
  first_byte = checked.add(offset_bytes, type.true_lb());
  end_byte = checked.add(first_byte, type.true_extent());
  if (first_byte < 0) {
    fail(ErrorCode::out_of_range, call, ": the file layout starts at the negative offset ",
         first_byte);
  }
  const detail::Nest nest = plan_of(detail::node_of(type)).root.nest();
  require_ascending(call, type, nest, writes);
  if (nest.is_dense()) return;
  static constexpr std::byte no_memory{};
  file_type = datatype_wire(View(&no_memory, type, 1, {.memory = Memory::host}), nest, Basic::byte);
}

}  // namespace dtpack::mpi
