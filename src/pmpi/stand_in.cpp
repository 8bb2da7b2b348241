#include "pmpi/stand_in.hpp"

#include <array>
#include <unordered_map>
#include <vector>

#include "base/process_wide.hpp"
#include "dtpack/constructors.hpp"
#include "mpi/policy.hpp"
#include "type/node.hpp"

namespace dtpack::pmpi {
namespace {

using detail::Node;
using detail::node_of;

/// The size of the type's elements, if they are all of one basic type without a gap, and otherwise
/// 0. A pair such as MPI_2INT is one element, since MPICH cannot cut it.
std::int64_t element_size(const Node& node) {
  if (!node.summary.basic) return 0;
  const Type element(*node.summary.basic);
  return element.size() == element.extent() ? element.size() : 0;
}

/// Makes types with the same signatures and no gaps.
class Compactor {
 public:
  Type compact(const Type& type) {
    const Node& node = node_of(type);
    if (node.is_scalar()) return type;
    if (const auto known = made_.find(&node); known != made_.end()) return known->second;
    return made_.emplace(&node, resized(without_gaps(node), 0, type.size())).first->second;
  }

 private:
  Type without_gaps(const Node& node) {
    if (const std::int64_t size = element_size(node); size > 0)
      return contiguous(node.summary.size / size, *node.summary.basic);
    if (node.array || node.members.size() == 1) {
      const Type& element = node.array ? node.array->element : node.members[0];
      return contiguous(node.summary.size / element.size(), compact(element));
    }
    std::vector<std::int64_t> lengths;
    std::vector<std::int64_t> offsets;
    std::vector<Type> members;
    for (std::int64_t i = 0, offset = 0; i < node.count; ++i) {
      lengths.push_back(node.length(i));
      offsets.push_back(offset);
      members.push_back(compact(node.member(i)));
      offset += node.length(i) * node.member(i).size();
    }
    return structure(lengths, offsets, std::move(members));
  }

  std::unordered_map<const Node*, Type> made_;
};

}  // namespace

bool needs_signature(const Type& type) {
  if (mpi::policy.fragment_alignment == 0) return false;
  const std::int64_t size = element_size(node_of(type));
  return size == 0 || mpi::policy.fragment_alignment % size != 0;
}

mpi::DatatypeCache::Value stand_in_for(const Type& type) {
  struct StandIns : mpi::DatatypeCache {};
  if (needs_signature(type)) {
    const auto& cache = node_of(type).attachments.get<StandIns>([] { return StandIns(); });
    return cache.get({}, [&] { return Compactor().compact(type); });
  }
  // Types of one size get one handle, which lets Open MPI copy a rank's own block directly.
  return detail::process_wide<StandIns>().get(std::array{type.size()},
                                              [&] { return contiguous(type.size(), byte); });
}

}  // namespace dtpack::pmpi
