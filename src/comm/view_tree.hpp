// A set of views that is searched by address, in about logarithmic time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "view/view_access.hpp"

namespace dtpack::detail {

/// The least range that holds both. An empty one adds nothing.
[[nodiscard]] inline AddressRange hull_of(AddressRange a, AddressRange b) {
  if (a.begin == a.end || b.begin == b.end) return a.begin == a.end ? b : a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

/// Where some views may have bytes. The columns of a matrix all have nearly the same bounds, so
/// their places within a row are kept too.
struct BoundingBox {
  AddressRange bounds{};
  std::uintptr_t row_bytes = 0;  ///< 0 if they have no row in common.
  AddressRange in_row{};         ///< It begins within the row, and may reach into the next.

  BoundingBox() = default;
  BoundingBox(AddressRange its_bounds, std::span<const Axis> axes);

  void include(const BoundingBox& other);
  [[nodiscard]] bool meets(const BoundingBox& other) const;
};

/// A view without run-time indices, or one slice of a view that has them.
struct ViewPart {
  const View* whole;
  std::int64_t index;

  [[nodiscard]] View view() const;
};

/// An interval tree, balanced as a treap. Its callers own the nodes, so changing it cannot fail.
class ViewTree {
 public:
  struct Node {
    Node(const ViewPart& its_part, std::string_view its_call);

    ViewPart part;
    std::string_view call;  ///< The one that uses it.
    BoundingBox own;
    std::uint64_t layout_hash = 0;  ///< The same wherever the view lies.
    bool is_regular = true;
    std::int64_t walks = 0;  ///< How often its blocks have been visited.
    BoundingBox subtree{};
    Node* left = nullptr;
    Node* right = nullptr;
  };

  void insert(Node& node) noexcept;
  void erase(const Node& node) noexcept;
  /// Appends the nodes whose boxes meet `box`.
  void find(const BoundingBox& box, std::vector<Node*>& found) const;

 private:
  Node* root_ = nullptr;
};

}  // namespace dtpack::detail
