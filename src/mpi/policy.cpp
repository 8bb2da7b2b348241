#include "mpi/policy.hpp"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "host/tuning.hpp"
#include "mpi/datatype/buffer.hpp"
#include "plan/compile.hpp"

namespace dtpack::mpi {
namespace {

using detail::Nest;

/// The blocks that MPI would get in lists, and not in loops.
std::int64_t listed_blocks(const Nest& nest) {
  const auto is_list = [](const detail::Axis& axis) {
    return axis.table != nullptr || axis.stride_bytes < 0;
  };
  if (nest.leaf.segments != nullptr || std::ranges::any_of(nest.axes, is_list))
    return block_count(nest);
  if (nest.leaf.is_block()) return 0;
  // A few runs are as good as one. This may be asked for every message, so many are not visited.
  constexpr std::size_t few_runs = 32;
  if (nest.leaf.runs->items.size() > few_runs) return block_count(nest);
  std::int64_t in_leaf = 0;
  for (const detail::Run& run : nest.leaf.runs->items) in_leaf += listed_blocks(run.nest());
  return nest.bytes / nest.leaf.bytes * in_leaf;
}

bool has_long_blocks(const Nest& nest, const Policy::MinBlockBytes& least) {
  if (nest.bytes < policy.datatype_min_bytes || has_too_many_listed_blocks(nest)) return false;
  if (nest.bytes < policy.reversed_min_bytes && has_negative_stride(nest)) return false;
  const std::int64_t blocks = block_count(nest);
  const std::int64_t block_bytes = nest.bytes / blocks;
  // A whole halo's edges and corners are a list, but its faces decide its speed.
  constexpr std::int64_t blocks_for_each_listed = 3;
  if (listed_blocks(nest) > blocks / blocks_for_each_listed) return block_bytes >= least.listed;
  return block_bytes >=
         (fastest_outer_loop(nest, host::cache_line_bytes) ? least.transposed : least.strided);
}

/// Open MPI's launcher tells each rank. Asking MPI itself would be collective.
bool is_job_on_one_machine() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  const char* const all = std::getenv("OMPI_COMM_WORLD_SIZE");
  const char* const here = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  // NOLINTEND(concurrency-mt-unsafe)
  return all != nullptr && here != nullptr && std::string_view(all) == here;
}

}  // namespace

bool avoids_single_copy(std::int64_t bytes) {
  if (bytes < policy.single_copy_min_bytes || bytes > policy.slow_single_copy_max_bytes)
    return false;
  static const bool is_on_one_machine = is_job_on_one_machine();
  return is_on_one_machine;
}

bool has_too_many_listed_blocks(const Nest& nest) {
  return block_count(nest) > detail::max_table_entries && listed_blocks(nest) > 0;
}

bool prefers_datatype(const Nest& nest) { return has_long_blocks(nest, policy.beats_packing); }

bool prefers_datatype_to_chunks(const Nest& nest) {
  if (!has_long_blocks(nest, policy.beats_chunks)) return false;
  return nest.bytes > policy.quickly_packed_max_bytes ||
         nest.bytes / block_count(nest) < policy.quickly_packed_min_block_bytes;
}

}  // namespace dtpack::mpi
