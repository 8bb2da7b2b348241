#include "comm/view_comparer.hpp"

#include <vector>

#include "comm/signature_hash.hpp"
#include "comm/tuning.hpp"
#include "move/placement.hpp"
#include "view/overlap.hpp"

namespace dtpack::detail {
namespace {

std::uint64_t hash_question(const ViewTree::Node& later, std::span<ViewTree::Node* const> earlier) {
  std::uint64_t sum = 0;
  for (const ViewTree::Node* node : earlier)
    sum += mix(mix(0, node->layout_hash), node->own.bounds.begin - later.own.bounds.begin);
  return mix(mix(0, later.layout_hash), sum);
}

/// Layouts that are too large to compare are not known to overlap.
bool is_known_to_overlap(Views earlier, const View& later) {
  try {
    return overlap_between(earlier, {&later, 1}) == Overlap::certain;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::limit) throw;
    return false;
  }
}

}  // namespace

const ViewTree::Node* ViewComparer::find_overlap(const ViewTree::Node& later,
                                                 std::span<ViewTree::Node* const> earlier) {
  if (earlier.empty()) return nullptr;
  const std::uint64_t question = hash_question(later, earlier);
  if (apart_.contains(question)) return nullptr;

  const View view = later.part.view();
  const bool has_limit = !checked_by_environment();
  bool is_complete = true;
  std::vector<ViewTree::Node*> walked;
  std::vector<View> walked_views;
  for (ViewTree::Node* node : earlier) {
    // Regular layouts take only arithmetic, and two that begin at one byte are a sure find.
    if ((node->is_regular && later.is_regular) ||
        node->own.bounds.begin == later.own.bounds.begin) {
      if (is_known_to_overlap({node->part.view()}, view)) return node;
    } else if (has_limit && node->walks == tuning::most_walks_of_a_held_view) {
      is_complete = false;
    } else {
      walked.push_back(node);
      walked_views.push_back(node->part.view());
    }
  }
  if (is_known_to_overlap(walked_views, view)) {
    for (const ViewTree::Node* node : walked) {
      if (is_known_to_overlap({node->part.view()}, view)) return node;
    }
  }
  // Only now, so that a call that has been refused is refused again.
  for (ViewTree::Node* node : walked) ++node->walks;
  if (is_complete) {
    if (apart_.size() == tuning::most_kept_comparisons) apart_.clear();
    apart_.insert(question);
  }
  return nullptr;
}

}  // namespace dtpack::detail
