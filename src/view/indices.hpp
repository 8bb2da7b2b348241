// Run-time indices: reading them in any form, and the checks on their values.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "view/view_access.hpp"

namespace dtpack::detail {

/// Evenly spaced numbers of one type, as indices and weights are.
struct NumberLine {
  const std::byte* first;
  std::int64_t count;
  std::int64_t stride_bytes;
};

/// Refuses an array of `type` that is not such a line, or not aligned. `what` names it.
[[nodiscard]] NumberLine number_line(std::string_view call, const char* what, const View& array,
                                     Basic type);

/// The caller's array of indices.
[[nodiscard]] View index_array(const Selection& selection);
/// The bounds of that array and of the count, which are empty if there is none.
[[nodiscard]] std::array<AddressRange, 2> index_bounds(const Selection& selection);
/// Whether `range` meets either of those.
[[nodiscard]] bool may_hold_indices(AddressRange range, const Selection& selection);

/// Whether they are a dense array of int32 or int64, which alone the host executor follows.
[[nodiscard]] inline bool has_dense_indices(const Selection& selection) {
  return selection.index_stride_bytes == (selection.index_type == Basic::int32 ? 4 : 8) &&
         (selection.index_type == Basic::int32 || selection.index_type == Basic::int64);
}

struct IndexChecks {
  std::optional<Stream> kernels{};  ///< The stream, if kernels do the move.
  bool checked = false;
  bool is_destination = false;
  bool slices_may_overlap = false;  ///< The destination's `self_overlap` is possible.
};

/// Refuses run-time indices that are out of range: on the host always, and on a device in checked
/// mode, which also tests a destination's promise that they are unique. A view without any passes.
void require_valid_indices(std::string_view call, const View& view, const IndexChecks& checks);

/// For a view that the CPU moves. It refuses indices that are out of range, and returns the view
/// with a copy of them and of their count, so that the caller's may change. It lives as long as any
/// copy of that view. A view without run-time indices comes back as it is.
[[nodiscard]] View with_copied_indices(std::string_view call, const View& view);

/// `count` of the indices from `first` on, for a view whose dimension number `dimension` they are.
[[nodiscard]] Selection part_of(const Selection& selection, std::int64_t first, std::int64_t count,
                                std::size_t dimension);

/// The indices in use that are not padding, in rising order. With `kernels`, one fetches them, and
/// the host waits.
[[nodiscard]] std::vector<std::int64_t> sorted_indices(std::string_view call,
                                                       const Selection& selection,
                                                       std::optional<Stream> kernels);

/// A view without run-time indices, of the slices of `view` that those name, for comparing.
[[nodiscard]] View with_fixed_indices(const View& view, std::vector<std::int64_t> sorted);

/// For two views with valid indices that the CPU reaches: true only if they are different slices
/// of one array, and so share no byte.
[[nodiscard]] bool select_different_slices(const View& a, const View& b);

/// For checked mode: refuses two selections from one array that name the same slice.
void require_different_slices(std::string_view call, const View& a, const View& b,
                              std::optional<Stream> kernels);

}  // namespace dtpack::detail
