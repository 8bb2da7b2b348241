// What the library's own layers see of a View.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "device/runtime.hpp"
#include "dtpack/view.hpp"
#include "plan/compile.hpp"
#include "plan/layout.hpp"
#include "plan/selection.hpp"
#include "plan/transfer.hpp"

namespace dtpack::detail {

/// A view is `dimensions`, outermost first, over `element`. A type and count is one dimension.
struct ViewAccess {
  using Dimension = View::Dimension;
  static constexpr std::size_t inline_rank = View::inline_rank;

  static View make(Pointer data, Type element, std::span<const Dimension> dimensions,
                   const ViewOptions& options) {
    return {data, std::move(element), dimensions, options};
  }

  /// `view` through run-time indices. Its true bounds stay those of all that they might select.
  static View select(View view, Selection selection, std::int64_t size) {
    view.selection_ = std::make_shared<const Selection>(std::move(selection));
    view.size_ = size;
    view.known_dense_ = size == 0;
    view.scalar_bytes_ = 0;
    view.known_disjoint_ = false;
    return view;
  }
  /// A view that has run-time indices, with as many others in their place.
  static View with_selection(View view, std::shared_ptr<const Selection> selection) {
    view.selection_ = std::move(selection);
    return view;
  }

  static View rebase(View view, Pointer data) {
    view.data_ = data;
    return view;
  }

  static View relocate(View view, device::Location location) {
    view.memory_ = location.memory;
    view.device_ = location.device;
    return view;
  }

  static const Selection* selection(const View& view) { return view.selection_.get(); }
  static const Type& element(const View& view) { return view.element_; }
  static std::span<const Dimension> dimensions(const View& view) {
    return {view.many_dimensions_ ? view.many_dimensions_->data() : view.dimensions_.data(),
            view.rank_};
  }
  static device::Location location(const View& view) { return {view.memory_, view.device_}; }

  /// An integer, because the base may be null and the offset an absolute address.
  static std::uintptr_t address(const View& view, std::int64_t offset) {
    return reinterpret_cast<std::uintptr_t>(view.data()) + static_cast<std::uintptr_t>(offset);
  }
  static std::byte* pointer(const View& view, std::int64_t offset) {
    return reinterpret_cast<std::byte*>(address(view, offset));  // NOLINT(*-no-int-to-ptr)
  }
  static std::byte* lowest_pointer(const View& view) { return pointer(view, view.true_lb_); }
  static std::uintptr_t lowest_address(const View& view) { return address(view, view.true_lb_); }
  static std::uintptr_t end_address(const View& view) { return address(view, view.true_ub_); }
  static AddressRange bounds(const View& view) { return {lowest_address(view), end_address(view)}; }
  /// The same if its pointer were `base`.
  static AddressRange bounds_at(const View& view, const void* base) {
    const auto start = reinterpret_cast<std::uintptr_t>(base);
    return {start + static_cast<std::uintptr_t>(view.true_lb_),
            start + static_cast<std::uintptr_t>(view.true_ub_)};
  }

  /// Whether the view is dense on its face. One that is not may still compile to a dense plan.
  static bool known_dense(const View& view) { return view.known_dense_; }
  /// The size of the element if the view is a tensor of scalars without run-time indices, or 0.
  static std::int64_t scalar_bytes(const View& view) { return view.scalar_bytes_; }
  /// Such a tensor is these loops, which are its outer dimensions, over a dense block.
  static std::span<const Dimension> loops(const View& view) {
    return dimensions(view).first(view.loop_count_);
  }
  static std::int64_t block_bytes(const View& view) { return view.block_bytes_; }
  /// Whether its loops step clear of one another. One that is not known to may still not overlap.
  static bool known_disjoint(const View& view) { return view.known_disjoint_; }
};

/// The folded plan of a view that holds data. It borrows from the view's type.
class ViewLayout : public Layout {
 public:
  explicit ViewLayout(const View& view) : ViewLayout(view, ViewAccess::selection(view)) {}

  /// Through other run-time indices than the view's own. With none, it is the whole array.
  ViewLayout(const View& view, const Selection* selection)
      : Layout(plan_of(node_of(ViewAccess::element(view)))) {
    const auto dimensions = ViewAccess::dimensions(view);
    for (std::size_t d = dimensions.size(); d-- > 0;) {
      if (selection != nullptr && selection->dimension == d) {
        select(selection->indices);
      } else {
        repeat(dimensions[d].count, dimensions[d].stride_bytes);
      }
    }
  }
};

[[nodiscard]] bool has_dense_plan(const View& view);

/// Whether the view's data is one contiguous block in packed order, from its lowest address.
[[nodiscard]] inline bool is_dense(const View& view) {
  return ViewAccess::known_dense(view) || has_dense_plan(view);
}

/// The number of basic elements, of which a pair is two.
[[nodiscard]] inline std::int64_t elements_of(const View& view) {
  if (view.size() == 0) return 0;
  const Selection* selection = ViewAccess::selection(view);
  const auto dimensions = ViewAccess::dimensions(view);
  std::int64_t elements = node_of(ViewAccess::element(view)).summary.elements;
  for (std::size_t d = 0; d < dimensions.size(); ++d) {
    elements *= selection != nullptr && selection->dimension == d ? selection->indices.size()
                                                                  : dimensions[d].count;
  }
  return elements;
}

/// Asks CUDA where both ends of a view lie, and refuses one that is only partly on a GPU.
[[nodiscard]] device::Location locate_ends(const View& view);

/// Refuses a null pointer, unless the displacements are addresses.
void require_addressable(std::string_view call, const View& view);

inline bool is_device_memory(Memory memory) {
  return memory == Memory::device || memory == Memory::managed;
}

}  // namespace dtpack::detail
