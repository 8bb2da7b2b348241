#include "dtpack/view.hpp"

#include <algorithm>
#include <utility>

#include "base/require.hpp"
#include "dtpack/constructors.hpp"
#include "view/nest_overlap.hpp"
#include "view/view_access.hpp"

namespace dtpack {
namespace {

using detail::Checked;
using detail::fail;
using detail::ViewAccess;
using Dimension = ViewAccess::Dimension;

/// No object lies in the first page, so a layout that reaches it has a null pointer by mistake.
constexpr std::intptr_t lowest_valid_address = 4096;

Dimension repetitions(std::int64_t count, const Type& type) {
  detail::require_non_negative("view", "count", count);
  return {count, type.extent()};
}

/// The first of them, and then zeros. Clearing the array and copying into it would take a string
/// instruction and a call, which cost as much as all the rest of a view.
template <std::size_t... d>
std::array<Dimension, sizeof...(d)> padded(std::span<const Dimension> dimensions,
                                           std::index_sequence<d...> /*places*/) {
  return {(d < dimensions.size() ? dimensions[d] : Dimension{})...};
}

std::array<Dimension, ViewAccess::inline_rank> padded(std::span<const Dimension> dimensions) {
  return padded(dimensions, std::make_index_sequence<ViewAccess::inline_rank>());
}

void require_within(const View& view, std::span<const std::byte> range) {
  const auto start = reinterpret_cast<std::uintptr_t>(range.data());
  const auto first = static_cast<std::int64_t>(ViewAccess::lowest_address(view) - start);
  const auto end = static_cast<std::int64_t>(ViewAccess::end_address(view) - start);
  if (first >= 0 && first < end && end <= std::ssize(range)) return;
  fail(ErrorCode::out_of_range, "view: the layout reaches from byte ", first, " to byte ", end,
       " of a buffer that holds ", range.size());
}

/// Two allocations may be adjacent. A type's displacements may name both on purpose, and so may the
/// stride of a tensor's dimension of length 2.
void require_one_allocation(const View& view) {
  const bool is_one_array =
      ViewAccess::scalar_bytes(view) > 0 &&
      (ViewAccess::known_dense(view) ||
       std::ranges::count(ViewAccess::loops(view), 2, &Dimension::count) == 0);
  const auto [begin, end] = ViewAccess::bounds(view);
  const auto span = static_cast<std::int64_t>(end - begin);
  if (!is_one_array || device::is_one_allocation(ViewAccess::lowest_pointer(view), span)) return;
  fail(ErrorCode::out_of_range, "view: the array spans ", span,
       " bytes, and so reaches past its CUDA allocation into another; if that is meant, tell the "
       "view its memory");
}

}  // namespace

namespace detail {

bool has_dense_plan(const View& view) {
  const Node& element = node_of(ViewAccess::element(view));
  const bool is_one_element =
      view.size() == element.summary.size && ViewAccess::selection(view) == nullptr;
  return is_one_element ? plan_of(element).root.nest().is_dense()
                        : ViewLayout(view).nest().is_dense();
}

device::Location locate_ends(const View& view) {
  const auto [begin, end] = ViewAccess::bounds(view);
  const std::byte* const lowest = ViewAccess::lowest_pointer(view);
  const device::Location first = device::locate(lowest);
  const device::Location last = device::locate(lowest + (end - begin - 1));
  if (first.memory == last.memory && first.device == last.device) return first;
  if (!is_device_memory(first.memory) && !is_device_memory(last.memory)) return {};
  fail(ErrorCode::wrong_memory, "view: the two ends of the layout, ", end - begin,
       " bytes apart, are not in the same GPU's memory; does it reach past its allocation?");
}

void require_addressable(std::string_view call, const View& view) {
  const auto lowest = static_cast<std::intptr_t>(ViewAccess::lowest_address(view));
  if (view.size() == 0 || view.data() != nullptr || lowest >= lowest_valid_address) return;
  fail(ErrorCode::invalid_argument, call, ": the pointer is null, but the layout holds ",
       view.size(), " bytes and its displacements, from ", lowest, ", are not addresses");
}

}  // namespace detail

// Inlined, since for a type and count its loops vanish.
[[gnu::always_inline]] inline void View::set_layout(std::span<const Dimension> dimensions,
                                                    const ViewOptions& options) {
  rank_ = dimensions.size();
  if (rank_ > inline_rank) {
    many_dimensions_ =
        std::make_shared<const std::vector<Dimension>>(dimensions.begin(), dimensions.end());
  }
  if (options.memory != Memory::detect) {
    memory_ = options.memory;
    device_ = options.device;
  }

  const detail::Node& element = detail::node_of(element_);
  known_dense_ = true;
  if (element.summary.size == 0 || std::ranges::count(dimensions, 0, &Dimension::count) > 0) return;

  const Checked checked{"view"};
  size_ = element.summary.size;
  true_lb_ = element.summary.true_lb;
  true_ub_ = element.summary.true_ub;
  known_dense_ = element.is_scalar();
  scalar_bytes_ = known_dense_ ? static_cast<std::uint8_t>(size_) : 0;
  block_bytes_ = size_;
  for (std::size_t d = rank_; d-- > 0;) {
    const auto [count, stride_bytes] = dimensions[d];
    const std::int64_t last = checked.multiply(count - 1, stride_bytes);
    std::int64_t& bound = last < 0 ? true_lb_ : true_ub_;
    bound = checked.add(bound, last);
    if (known_dense_ && count != 1 && stride_bytes != size_) {
      known_dense_ = false;
      loop_count_ = d + 1;
    }
    size_ = checked.multiply(size_, count);
    if (known_dense_) block_bytes_ = size_;
  }
  static_cast<void>(checked.subtract(true_ub_, true_lb_));
  known_disjoint_ =
      scalar_bytes_ > 0 && detail::loops_step_clear(dimensions.first(loop_count_), block_bytes_);

  detail::require_addressable("view", *this);
  if (options.within) require_within(*this, *options.within);
  if (options.memory == Memory::detect) {
    const device::Location location = detail::locate_ends(*this);
    memory_ = location.memory;
    device_ = location.device;
    if (detail::is_device_memory(memory_)) require_one_allocation(*this);
  }
}

View::View(Pointer data, Type type, std::int64_t count, const ViewOptions& options)
    : data_(data),
      element_(std::move(type)),
      dimensions_(padded(std::array{repetitions(count, element_)})) {
  set_layout(std::span(dimensions_).first(1), options);
}

View::View(Pointer data, Type element, std::span<const Dimension> dimensions,
           const ViewOptions& options)
    : data_(data), element_(std::move(element)), dimensions_(padded(dimensions)) {
  set_layout(dimensions, options);
}

Type View::type() const {
  if (selection_)
    fail(ErrorCode::unsupported,
         "a view with run-time indices has no fixed type; for fixed indices, use indexed_block");
  Type type = element_;
  const auto dimensions = ViewAccess::dimensions(*this);
  if (size_ == 0) return contiguous(0, type);
  for (std::size_t d = dimensions.size(); d-- > 0;) {
    const auto [count, stride_bytes] = dimensions[d];
    if (count == 1) continue;
    type = stride_bytes == type.extent() ? contiguous(count, type)
                                         : hvector(count, 1, stride_bytes, type);
  }
  return type;
}

}  // namespace dtpack
