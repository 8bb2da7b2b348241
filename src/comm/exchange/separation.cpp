#include "comm/exchange/separation.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <memory_resource>

#include "comm/tuning.hpp"
#include "comm/unbound_view.hpp"
#include "view/overlap.hpp"

namespace dtpack::detail {

void Separation::require_within_arrays() const {
  for (std::size_t array = 0; array < inward_.arrays(); ++array) {
    const std::vector<View> regions = inward_.unbound_views_at(array, somewhere);
    for (const View& region : regions) require_destination("Exchange", region);
    if (!combines_ && overlap_among(regions) == Overlap::certain) {
      fail(ErrorCode::overlap,
           "Exchange: two destinations share bytes; what arrives twice, as in the reverse of a "
           "halo, needs an op such as sum");
    }
  }
}

void Separation::require_between(std::span<const void* const> sources,
                                 std::span<void* const> destinations) {
  if (inward_.empty()) return;
  std::array<std::byte, 1024> stack;  // NOLINT(*-member-init)
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  std::pmr::vector<Array> arrays(&arena);
  arrays.reserve(sources.size() + destinations.size());
  const auto add = [&](const RegionSet& side, const auto& pointers, bool is_written) {
    if (side.empty()) return;
    for (std::size_t i = 0; i < pointers.size(); ++i) {
      const std::size_t index = i % side.arrays();
      if (!side.uses(index)) continue;
      arrays.push_back({index, reinterpret_cast<std::uintptr_t>(pointers[i]),
                        side.bounds_at(index, pointers[i]), is_written});
    }
  };
  add(outward_, sources, false);
  add(inward_, destinations, true);
  std::ranges::sort(arrays, {}, [](const Array& array) { return array.bounds.begin; });
  for (std::size_t first = 0, next = 0; first < arrays.size(); first = next) {
    std::uintptr_t end = arrays[next++].bounds.end;
    for (; next < arrays.size() && arrays[next].bounds.begin < end; ++next)
      end = std::max(end, arrays[next].bounds.end);
    const std::span<const Array> group = std::span(arrays).subspan(first, next - first);
    std::ssize(group) <= tuning::most_fields_in_pairs ? require_pairs_apart(group)
                                                      : require_all_apart(group);
  }
}

void Separation::require_pairs_apart(std::span<const Array> arrays) {
  constexpr std::size_t remembered = 256;
  for (const Array& written : arrays) {
    if (!written.is_written) continue;
    for (const Array& other : arrays) {
      if (other.is_written && (combines_ || &other >= &written)) continue;
      if (!intersects(written.bounds, other.bounds)) continue;
      const Pair pair{written.index, other.index, other.is_written,
                      other.address - written.address};
      if (std::ranges::find(passed_, pair) != passed_.end()) continue;
      require_all_apart(std::array{written, other});
      if (passed_.size() < remembered) passed_.push_back(pair);
    }
  }
}

void Separation::require_all_apart(std::span<const Array> arrays) const {
  std::vector<View> read;
  std::vector<View> written;
  for (const Array& array : arrays) {
    std::ranges::move(
        (array.is_written ? inward_ : outward_).unbound_views_at(array.index, array.address),
        std::back_inserter(array.is_written ? written : read));
  }
  if (!read.empty()) require_sources_unwritten("Exchange", read, written);
  if (!combines_ && std::ranges::count(arrays, true, &Array::is_written) > 1)
    require_separate_destinations("Exchange", written);
}

}  // namespace dtpack::detail
