// The library refuses only the overlap that it sees at a glance, unless asked to sort every block.
// Tensors are regular enough for an exact answer at little cost, so Python always gets one.
#include <algorithm>
#include <functional>

#include "move/aliasing.hpp"
#include "move/validate.hpp"
#include "python/call.hpp"

namespace dtpack::python {
namespace {

using detail::ViewAccess;

/// Any multiple of `step` from 0 to `reach`.
struct Term {
  std::int64_t step;
  std::int64_t reach;
};

/// Whether one value of each term adds up to `sum`. Steps fall, so few values of each can do.
bool can_add_up(std::span<const Term> terms, std::int64_t total_reach, std::int64_t sum) {
  if (terms.empty()) return sum == 0;
  const auto [step, reach] = terms.front();
  const std::int64_t rest = total_reach - reach;
  for (std::int64_t value = std::min(reach, sum / step * step); value >= 0 && sum - value <= rest;
       value -= step) {
    if (can_add_up(terms.subspan(1), rest, sum - value)) return true;
  }
  return false;
}

/// A shared byte is some way up from the lowest of `a`, and the rest of the way down from the
/// highest of `b`. It is for views whose bounds meet and whose elements have no gaps.
bool share_a_byte(const View& a, const View& b) {
  std::vector<Term> terms;
  std::int64_t total_reach = 0;
  const auto add = [&](std::int64_t count, std::int64_t step) {
    if (count == 1 || step == 0) return;
    auto same = std::ranges::find(terms, step, &Term::step);
    if (same == terms.end()) same = terms.insert(same, {step, 0});
    same->reach += (count - 1) * step;
    total_reach += (count - 1) * step;
  };
  for (const View* view : {&a, &b}) {
    add(element_of(*view).size(), 1);
    for (const auto [count, stride_bytes] : ViewAccess::dimensions(*view))
      add(count, std::abs(stride_bytes));
  }
  std::ranges::sort(terms, std::greater(), &Term::step);
  const auto distance = ViewAccess::end_address(b) - 1 - ViewAccess::lowest_address(a);
  return can_add_up(terms, total_reach, static_cast<std::int64_t>(distance));
}

bool collide(const Array& a, const Array& b) {
  const auto has_no_gaps = [](const Array& array) {
    const Type& element = element_of(array.view());
    return array.is_wholly_used() && element.size() == element.true_extent();
  };
  if (a.access() == Access::read && b.access() == Access::read) return false;
  if (!detail::meet(ViewAccess::bounds(a.view()), ViewAccess::bounds(b.view()))) return false;
  // Such as a permutation onto the array that it selects from.
  if (a.is_wholly_used() != b.is_wholly_used() && detail::is_same_view(a.view(), b.view()))
    return true;
  if (a.view().size() == 0 || b.view().size() == 0 || !has_no_gaps(a) || !has_no_gaps(b))
    return false;
  if (a.access() != b.access() && detail::is_same_view(a.view(), b.view())) return false;
  return share_a_byte(a.view(), b.view());
}

}  // namespace

void Call::require_no_self_overlap() const {
  describing_errors([&] {
    for (const Array& array : arrays_) {
      if (array.access() != Access::write || !array.is_wholly_used()) continue;
      // For records, the exact test would sort every field of every one.
      const bool is_exact = element_of(array.view()).elements() == 1;
      detail::require_destination(name_, array.view(), is_exact);
    }
  });
}

void Call::require_no_overlap() const {
  require_no_self_overlap();
  const auto require_apart = [&](const Array& a, const Array& b) {
    if (collide(a, b))
      refuse(a, PyExc_ValueError,
             "shares memory with " + b.describe() + "; copy one of them first");
  };
  if (arrays_.size() == 2) return require_apart(arrays_.front(), arrays_.back());

  const auto lowest = [](const Array* array) { return ViewAccess::lowest_address(array->view()); };
  std::vector<const Array*> sorted;
  sorted.reserve(arrays_.size());
  for (const Array& array : arrays_) sorted.push_back(&array);
  std::ranges::sort(sorted, {}, lowest);
  for (auto a = sorted.begin(); a != sorted.end(); ++a) {
    const std::uintptr_t end = ViewAccess::end_address((*a)->view());
    for (auto b = std::next(a); b != sorted.end() && lowest(*b) < end; ++b) require_apart(**a, **b);
  }
}

}  // namespace dtpack::python
