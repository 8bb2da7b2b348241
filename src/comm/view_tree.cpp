#include "comm/view_tree.hpp"

#include <cstdlib>
#include <tuple>
#include <utility>
#include <vector>

#include "comm/signature_hash.hpp"
#include "view/nest_overlap.hpp"

namespace dtpack::detail {
namespace {

using TreeNode = ViewTree::Node;

std::uintptr_t number_of(const TreeNode* node) { return reinterpret_cast<std::uintptr_t>(node); }

bool precedes(const TreeNode& a, const TreeNode& b) {
  return std::pair(a.own.bounds.begin, number_of(&a)) <
         std::pair(b.own.bounds.begin, number_of(&b));
}

TreeNode* updated(TreeNode* node) {
  node->subtree = node->own;
  for (const TreeNode* child : {node->left, node->right}) {
    if (child != nullptr) node->subtree.include(child->subtree);
  }
  return node;
}

std::pair<TreeNode*, TreeNode*> split_at(TreeNode* top, const TreeNode& key) {
  if (top == nullptr) return {};
  if (precedes(*top, key)) {
    const auto [before, after] = split_at(top->right, key);
    top->right = before;
    return {updated(top), after};
  }
  const auto [before, after] = split_at(top->left, key);
  top->left = after;
  return {before, updated(top)};
}

/// A hash of a node's address serves as its random priority.
bool outranks(const TreeNode* a, const TreeNode* b) {
  return mix(0, number_of(a)) > mix(0, number_of(b));
}

TreeNode* join(TreeNode* before, TreeNode* after) {
  if (before == nullptr || after == nullptr) return before != nullptr ? before : after;
  if (outranks(before, after)) {
    before->right = join(before->right, after);
    return updated(before);
  }
  after->left = join(before, after->left);
  return updated(after);
}

TreeNode* without(TreeNode* top, const TreeNode& node) {
  if (top == &node) return join(top->left, top->right);
  TreeNode*& child = precedes(node, *top) ? top->left : top->right;
  child = without(child, node);
  return updated(top);
}

void find_under(TreeNode* top, const BoundingBox& box, std::vector<TreeNode*>& found) {
  for (; top != nullptr && top->subtree.meets(box); top = top->right) {
    find_under(top->left, box, found);
    if (top->own.meets(box)) found.push_back(top);
  }
}

}  // namespace

BoundingBox::BoundingBox(AddressRange its_bounds, std::span<const Axis> axes) : bounds(its_bounds) {
  const auto step_of = [](const Axis& axis) {
    return static_cast<std::uintptr_t>(std::abs(axis.stride_bytes));
  };
  std::uintptr_t row = 0;
  for (const Axis& axis : axes) row = std::max(row, step_of(axis));
  if (row == 0) return;
  std::uintptr_t width = bounds.end - bounds.begin;
  for (const Axis& axis : axes) width -= step_of(axis) == row ? (axis.count - 1) * row : 0;
  if (width >= row) return;
  row_bytes = row;
  in_row = {bounds.begin % row, bounds.begin % row + width};
}

void BoundingBox::include(const BoundingBox& other) {
  bounds = hull_of(bounds, other.bounds);
  in_row = hull_of(in_row, other.in_row);
  if (row_bytes != other.row_bytes) row_bytes = 0;
}

bool BoundingBox::meets(const BoundingBox& other) const {
  if (!intersects(bounds, other.bounds)) return false;
  return row_bytes == 0 || row_bytes != other.row_bytes || intersects(in_row, other.in_row) ||
         in_row.end > other.in_row.begin + row_bytes || other.in_row.end > in_row.begin + row_bytes;
}

View ViewPart::view() const {
  const Selection* const selection = ViewAccess::selection(*whole);
  if (selection == nullptr) return *whole;
  const auto all = ViewAccess::dimensions(*whole);
  std::vector slice(all.begin(), all.end());
  slice[selection->dimension].count = 1;
  return ViewAccess::make(
      ViewAccess::pointer(*whole, index * slice[selection->dimension].stride_bytes),
      ViewAccess::element(*whole), slice, {.memory = Memory::host});
}

ViewTree::Node::Node(const ViewPart& its_part, std::string_view its_call)
    : part(its_part), call(its_call) {
  const View view = part.view();
  own.bounds = ViewAccess::bounds(view);
  layout_hash = node_of(ViewAccess::element(view)).serial;
  for (const auto [count, stride_bytes] : ViewAccess::dimensions(view))
    layout_hash = mix(mix(layout_hash, count), stride_bytes);
  if (ViewAccess::known_dense(view)) return;
  const ViewLayout layout(view);
  own = {own.bounds, layout.nest().axes};
  is_regular = detail::is_regular(layout.nest());
}

void ViewTree::insert(Node& node) noexcept {
  Node** place = &root_;
  while (*place != nullptr && outranks(*place, &node)) {
    (*place)->subtree.include(node.own);
    place = precedes(node, **place) ? &(*place)->left : &(*place)->right;
  }
  std::tie(node.left, node.right) = split_at(*place, node);
  *place = updated(&node);
}

void ViewTree::erase(const Node& node) noexcept { root_ = without(root_, node); }

void ViewTree::find(const BoundingBox& box, std::vector<Node*>& found) const {
  find_under(root_, box, found);
}

}  // namespace dtpack::detail
