#include "comm/mpi/policy.hpp"

#include <algorithm>

namespace dtpack::mpi {

bool prefers_datatype(const detail::Nest& nest) {
  if (nest.bytes < policy.datatype_min_bytes) return false;
  const bool is_strided =
      nest.leaf.is_block() &&
      std::ranges::all_of(nest.axes, [](const auto& axis) { return axis.table == nullptr; });
  const std::int64_t min_block_bytes =
      is_strided ? policy.datatype_min_strided_block_bytes : policy.datatype_min_listed_block_bytes;
  return nest.bytes / block_count(nest) >= min_block_bytes;
}

bool prefers_datatype_to_chunks(const detail::Nest& nest) {
  return prefers_datatype(nest) &&
         nest.bytes / block_count(nest) >= policy.exchange_datatype_min_block_bytes;
}

}  // namespace dtpack::mpi
