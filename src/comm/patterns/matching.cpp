#include "comm/patterns/matching.hpp"

#include <algorithm>
#include <compare>
#include <tuple>
#include <utility>

namespace dtpack::detail {
namespace {

std::int64_t wrapped(std::int64_t index, std::int64_t period) {
  const std::int64_t rest = index % period;
  return rest < 0 ? rest + period : rest;
}

template <class Items, class Project>
BoundsTree tree_of(const Items& items, const Project& bounds_of) {
  std::vector<BoundsView> boxes;
  boxes.reserve(items.size());
  for (const auto& item : items) boxes.push_back(bounds_of(item));
  return BoundsTree(std::move(boxes));
}

}  // namespace

/// The matching of one array's cells.
///
/// Replicas form a group. A group serves what it has of a wanted cell, less what a preferred group
/// has, so that the parts depend only on the groups that overlap it. A rank therefore need look
/// only at what it holds or wants, and at the groups whose load is spread.
class BoxMatcher::Array {
 public:
  explicit Array(BoxMatcher& matcher)
      : matcher_(matcher),
        groups_(group_held()),
        own_(own_cells(matcher)),
        held_tree_(tree_of(groups_, [](Replicas group) { return group[0].bounds; })),
        wanted_tree_(tree_of(matcher.wanted_, [](const Cell& cell) { return cell.bounds; })),
        own_tree_(tree_of(own_, [](const Cell& cell) { return cell.bounds; })),
        served_(own_.size()) {}

  void add_transfers(std::vector<BoxTransfer>& transfers) {
    std::vector<std::size_t> found;
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      const Replicas replicas = groups_[group];
      const bool is_spread =
          !matcher_.takes_every_holder_ && replicas.front().box->rank != replicas.back().box->rank;
      const bool needs_all =
          is_spread || nearest(replicas, matcher_.rank_).distance == Distance::same_rank;
      (needs_all ? wanted_tree_ : own_tree_).find(replicas[0].bounds, found);
      for (const std::size_t i : found)
        serve(group, needs_all ? matcher_.wanted_[i] : own_[i], is_spread, transfers);
    }
  }

  [[nodiscard]] std::optional<Gap> find_gap() {
    for (std::size_t i = 0; i < own_.size(); ++i) {
      if (served_[i] == volume(own_[i].bounds)) continue;
      std::vector<Bounds> missing{{own_[i].bounds.begin(), own_[i].bounds.end()}};
      held_tree_.find(own_[i].bounds, rivals_);
      for (const std::size_t group : rivals_) subtract(missing, groups_[group][0].bounds);
      std::vector<std::vector<std::int64_t>> corners;
      for (const Bounds& part : missing) {
        std::vector<std::int64_t>& corner = corners.emplace_back();
        for (const Interval interval : part) corner.push_back(interval.begin);
      }
      return Gap{own_[i].box, std::ranges::min(corners)};
    }
    return std::nullopt;
  }

 private:
  static int rank_of(const Cell& cell) { return cell.box->rank; }

  [[nodiscard]] std::int64_t machine_of(const Cell& cell) const {
    return matcher_.machines_[rank_of(cell)];
  }

  [[nodiscard]] std::vector<Replicas> group_held() const {
    std::vector<Cell>& held = matcher_.held_;
    std::ranges::stable_sort(held, [&](const Cell& a, const Cell& b) {
      const auto order = std::lexicographical_compare_three_way(a.bounds.begin(), a.bounds.end(),
                                                                b.bounds.begin(), b.bounds.end());
      return std::is_eq(order) ? machine_of(a) < machine_of(b) : std::is_lt(order);
    });
    std::vector<Replicas> groups;
    for (auto first = held.begin(); first != held.end();) {
      const auto past = std::find_if(first, held.end(), [&](const Cell& cell) {
        return !std::ranges::equal(cell.bounds, first->bounds);
      });
      groups.emplace_back(std::exchange(first, past), past);
    }
    return groups;
  }

  static std::span<const Cell> own_cells(const BoxMatcher& matcher) {
    return std::ranges::equal_range(matcher.wanted_, matcher.rank_, {}, rank_of);
  }

  enum class Distance : std::uint8_t { same_rank, same_machine, far };
  struct Nearest {
    Distance distance;
    Replicas replicas;
  };

  [[nodiscard]] Nearest nearest(Replicas all, int rank) const {
    const Replicas near = std::ranges::equal_range(
        all, matcher_.machines_[rank], {}, [&](const Cell& cell) { return machine_of(cell); });
    if (near.empty()) return {Distance::far, all};
    const Replicas own = std::ranges::equal_range(near, rank, {}, rank_of);
    return own.empty() ? Nearest{Distance::same_machine, near} : Nearest{Distance::same_rank, own};
  }

  /// The lowest is preferred. Among equals, each rank has an order of its own.
  [[nodiscard]] auto preference(std::size_t group, int wanting_rank) const {
    return std::tuple(nearest(groups_[group], wanting_rank).distance, mix(group, wanting_rank),
                      group);
  }

  /// Gives `bytes` to the least loaded. Of many it compares only a few, which take turns.
  [[nodiscard]] const Cell& spread_over(Replicas replicas, std::int64_t bytes) {
    constexpr std::size_t most_candidates = 16;
    const Cell* best = &replicas[matcher_.next_candidate_ % replicas.size()];
    for (std::size_t i = 0; i < std::min(replicas.size(), most_candidates); ++i) {
      const Cell& cell = replicas[matcher_.next_candidate_++ % replicas.size()];
      if (matcher_.loads_[rank_of(cell)] < matcher_.loads_[rank_of(*best)]) best = &cell;
    }
    matcher_.loads_[rank_of(*best)] += bytes;
    return *best;
  }

  [[nodiscard]] std::vector<Bounds> parts_only_from(std::size_t group, const Bounds& common,
                                                    int wanting_rank) {
    std::vector<Bounds> parts{common};
    held_tree_.find(common, rivals_);
    if (rivals_.size() == 1) return parts;
    const auto own = preference(group, wanting_rank);
    for (const std::size_t rival : rivals_) {
      if (parts.empty()) break;
      if (preference(rival, wanting_rank) < own) subtract(parts, groups_[rival][0].bounds);
    }
    return parts;
  }

  void serve(std::size_t group, const Cell& wanted, bool is_spread,
             std::vector<BoxTransfer>& transfers) {
    const Replicas replicas = groups_[group];
    const int wanting_rank = rank_of(wanted);
    const auto [distance, candidates] = nearest(replicas, wanting_rank);
    const bool serves_itself = distance == Distance::same_rank;
    if (is_spread && serves_itself && wanting_rank != matcher_.rank_) return;
    const Bounds common = intersection(replicas[0].bounds, wanted.bounds);
    const std::vector<Bounds> parts = parts_only_from(group, common, wanting_rank);
    std::int64_t elements = 0;
    for (const Bounds& part : parts) elements += volume(part);
    if (wanting_rank == matcher_.rank_) served_[&wanted - own_.data()] += elements;

    const auto add = [&](const Cell& held, const Bounds& part) {
      if (rank_of(held) == matcher_.rank_ || wanting_rank == matcher_.rank_)
        transfers.push_back(transfer(held, wanted, part));
    };
    if (matcher_.takes_every_holder_) {
      for (const Cell& held : replicas) add(held, common);
      return;
    }
    const Cell& held =
        is_spread && !serves_itself
            ? spread_over(candidates, elements * wanted.box->element->signature.bytes)
            : candidates[0];
    for (const Bounds& part : parts) add(held, part);
  }

  static BoxTransfer transfer(const Cell& held, const Cell& wanted, const Bounds& part) {
    BoxTransfer result{held.box, wanted.box, {}, {}, {}};
    for (std::size_t d = 0; d < part.size(); ++d) {
      result.held_start.push_back(held.start[d] + (part[d].begin - held.bounds[d].begin));
      result.wanted_start.push_back(wanted.start[d] + (part[d].begin - wanted.bounds[d].begin));
      result.shape.push_back(part[d].length());
    }
    return result;
  }

  BoxMatcher& matcher_;
  std::vector<Replicas> groups_;
  std::span<const Cell> own_;  ///< The wanted cells of this rank.
  BoundsTree held_tree_;
  BoundsTree wanted_tree_;
  BoundsTree own_tree_;
  std::vector<std::int64_t> served_;  ///< How many elements of each own cell somebody holds.
  std::vector<std::size_t> rivals_;
};

BoxMatcher::BoxMatcher(const BoxTable& table, bool takes_every_holder)
    : rank_(table.rank()),
      takes_every_holder_(takes_every_holder),
      machines_(table.machines()),
      loads_(table.ranks()) {}

void BoxMatcher::add(const BoxRecord& box, bool is_held, std::span<const std::int64_t> origin,
                     BoundsView part, std::span<const std::int64_t> periods) {
  if (std::ranges::any_of(part, [](Interval interval) { return interval.length() <= 0; })) return;
  const std::size_t dimensions = part.size();
  std::pmr::polymorphic_allocator<> memory(&arena_);
  const std::span next(memory.allocate_object<std::int64_t>(dimensions), dimensions);
  std::ranges::transform(part, next.begin(), &Interval::begin);
  for (bool has_more = true; has_more;) {
    const std::span bounds(memory.allocate_object<Interval>(dimensions), dimensions);
    auto* const start = memory.allocate_object<std::int64_t>(dimensions);
    for (std::size_t d = 0; d < dimensions; ++d) {
      start[d] = next[d] - origin[d];
      bounds[d] = {next[d], part[d].end};
      if (periods.empty() || periods[d] == 0) continue;
      const std::int64_t first = wrapped(next[d], periods[d]);
      bounds[d] = {first, first + std::min(part[d].end - next[d], periods[d] - first)};
    }
    (is_held ? held_ : wanted_).push_back({&box, bounds, start});
    has_more = false;
    for (std::size_t d = dimensions; d-- > 0 && !has_more;) {
      next[d] += bounds[d].length();
      has_more = next[d] < part[d].end;
      if (!has_more) next[d] = part[d].begin;
    }
  }
}

std::optional<BoxMatcher::Gap> BoxMatcher::match(std::vector<BoxTransfer>& transfers) {
  Array array(*this);
  array.add_transfers(transfers);
  std::optional<Gap> gap = array.find_gap();
  held_.clear();
  wanted_.clear();
  return gap;
}

}  // namespace dtpack::detail
