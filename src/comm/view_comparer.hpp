// Compares a view with those in flight whose bounding boxes meet its own.
//
// The halo of an unstructured mesh is many irregular views that all span one array. Visiting the
// blocks of each pair would take hundreds of times as long as the messages do. But a program posts
// the same views in every step, so answers are kept, and the work for new ones is spread over
// steps.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_set>

#include "comm/view_tree.hpp"

namespace dtpack::detail {

class ViewComparer {
 public:
  /// One of the `earlier` views that is certain to share bytes with `later`, if it finds one.
  [[nodiscard]] const ViewTree::Node* find_overlap(const ViewTree::Node& later,
                                                   std::span<ViewTree::Node* const> earlier);

 private:
  /// Hashes of the layouts and distances of views that have been found to be apart.
  std::unordered_set<std::uint64_t> apart_;
};

}  // namespace dtpack::detail
