#include "dtpack/type.hpp"

#include "type/node.hpp"

namespace dtpack {

using detail::node_of;

void Type::retain() const noexcept { node_->references.fetch_add(1, std::memory_order_relaxed); }

void Type::release() const noexcept {
  if (node_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) delete node_;
}

std::int64_t Type::size() const noexcept { return node_of(*this).summary.size; }
std::int64_t Type::lb() const noexcept { return node_of(*this).summary.lb; }
std::int64_t Type::extent() const noexcept { return node_of(*this).summary.extent(); }
std::int64_t Type::true_lb() const noexcept { return node_of(*this).summary.true_lb; }
std::int64_t Type::elements() const noexcept { return node_of(*this).summary.elements; }
std::optional<Basic> Type::basic() const noexcept { return node_of(*this).summary.basic; }

std::int64_t Type::true_extent() const noexcept {
  const detail::Summary& summary = node_of(*this).summary;
  return summary.true_ub - summary.true_lb;
}

}  // namespace dtpack
