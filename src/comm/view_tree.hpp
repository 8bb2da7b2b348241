// A set of views that is searched by address, in about logarithmic time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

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
  explicit BoundingBox(const View& view);

  void include(const BoundingBox& other);
  [[nodiscard]] bool meets(const BoundingBox& other) const;
};

/// A view without run-time indices, or one slice of a view that has them.
struct ViewPart {
  const View* whole;
  std::int64_t index;

  [[nodiscard]] View view() const;
};

/// An interval tree, balanced as a treap. Its callers own the nodes, so it allocates nothing.
class ViewTree {
 public:
  struct Node {
    ViewPart part;
    std::string_view call;  ///< The one that uses it.
    BoundingBox own;
    BoundingBox subtree{};
    Node* left = nullptr;
    Node* right = nullptr;
  };

  void insert(Node& node) noexcept;
  void erase(const Node& node) noexcept;
  /// A node that is certain to share bytes with `view`, if there is one.
  [[nodiscard]] const Node* find(const View& view) const;

 private:
  Node* root_ = nullptr;
};

}  // namespace dtpack::detail
