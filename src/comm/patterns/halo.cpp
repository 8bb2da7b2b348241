// A halo is a redistribution in which each rank holds its fields' interiors, and wants all of them.
#include "comm/patterns/halo.hpp"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <string>

#include "base/require.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "comm/collectives/shards.hpp"
#include "comm/patterns/box_regions.hpp"
#include "comm/refusal.hpp"

namespace dtpack {
namespace detail {
namespace {

constexpr std::string_view halo_call = "halo";

/// A halo's options, with a value for each dimension of the grid.
struct HaloGrid {
  std::vector<std::int64_t> ranks;
  std::vector<std::int64_t> width;
  std::vector<std::int64_t> periodic;
  bool corners = true;

  /// How many ranks lie between two neighbours along dimension `d`.
  [[nodiscard]] std::int64_t rank_stride(std::size_t d) const {
    std::int64_t stride = 1;
    for (++d; d < ranks.size(); ++d) stride *= ranks[d];
    return stride;
  }
};

template <class Value>
std::vector<std::int64_t> for_each_dimension(const char* option, const std::vector<Value>& given,
                                             std::span<const std::int64_t> grid) {
  std::vector<std::int64_t> values(given.begin(), given.end());
  if (values.size() == 1) values.resize(grid.size(), std::int64_t{given[0]});
  if (values.size() == grid.size()) return values;
  fail(ErrorCode::invalid_argument, halo_call, ": ", option, " has ", given.size(),
       " values, but the grid is ", describe_index(grid), "; give one, or one for each dimension");
}

/// A communicator's periods, for a grid that may have more or fewer dimensions of one rank at its
/// end.
std::vector<bool> periods_on(const std::vector<std::int64_t>& grid, CartesianGrid cartesian) {
  if (std::ranges::count(cartesian.periodic, true) == 0) return {false};
  const std::string given = describe_index(cartesian.ranks);
  cartesian.ranks.resize(grid.size(), 1);
  cartesian.periodic.resize(grid.size());
  if (cartesian.ranks == grid) return cartesian.periodic;
  fail(ErrorCode::invalid_argument, halo_call, ": the grid ", describe_index(grid),
       " is not the periodic communicator's, ", given, ", so it needs periodic too");
}

HaloGrid grid_of(const HaloOptions& options, const std::optional<CartesianGrid>& cartesian,
                 int ranks) {
  if (options.grid.empty() && !cartesian) {
    fail(ErrorCode::invalid_argument, halo_call,
         ": it needs a grid, since the communicator is not Cartesian");
  }
  HaloGrid grid{
      options.grid.empty() && cartesian ? cartesian->ranks : options.grid, {}, {}, options.corners};
  std::int64_t places = 1;
  for (const std::int64_t length : grid.ranks)
    places = length > 0 && length <= ranks && places <= ranks ? places * length : 0;
  if (places != ranks) {
    fail(ErrorCode::invalid_argument, halo_call, ": the grid ", describe_index(grid.ranks),
         " does not have one place for each of the ", ranks, " ranks");
  }
  grid.width = for_each_dimension("width", options.width, grid.ranks);
  for (const std::int64_t width : grid.width) require_non_negative(halo_call, "width", width);
  std::vector<bool> periodic = options.periodic;
  if (periodic.empty())
    periodic = cartesian ? periods_on(grid.ranks, *cartesian) : std::vector{false};
  grid.periodic = for_each_dimension("periodic", periodic, grid.ranks);
  return grid;
}

void state_fields(BoxTable::Statement& statement, Views fields, const HaloGrid& grid) {
  statement.settings = std::to_string(fields.size()) + (fields.size() == 1 ? " field" : " fields") +
                       ", grid " + describe_index(grid.ranks) + ", width " +
                       describe_index(grid.width) + ", periodic " + describe_index(grid.periodic) +
                       (grid.corners ? " and corners" : " and no corners");
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const View& field = fields[i];
    const auto refuse = [&](ErrorCode code, const auto&... parts) {
      fail(code, halo_call, ": field ", i, ", of shape ", describe_shape(field), ", ", parts...);
    };
    const std::size_t dimensions = ViewAccess::dimensions(field).size();
    if (dimensions < grid.ranks.size()) {
      refuse(ErrorCode::invalid_argument, "has fewer dimensions than the grid ",
             describe_index(grid.ranks));
    }
    for (std::size_t d = 0; d < grid.ranks.size(); ++d) {
      if (length_of(field, d) / 2 >= grid.width[d]) continue;
      refuse(ErrorCode::invalid_argument, "has no room in dimension ", d, " for ", grid.width[d],
             " ghost cells on each side");
    }
    if (field.size() > 0 && !field.writable()) refuse(ErrorCode::wrong_memory, "is read-only");
    if (ViewAccess::selection(field) != nullptr)
      refuse(ErrorCode::unsupported, "has run-time indices");
    statement.add(field, std::vector<std::int64_t>(dimensions), {}, false, i);
  }
}

/// Whether a transfer writes the ghost cells of dimension `d`. None lies across the interior's
/// edge.
bool writes_ghosts(const BoxTransfer& transfer, std::size_t d, const HaloGrid& grid) {
  const std::int64_t start = transfer.wanted_start[d];
  return start < grid.width[d] || start >= transfer.wanted->shape[d] - grid.width[d];
}

/// One field of all the ranks, as a global array.
class GlobalField {
 public:
  /// `boxes` has each rank's fields, of which this is number `field`.
  GlobalField(std::span<const BoxRecord> boxes, std::size_t field, const HaloGrid& grid, int ranks)
      : grid_(grid), starts_(grid.ranks.size()) {
    for (int rank = 0; rank < ranks; ++rank)
      boxes_.push_back(&boxes[rank * (boxes.size() / ranks) + field]);
    require_one_array();
    periods_.resize(boxes_[0]->shape.size());
    for (std::size_t d = 0; d < grid.ranks.size(); ++d) {
      starts_[d].push_back(0);
      for (std::int64_t place = 0; place < grid.ranks[d]; ++place) {
        const std::int64_t length = boxes_[place * grid.rank_stride(d)]->shape[d];
        starts_[d].push_back(Checked{halo_call}.add(starts_[d].back(), length - 2 * grid.width[d]));
      }
      if (grid.periodic[d] != 0) periods_[d] = starts_[d].back();
    }
  }

  void add_to(BoxMatcher& matcher) const {
    Part part;
    for (const BoxRecord* box : boxes_) {
      if (box->element == nullptr) continue;
      find_part(box->rank, part);
      matcher.add(*box, true, part.origin, part.interior, periods_);
      matcher.add(*box, false, part.origin, part.filled, periods_);
    }
  }

  /// Where a dimension wraps onto the rank itself, the CPU copies its ghost cells in a sweep, with
  /// those of the dimensions before it. Going from the shortest stride up, it moves whole rows and
  /// planes, and no edges or corners. This takes the sweeps' share out of this field's `transfers`.
  void add_sweeps(int rank, std::vector<BoxTransfer>& transfers, Views fields,
                  Pattern& pattern) const {
    const BoxRecord& own = *boxes_[rank];
    const auto suits = [](const BoxRecord* box) {
      return box->is_pageable || box->element == nullptr;
    };
    if (!grid_.corners || own.element == nullptr || !std::ranges::all_of(boxes_, suits)) return;
    Part part;
    find_part(rank, part);
    Bounds done = part.interior;
    OwnMoves* moves = &pattern.before_transfers;
    for (const std::size_t d : boxes_[0]->order | std::views::reverse) {
      if (d >= grid_.ranks.size()) continue;
      if (grid_.ranks[d] > 1 && moves == &pattern.before_transfers) {
        moves = &pattern.after_transfers;
        for (std::size_t other = 0; other < grid_.ranks.size(); ++other)
          if (grid_.ranks[other] > 1) done[other] = part.filled[other];
      }
      if (grid_.ranks[d] > 1 || periods_[d] == 0) continue;
      std::erase_if(transfers,
                    [&](const BoxTransfer& one) { return writes_ghosts(one, d, grid_); });
      for (BoxTransfer& transfer : transfers) {
        if (moves != &pattern.before_transfers) break;
        transfer.held_start[d] = transfer.wanted_start[d] = 0;
        transfer.shape[d] = own.shape[d];
      }
      std::ranges::move(make_own_moves(sweep(own, part.origin, done, d), fields),
                        std::back_inserter(*moves));
      done[d] = part.filled[d];
    }
  }

 private:
  /// A rank's field in global indices.
  struct Part {
    std::vector<std::int64_t> origin;
    Bounds interior;
    Bounds filled;  ///< With the ghost cells that lie beyond no wall.
  };

  void find_part(int rank, Part& part) const {
    const std::span<const std::int64_t> shape = boxes_[rank]->shape;
    part.origin.assign(shape.size(), 0);
    part.interior.clear();
    for (const std::int64_t length : shape) part.interior.push_back({0, length});
    part.filled = part.interior;
    for (std::size_t d = 0; d < grid_.ranks.size(); ++d) {
      const std::int64_t place = place_of(rank, d);
      part.interior[d] = {starts_[d][place], starts_[d][place + 1]};
      const std::int64_t begin = part.origin[d] = part.interior[d].begin - grid_.width[d];
      const std::int64_t end = begin + shape[d];
      part.filled[d] = periods_[d] > 0 ? Interval{begin, end}
                                       : Interval{std::max<std::int64_t>(begin, 0),
                                                  std::min(end, starts_[d].back())};
    }
  }

  /// The copies that fill both sides of dimension `d`, across all of `done`.
  [[nodiscard]] std::vector<BoxTransfer> sweep(const BoxRecord& own,
                                               std::span<const std::int64_t> origin,
                                               BoundsView done, std::size_t d) const {
    std::vector<BoxTransfer> copies;
    if (volume(done) == 0) return copies;
    BoxTransfer copy{&own, &own, {}, {}, {}};
    for (std::size_t other = 0; other < done.size(); ++other) {
      copy.held_start.push_back(done[other].begin - origin[other]);
      copy.shape.push_back(done[other].length());
    }
    copy.wanted_start = copy.held_start;
    const std::int64_t width = grid_.width[d];
    const std::int64_t period = periods_[d];
    for (std::int64_t filled = 0; filled < width; filled += period) {
      const std::int64_t length = copy.shape[d] = std::min(period, width - filled);
      copy.held_start[d] = width + period - length;
      copy.wanted_start[d] = width - filled - length;
      copies.push_back(copy);
      copy.held_start[d] = width;
      copy.wanted_start[d] = width + period + filled;
      copies.push_back(copy);
    }
    return copies;
  }

  [[nodiscard]] std::int64_t place_of(int rank, std::size_t d) const {
    return rank / grid_.rank_stride(d) % grid_.ranks[d];
  }

  void require_one_array() const {
    const BoxRecord* typed = nullptr;
    for (const BoxRecord* box : boxes_) {
      const auto refuse = [&](const BoxRecord& other, const auto&... parts) {
        fail(ErrorCode::mismatch, halo_call, ": field ", box->index, " has shape ",
             describe_index(other.shape), " on rank ", other.rank, ", but ",
             describe_index(box->shape), " on rank ", box->rank, parts...);
      };
      if (box->shape.size() != boxes_[0]->shape.size()) refuse(*boxes_[0]);
      for (std::size_t d = 0; d < box->shape.size(); ++d) {
        const BoxRecord& other =
            *boxes_[d < grid_.ranks.size() ? place_of(box->rank, d) * grid_.rank_stride(d) : 0];
        if (box->shape[d] != other.shape[d])
          refuse(other, "; on the grid ", describe_index(grid_.ranks),
                 " they must agree in dimension ", d);
      }
      if (box->element == nullptr) continue;
      if (typed == nullptr) typed = box;
      if (can_serve(*typed->element, *box->element, false)) continue;
      fail(ErrorCode::mismatch, halo_call, ": field ", box->index, " holds ",
           typed->element->signature.text.get(), " on rank ", typed->rank, ", but ",
           box->element->signature.text.get(), " on rank ", box->rank);
    }
  }

  const HaloGrid& grid_;
  std::vector<const BoxRecord*> boxes_;  ///< One for each rank.
  std::vector<std::vector<std::int64_t>>
      starts_;  ///< Of the interiors along each dimension, and their end.
  std::vector<std::int64_t> periods_;
};

Pattern match_fields(const BoxTable& table, Views fields, const HaloGrid& grid) {
  const std::vector<BoxRecord> boxes = table.boxes();
  BoxMatcher matcher(table, false);
  std::vector<BoxTransfer> in_one_step;
  std::vector<BoxTransfer> between_sweeps;
  Pattern sweeps;
  for (std::size_t number = 0; number < fields.size(); ++number) {
    const GlobalField field(boxes, number, grid, table.ranks());
    field.add_to(matcher);
    std::vector<BoxTransfer> transfers;
    // The interiors leave no gap.
    static_cast<void>(matcher.match(transfers));
    std::erase_if(transfers, [&](const BoxTransfer& transfer) {
      int dimensions = 0;
      for (std::size_t d = 0; d < grid.ranks.size(); ++d)
        dimensions += writes_ghosts(transfer, d, grid) ? 1 : 0;
      return dimensions == 0 || (dimensions > 1 && !grid.corners);
    });
    in_one_step.insert(in_one_step.end(), transfers.begin(), transfers.end());
    field.add_sweeps(table.rank(), transfers, fields, sweeps);
    std::ranges::move(transfers, std::back_inserter(between_sweeps));
  }
  const std::vector<View> views(fields.begin(), fields.end());
  const PlannedArrays arrays{.sources = views, .destinations = views, .are_fields = true};
  // A rank without an interior may have no sweeps of its own, and yet receive what others' have
  // filled.
  const bool has_sweeps = between_sweeps.size() != in_one_step.size();
  Pattern pattern = make_regions(table.rank(), std::move(between_sweeps), arrays, Op::replace);
  if (!has_sweeps) return pattern;
  pattern.before_transfers = std::move(sweeps.before_transfers);
  pattern.after_transfers = std::move(sweeps.after_transfers);
  pattern.without_sweeps = std::make_shared<const Pattern>(
      make_regions(table.rank(), std::move(in_one_step), arrays, Op::replace));
  return pattern;
}

}  // namespace

Pattern plan_halo(UnevenBootstrap& ranks, Views fields, const HaloOptions& options,
                  const std::function<std::optional<CartesianGrid>()>& cartesian,
                  std::string_view names) {
  HaloGrid grid;
  const BoxTable table(ranks, halo_call, [&](BoxTable::Statement& own) {
    grid = grid_of(options, cartesian ? cartesian() : std::nullopt, ranks.size());
    state_fields(own, fields, grid);
    if (!names.empty()) own.settings.append(", with the names ").append(names);
  });
  Pattern pattern;
  throw_on_all_ranks(ranks, [&] { pattern = match_fields(table, fields, grid); });
  return pattern;
}

Exchange halo_of_named_fields(const Comm& comm, Views fields, std::string_view names,
                              const HaloOptions& options) {
  CommState& state = CommAccess::state(comm);
  CommBootstrap ranks(state, halo_call);
  Pattern pattern =
      plan_halo(ranks, fields, options, [&] { return state.cartesian_grid(halo_call); }, names);
  return ExchangeAccess::make(
      comm, [&] { return std::move(pattern); },
      {.max_scratch_bytes = options.max_scratch_bytes, .checked = options.checked});
}

}  // namespace detail

Exchange halo(const Comm& comm, Views fields, const HaloOptions& options) {
  return detail::halo_of_named_fields(comm, fields, {}, options);
}

}  // namespace dtpack
