#include "comm/collectives/shards.hpp"

#include <algorithm>
#include <ranges>
#include <string>

#include "base/require.hpp"
#include "comm/signature_hash.hpp"
#include "view/indices.hpp"
#include "view/view_access.hpp"

namespace dtpack::detail {
namespace {

/// Whether two tensors have equally many dimensions, at least two, and other lengths. With
/// `drops_ones`, dimensions of length 1 do not count, as that of a stack's shards.
bool differ_in_shape(const View& a, const View& b, bool drops_ones) {
  const auto lengths = [drops_ones](const View& view) {
    return std::views::iota(std::size_t{0}, ViewAccess::dimensions(view).size()) |
           std::views::transform([&view](std::size_t d) { return length_of(view, d); }) |
           std::views::filter([drops_ones](std::int64_t n) { return n != 1 || !drops_ones; });
  };
  const auto dimensions = std::ranges::distance(lengths(a));
  return dimensions > 1 && dimensions == std::ranges::distance(lengths(b)) &&
         !std::ranges::equal(lengths(a), lengths(b));
}

}  // namespace

View narrow(const View& view, std::size_t dimension, std::int64_t first, std::int64_t length) {
  const Selection* selection = ViewAccess::selection(view);
  const bool cuts_indices = selection != nullptr && selection->dimension == dimension;
  const auto own = ViewAccess::dimensions(view);
  std::vector dimensions(own.begin(), own.end());
  std::byte* data = ViewAccess::pointer(view, 0);
  if (!cuts_indices) {
    dimensions[dimension].count = length;
    if (length > 0) data = ViewAccess::pointer(view, first * dimensions[dimension].stride_bytes);
  }
  const device::Location location = ViewAccess::location(view);
  View part =
      ViewAccess::make(view.writable() ? Pointer(data) : Pointer(static_cast<const void*>(data)),
                       ViewAccess::element(view), dimensions,
                       {.memory = location.memory, .device = location.device});
  if (selection == nullptr) return part;
  return ViewAccess::select(
      std::move(part),
      part_of(*selection, cuts_indices ? first : 0,
              cuts_indices ? length : selection->indices.size(), selection->dimension),
      length == 0 ? 0 : view.size() / length_of(view, dimension) * length);
}

std::int64_t length_of(const View& view, std::size_t dimension) {
  const Selection* selection = ViewAccess::selection(view);
  return selection != nullptr && selection->dimension == dimension
             ? selection->indices.size()
             : ViewAccess::dimensions(view)[dimension].count;
}

std::string describe_shape(const View& view) {
  std::string text = "(";
  for (std::size_t d = 0; d < ViewAccess::dimensions(view).size(); ++d)
    text += (d > 0 ? ", " : "") + std::to_string(length_of(view, d));
  return text + ')';
}

std::vector<View> cut_into_shards(std::string_view call, const char* role, const View& view,
                                  const Shards& shards, int ranks) {
  const auto refuse = [&](const auto&... parts) {
    fail(ErrorCode::invalid_argument, call, ": the ", role, ", of shape ", describe_shape(view),
         ", ", parts...);
  };
  if (shards.dimension < 0 || shards.dimension >= std::ssize(ViewAccess::dimensions(view))) {
    refuse("has no dimension ", shards.dimension);
  }
  const std::int64_t whole = length_of(view, shards.dimension);
  std::vector<std::int64_t> sizes = shards.sizes;
  if (sizes.empty()) {
    if (whole % ranks != 0) {
      refuse("does not divide among ", ranks, " ranks along dimension ", shards.dimension,
             "; give the shards' sizes");
    }
    sizes.assign(ranks, whole / ranks);
  }
  if (std::ssize(sizes) != ranks) refuse("has ", sizes.size(), " sizes for ", ranks, " ranks");
  require_non_negative(call, "the shards' sizes", Integers(sizes));
  std::int64_t total = 0;
  for (const std::int64_t size : sizes) total = Checked{call}.add(total, size);
  if (total != whole) {
    refuse("is ", whole, " long in dimension ", shards.dimension, ", but the sizes add up to ",
           total);
  }

  std::vector<View> views;
  views.reserve(ranks);
  std::int64_t first = 0;
  for (const std::int64_t size : sizes) {
    views.push_back(narrow(view, shards.dimension, first, size));
    first += size;
  }
  return views;
}

bool have_equal_sizes(Views shards) {
  return std::ranges::count(shards, shards[0].size(), &View::size) == std::ssize(shards);
}

void require_alike(std::string_view call, const char* role, const View& view,
                   const char* other_role, const View& other) {
  if (view.size() == 0 && other.size() == 0) return;
  const Type& element = ViewAccess::element(view);
  const Type& other_element = ViewAccess::element(other);
  if (element.size() == other_element.size() &&
      (differ_in_shape(view, other, false) || differ_in_shape(view, other, true))) {
    fail(ErrorCode::invalid_argument, call, ": ", role, " has shape ", describe_shape(view),
         ", but ", other_role, ' ', describe_shape(other));
  }
  if (view.size() == other.size() && hash_signature({&view, 1}) == hash_signature({&other, 1}))
    return;
  fail(ErrorCode::invalid_argument, call, ": ", role, " holds ", SignatureHash(view), ", but ",
       other_role, ' ', SignatureHash(other));
}

}  // namespace dtpack::detail
