#include "dtpack/type.hpp"

#include "type/node.hpp"

namespace dtpack {

namespace {

using detail::Node;
using detail::node_of;

/// Deletes a node, and those that only it held, one after another instead of recursively: the last
/// holder of a deep type may be a thread with little stack.
void destroy(const Node* node) noexcept {
  thread_local const Node* waiting = nullptr;
  thread_local bool is_destroying = false;
  // A count that has reached zero is free to link the list, which thus needs no memory.
  node->references.store(reinterpret_cast<std::intptr_t>(waiting), std::memory_order_relaxed);
  waiting = node;
  if (std::exchange(is_destroying, true)) return;
  while (const Node* next = waiting) {
    waiting = reinterpret_cast<const Node*>(next->references.load(std::memory_order_relaxed));
    delete next;
  }
  is_destroying = false;
}

}  // namespace

void Type::retain() const noexcept { node_->references.fetch_add(1, std::memory_order_relaxed); }

void Type::release() const noexcept {
  if (node_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy(node_);
}

// NOLINTBEGIN(bugprone-exception-escape): only the one allocation of the basic types could throw.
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
// NOLINTEND(bugprone-exception-escape)

}  // namespace dtpack
