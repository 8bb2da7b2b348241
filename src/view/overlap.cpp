#include "view/overlap.hpp"

#include <algorithm>
#include <array>
#include <memory_resource>
#include <tuple>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "view/indices.hpp"

namespace dtpack::detail {
namespace {

using Dimension = ViewAccess::Dimension;

/// Up to so many views whose bounds meet are compared pair by pair, which allocates nothing.
constexpr std::size_t max_views_in_pairs = 4;
/// Arrays that run-time indices select from are compared only while, together, they hold no more
/// than so many times the bytes that they span.
constexpr double max_array_cover = 4;
/// The middle of the address space, where a layout of any size fits.
constexpr std::uintptr_t anywhere = std::uintptr_t{1} << 62;

/// `nest` with its offset counted from `base`.
Footprint footprint_at(std::uintptr_t base, Nest nest, AddressRange bounds) {
  nest.offset = static_cast<std::int64_t>(base + static_cast<std::uintptr_t>(nest.offset));
  return {nest, bounds};
}

Footprint footprint_of(const View& view, const Layout& layout) {
  return footprint_at(ViewAccess::address(view, 0), layout.nest(), ViewAccess::bounds(view));
}

/// The layouts of one or two views and the distance between them, on which alone an answer depends.
class Question {
 public:
  static constexpr std::size_t max_rank = 4;

  Question() = default;
  Question(const View& a, const View* b) {
    put(1, a);
    if (b == nullptr) return;
    put(2 + 2 * max_rank, *b);
    words_[0] = ViewAccess::address(*b, 0) - ViewAccess::address(a, 0);
  }

  /// What `decide()` says, unless this thread has asked the same of late.
  template <class Decide>
  [[nodiscard]] bool answer(const Decide& decide) const {
    struct Recent {
      std::array<Question, 16> questions;
      std::array<bool, 16> answers;
      std::size_t asked;
    };
    thread_local Recent recent{};
    if (is_too_long_) return decide();
    const auto known = std::ranges::find(recent.questions, words_, &Question::words_);
    if (known != recent.questions.end()) return recent.answers[known - recent.questions.begin()];
    const bool found = decide();
    const std::size_t slot = recent.asked++ % recent.questions.size();
    recent.questions[slot] = *this;
    return recent.answers[slot] = found;
  }

 private:
  void put(std::size_t at, const View& view) {
    const auto dimensions = ViewAccess::dimensions(view);
    is_too_long_ = is_too_long_ || dimensions.size() > max_rank;
    if (is_too_long_) return;
    words_[at++] = node_of(ViewAccess::element(view)).serial;
    for (const auto [count, stride_bytes] : dimensions) {
      words_[at++] = count;
      words_[at++] = stride_bytes;
    }
  }

  std::array<std::uint64_t, 3 + 4 * max_rank> words_{};
  bool is_too_long_ = false;
};

// A view with run-time indices stands for its whole array in these two.

bool whole_overlaps_itself(const View& view) {
  const Node& element = node_of(ViewAccess::element(view));
  if (!element.is_scalar() && overlaps_itself(element)) return true;
  const Summary& summary = element.summary;
  if (loops_step_clear(ViewAccess::dimensions(view), summary.true_ub - summary.true_lb))
    return false;
  return Question(view, nullptr).answer([&] {
    return overlaps_itself(footprint_of(view, ViewLayout(view, nullptr)));
  });
}

bool wholes_share_bytes(const View& a, const View& b) {
  const ViewLayout first(a, nullptr);
  const ViewLayout second(b, nullptr);
  const auto decide = [&] { return share_bytes(footprint_of(a, first), footprint_of(b, second)); };
  const bool is_arithmetic = is_regular(first.nest()) && is_regular(second.nest());
  return is_arithmetic ? decide() : Question(a, &b).answer(decide);
}

bool is_indexed(const View& view) { return ViewAccess::selection(view) != nullptr; }

/// Whether both views, whatever indices they have, are of one array with one layout.
bool are_of_one_array(const View& a, const View& b) {
  return ViewAccess::bounds(a) == ViewAccess::bounds(b) &&
         same_shape(ViewLayout(a, nullptr).nest(), ViewLayout(b, nullptr).nest());
}

struct Member {
  AddressRange bounds;
  const View* view;
  bool is_written;
};

/// For sorted members whose bounds form one unbroken range, which ends at `end`.
///
/// A view with run-time indices may move a tiny part of its array, so visiting the array for each
/// of many such views would take quadratic time. Each array counts once, and arrays that differ but
/// lie many deep are taken to meet, which only makes an overlap `possible`.
bool group_shares_bytes(std::span<const Member> group, std::uintptr_t end, bool among_written) {
  const auto written =
      static_cast<std::size_t>(std::ranges::count(group, true, &Member::is_written));
  if (group.size() < 2 || written == 0 || (written == group.size() && !among_written)) return false;
  if (group.size() <= max_views_in_pairs) {
    for (const Member& a : group) {
      for (const Member& b : std::span(group.data(), &a)) {
        const bool matters = a.is_written != b.is_written || (among_written && a.is_written);
        if (matters && intersects(a.bounds, b.bounds) && wholes_share_bytes(*a.view, *b.view))
          return true;
      }
    }
    return false;
  }
  std::pmr::monotonic_buffer_resource arena;
  std::vector<Footprint> layouts;
  layouts.reserve(group.size());
  double bytes_left = max_array_cover * static_cast<double>(end - group[0].bounds.begin);
  const Member* last_indexed = nullptr;
  for (const Member& member : group) {
    const ViewLayout layout(*member.view, nullptr);
    if (is_indexed(*member.view)) {
      const Member* const last = std::exchange(last_indexed, &member);
      if (last != nullptr && last->is_written == member.is_written &&
          are_of_one_array(*last->view, *member.view)) {
        if (among_written && member.is_written) return true;
        continue;
      }
      bytes_left -= static_cast<double>(layout.nest().bytes);
      if (bytes_left < 0) return true;
    }
    Footprint& footprint = layouts.emplace_back(footprint_of(*member.view, layout));
    const std::span<const Axis> axes = layout.nest().axes;
    Axis* const kept = std::pmr::polymorphic_allocator<Axis>(&arena).allocate(axes.size() + 1);
    footprint.nest.axes = {kept, std::uninitialized_copy(axes.begin(), axes.end(), kept)};
    footprint.is_written = member.is_written;
  }
  return any_share_bytes(layouts, among_written);
}

bool members_share_bytes(std::span<Member> members, bool among_written) {
  std::ranges::sort(members, {}, [](const Member& member) {
    return std::tuple(member.bounds.begin, member.bounds.end, member.is_written);
  });
  for (std::size_t first = 0, next = 0; first < members.size(); first = next) {
    std::uintptr_t end = members[next++].bounds.end;
    for (; next < members.size() && members[next].bounds.begin < end; ++next)
      end = std::max(end, members[next].bounds.end);
    if (group_shares_bytes(members.subspan(first, next - first), end, among_written)) return true;
  }
  return false;
}

Overlap overlap_in_lists(std::span<const View> sources, std::span<const View> destinations,
                         bool among_written) {
  std::array<std::byte, 4096> stack;  // NOLINT(*-member-init)
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  std::pmr::vector<Member> members(&arena);
  members.reserve(sources.size() + destinations.size());
  for (const bool is_written : {false, true}) {
    for (const View& view : is_written ? destinations : sources) {
      if (view.size() > 0) members.push_back({ViewAccess::bounds(view), &view, is_written});
    }
  }
  if (!members_share_bytes(members, among_written)) return Overlap::none;
  const bool has_indices =
      std::erase_if(members, [](const Member& member) { return is_indexed(*member.view); }) > 0;
  return has_indices && !members_share_bytes(members, among_written) ? Overlap::possible
                                                                     : Overlap::certain;
}

}  // namespace

bool is_same_view(const View& a, const View& b) {
  return a.size() > 0 && a.size() == b.size() && ViewAccess::bounds(a) == ViewAccess::bounds(b) &&
         same_shape(ViewLayout(a).nest(), ViewLayout(b).nest());
}

bool overlaps_itself(const Node& type) {
  struct Answer {
    bool overlaps;
  };
  const auto decide = [&] {
    const Nest nest = plan_of(type).root.nest();
    const std::uintptr_t base = anywhere - static_cast<std::uintptr_t>(type.summary.true_lb);
    return Answer{nest.bytes > 0 && overlaps_itself(footprint_at(
                                        base, nest, {anywhere, base + type.summary.true_ub}))};
  };
  return type.attachments.get<Answer>(decide).overlaps;
}

Overlap self_overlap(const View& view) {
  if (ViewAccess::known_dense(view) || !whole_overlaps_itself(view)) return Overlap::none;
  const Selection* selection = ViewAccess::selection(view);
  if (selection == nullptr) return Overlap::certain;
  const auto dimensions = ViewAccess::dimensions(view);
  std::vector<Dimension> slice(dimensions.begin(), dimensions.end());
  slice[selection->dimension].count = 1;
  if (whole_overlaps_itself(ViewAccess::make(view.data(), ViewAccess::element(view), slice,
                                             {.memory = view.memory()})))
    return Overlap::certain;
  if (selection->indices.size() == 1) return Overlap::none;
  const bool may_use_fewer = selection->count || selection->skip;
  return selection->indices.scale() == 0 && !may_use_fewer ? Overlap::certain : Overlap::possible;
}

bool slices_overlap(const View& view, std::span<const std::int64_t> indices) {
  if (indices.size() < 2) return false;
  const Selection& given = *ViewAccess::selection(view);
  const Selection used{Table(indices.data(), std::ssize(indices), true, given.indices.scale()),
                       std::nullopt,
                       nullptr,
                       given.dimension,
                       given.bound,
                       Memory::host,
                       -1,
                       Basic::int64,
                       sizeof(std::int64_t)};
  return overlaps_itself(footprint_of(view, ViewLayout(view, &used)));
}

Overlap overlap_within_bounds(const View& a, const View& b) {
  if (a.size() == 0 || b.size() == 0 || !wholes_share_bytes(a, b)) return Overlap::none;
  return is_indexed(a) || is_indexed(b) ? Overlap::possible : Overlap::certain;
}

Overlap overlap_among(std::span<const View> destinations) {
  return destinations.size() < 2 ? Overlap::none : overlap_in_lists({}, destinations, true);
}

Overlap overlap_between(std::span<const View> sources, std::span<const View> destinations) {
  return overlap_in_lists(sources, destinations, false);
}

bool holds_indices(std::span<const View> readers, std::span<const View> destinations) {
  // Comparing the bounds of every pair is cheapest, until the pairs are many.
  constexpr std::size_t max_pairs = 4096;
  const bool are_many = readers.size() > 1 && readers.size() * destinations.size() > max_pairs;
  std::vector<View> arrays;
  for (const View& reader : readers) {
    const Selection* selection = ViewAccess::selection(reader);
    if (selection == nullptr || reader.size() == 0) continue;
    const auto may_hold = [&](const View& view) {
      return may_hold_indices(ViewAccess::bounds(view), *selection);
    };
    if (!are_many && std::ranges::none_of(destinations, may_hold)) continue;
    arrays.push_back(index_array(*selection));
    if (!selection->count) continue;
    const std::span<const std::byte> count = selection->count->storage();
    arrays.push_back(bytes(count.data(), std::ssize(count), {.memory = Memory::host}));
  }
  return !arrays.empty() && overlap_between(arrays, destinations) != Overlap::none;
}

void require_writable(std::string_view call, const View& destination) {
  if (destination.writable()) return;
  fail(ErrorCode::wrong_memory, call, ": the destination was made from a pointer to const");
}

bool require_destination(std::string_view call, const View& view) {
  if (view.size() == 0) return false;
  require_writable(call, view);
  const Overlap found = self_overlap(view);
  if (found != Overlap::certain) return found == Overlap::possible;
  fail(ErrorCode::overlap, call, ": the destination overlaps itself (", view.size(),
       " bytes of data in a span of ",
       ViewAccess::end_address(view) - ViewAccess::lowest_address(view),
       "); such a layout can only be a source, or the target of an atomic accumulate");
}

bool require_disjoint(std::string_view call, const View& source, const View& destination) {
  const Overlap found = overlap(source, destination);
  if (found != Overlap::certain) return found == Overlap::possible;
  fail(ErrorCode::overlap, call, ": the source (", source.size(), " bytes) and the destination (",
       destination.size(), " bytes) share bytes, and are not the same view");
}

bool require_separate_destinations(std::string_view call, std::span<const View> destinations) {
  const Overlap found = overlap_among(destinations);
  if (found != Overlap::certain) return found == Overlap::possible;
  fail(ErrorCode::overlap, call, ": two destinations share bytes");
}

bool require_sources_unwritten(std::string_view call, std::span<const View> sources,
                               std::span<const View> destinations) {
  const Overlap found = overlap_between(sources, destinations);
  if (found != Overlap::certain) return found == Overlap::possible;
  fail(ErrorCode::overlap, call,
       ": a source and a destination share bytes; what is both sent and received could change "
       "before it has left");
}

void require_indices_unwritten(std::string_view call, std::span<const View> readers,
                               std::span<const View> destinations) {
  if (!holds_indices(readers, destinations)) return;
  fail(ErrorCode::overlap, call,
       ": the destination holds run-time indices, or their count, that this move reads");
}

}  // namespace dtpack::detail
