// Random views, lists and indices into one array, many of them mistaken. A move must give NumPy's
// result, for which all is read before anything is written, or else be refused for a real mistake
// and write nothing. DTPACK_TEST_SEED and DTPACK_TEST_MISTAKES choose other cases, and more.
#include <map>

#include "move/held.hpp"
#include "move/paths.hpp"
#include "support/setting.hpp"
#include "view/view_access.hpp"

namespace dtpack::test {
namespace {

static_assert(std::is_convertible_v<std::vector<int>&, View> &&
                  !std::is_constructible_v<View, std::vector<int>> &&
                  !std::is_constructible_v<View, const std::vector<int>>,
              "a view of a temporary would dangle");

using Places = std::vector<std::int64_t>;
constexpr std::int64_t nowhere = -1;

/// A view, and the elements of the array that it names.
struct Part {
  View view;
  Places places{};  ///< In packed order; `nowhere` for padding and for a bad index.
  bool is_indexed = false;
  bool has_bad_index = false;
  bool slices_meet = false;  ///< Those of the array that its indices select from.
};

bool has_repeat(Places places) {
  std::ranges::sort(places);
  return std::ranges::adjacent_find(places) != places.end();
}

/// The array is cut into lanes, which lie one after another or interleave. Each view has a lane of
/// its own, unless it strays into another's.
class RandomMove {
 public:
  enum class Outcome : std::uint8_t { refused, moved, moved_through_overlap };

  RandomMove(std::uint64_t seed, Memory memory) : random_(seed), memory_(memory) {
    call_ = static_cast<Call>(between(0, 2));
    op_ = call_ != Call::pack && one_in(2) ? Op::sum : Op::replace;
    // Lists are compared in pairs up to 4 views, and their indices up to 64.
    members_ = call_ == Call::copy ? 1 : one_in(8) ? between(60, 70) : between(1, 7);
    // The largest have more than 1,024 blocks, and on the host are split over threads.
    const int largest = members_ > 7 ? 6 : on_gpu() ? 12 : one_in(10) ? 17 : 13;
    const std::int64_t bits = between(0, largest);
    const std::int64_t row_bits = one_in(3) ? 0 : between(0, bits);
    row_ = near_power(row_bits);
    rows_ = near_power(bits - row_bits);
    lane_ = 3 * (rows_ + 1) * row_;
    interleaves_ = one_in(2);
    // The packed buffer has room of its own after the lanes.
    before_ = counting(lanes() * lane_ + members_ * rows_ * row_, 1);
    array_.emplace(before_, memory);
  }

  Outcome run() {
    for (std::int64_t i = 0; i < members_; ++i) parts_.push_back(any_part(i));
    const Part other = call_ == Call::copy ? any_part(1) : packed_buffer();
    const std::span<const Part> one(&other, 1);
    const std::span<const Part> sources = call_ == Call::unpack ? one : parts_;
    const std::span<const Part> destinations = call_ == Call::unpack ? parts_ : one;
    const auto is_bad = &Part::has_bad_index;
    const bool has_bad_index = other.has_bad_index || std::ranges::any_of(parts_, is_bad);
    try {
      move(other.view);
    } catch (const Error& error) {
      const bool is_due = error.code() == ErrorCode::overlap
                              ? overlaps(sources, destinations, false)
                              : error.code() == ErrorCode::out_of_range &&
                                    (is_short_ || (has_bad_index && !on_gpu()));
      EXPECT_TRUE(is_due) << error.what();
      EXPECT_TRUE(array_->read() == before_) << "written before: " << error.what();
      return Outcome::refused;
    }
    EXPECT_FALSE(is_short_ || (has_bad_index && !on_gpu()));
    // A kernel passes over a bad index, and reports it afterwards.
    has_bad_index ? expect_error([] { synchronize(); }, ErrorCode::out_of_range, {"index"})
                  : synchronize();
    if (!is_short_) expect_result(joined(sources), joined(destinations));
    return overlaps(sources, destinations, true) ? Outcome::moved_through_overlap : Outcome::moved;
  }

 private:
  enum class Call : std::uint8_t { copy, pack, unpack };

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution<std::int64_t>(low, high)(random_);
  }
  bool one_in(std::int64_t cases) { return between(1, cases) == 1; }
  /// So that a long list is mistaken about as often as a short one.
  bool slips() { return one_in(8 * members_); }
  std::int64_t near_power(std::int64_t bits) {
    return std::max<std::int64_t>((std::int64_t{1} << bits) + between(-1, 1), 1);
  }
  [[nodiscard]] bool on_gpu() const { return memory_ != Memory::host; }
  [[nodiscard]] std::int64_t lanes() const { return members_ + 1; }

  void add_row(Places& places, std::int64_t first, std::int64_t step) const {
    for (std::int64_t i = 0; i < row_; ++i)
      places.push_back(first == nowhere ? nowhere : first + i * step);
  }

  Part any_part(std::int64_t lane) {
    if (one_in(2 * members_)) lane = between(0, lanes() - 1);
    const std::int64_t unit = interleaves_ ? lanes() : 1;
    const std::int64_t step = unit * between(1, 2);
    std::int64_t stride = slips() ? unit * between(0, row_) : step * row_;
    std::int64_t first = (interleaves_ ? lane : lane * lane_) + unit * between(0, 1) * row_;
    if (one_in(4)) {
      first += rows_ * stride;
      stride = -stride;
    }
    std::int32_t* const base = array_->data() + first;
    // The lane has room for one row more than a view moves.
    Places rows = counting<std::int64_t>(rows_ + 1);
    const std::int64_t kind = between(0, 3);
    if (kind != 0) std::ranges::shuffle(rows, random_);
    rows.pop_back();
    if (kind > 1 ? one_in(2) : kind == 1 && slips()) rows.back() = rows[between(0, rows_ - 1)];

    Part part{tensor(base, int32, {rows_, row_}, {stride, step})};
    if (kind == 1) {
      Places starts = rows;
      for (std::int64_t& start : starts) start *= 4 * stride;
      part.view = View(base, hindexed_block(1, starts, vector(row_, 1, step, int32)));
    } else if (kind > 1) {
      Places all;
      for (std::int64_t i = 0; i <= rows_; ++i) add_row(all, first + i * stride, step);
      part.slices_meet = has_repeat(all);
      part.is_indexed = true;
      part.view = select(tensor(base, int32, {rows_ + 1, row_}, {stride, step}), rows, part);
    }
    for (const std::int64_t row : rows)
      add_row(part.places, row < 0 || row > rows_ ? nowhere : first + row * stride, step);
    return part;
  }

  View select(const View& all, Places& rows, Part& part) {
    IndexOptions options;
    if (one_in(4)) rows[between(0, rows_ - 1)] = options.skip.emplace(-1);
    part.has_bad_index = slips();
    if (part.has_bad_index) rows[between(0, rows_ - 1)] = one_in(2) ? rows_ + 1 : -2;
    return indexed(all, indices_.emplace_back(rows, memory_).view(), 0, options);
  }

  Part packed_buffer() {
    const std::int64_t count = members_ * rows_ * row_;
    const std::int64_t first = one_in(3) ? between(0, lanes() * lane_) : lanes() * lane_;
    is_short_ = one_in(20);
    return {View(array_->data() + first, int32, count - (is_short_ ? 1 : 0)),
            counting<std::int64_t>(count, first)};
  }

  void move(const View& other) {
    const MoveOptions options{.op = op_, .threads = static_cast<int>(between(1, 2))};
    if (call_ == Call::copy) {
      return op_ == Op::sum ? dtpack::accumulate(parts_[0].view, other, op_, options)
                            : copy(parts_[0].view, other, options);
    }
    std::vector<View> views;
    views.reserve(parts_.size());
    for (const Part& part : parts_) views.push_back(part.view);
    const auto with = [&](const auto& list) {
      call_ == Call::pack ? pack(list, other, options) : unpack(other, list, options);
    };
    if (one_in(2)) return members_ == 1 ? with(views[0]) : with(Views(views));
    if (one_in(2)) return with(Batch(views));
    // This batch is made with each view somewhere else, and so must test them anew.
    std::vector<void*> pointers;
    const Array<std::int32_t> elsewhere(std::vector<std::int32_t>(2 * before_.size()), memory_);
    for (View& view : views) {
      auto* const own = static_cast<std::int32_t*>(const_cast<void*>(view.data()));
      pointers.push_back(own);
      view = detail::ViewAccess::rebase(
          view, elsewhere.data() + (own - array_->data()) + between(0, 1) * between(0, lane_));
    }
    const Batch batch(views);
    call_ == Call::pack
        ? pack(batch, std::vector<const void*>(pointers.begin(), pointers.end()), other, options)
        : unpack(other, batch, pointers, options);
  }

  static Places joined(std::span<const Part> parts) {
    Places all;
    for (const Part& part : parts) all.insert(all.end(), part.places.begin(), part.places.end());
    return all;
  }

  /// Whether something that is written is also read, or written twice. Indices are no reason to
  /// refuse a move, unless the slices that they select from meet.
  [[nodiscard]] bool overlaps(std::span<const Part> sources, std::span<const Part> destinations,
                              bool counts_indices) const {
    std::vector<bool> is_written(before_.size());
    for (const Part& part : destinations) {
      if (part.slices_meet && !counts_indices) return true;
      if (part.is_indexed && !counts_indices) continue;
      for (const std::int64_t place : part.places) {
        if (place == nowhere) continue;
        if (is_written[place]) return true;
        is_written[place] = true;
      }
    }
    return std::ranges::any_of(sources, [&](const Part& part) {
      return (counts_indices || !part.is_indexed) &&
             std::ranges::any_of(part.places,
                                 [&](auto place) { return place != nowhere && is_written[place]; });
    });
  }

  void expect_result(const Places& from, const Places& to) const {
    const std::vector<std::int32_t> actual = array_->read();
    std::vector<std::int32_t> expected = before_;
    std::vector<bool> has_won(before_.size());
    for (std::size_t i = 0; i < to.size(); ++i) {
      if (to[i] == nowhere || has_won[to[i]]) continue;
      const std::int64_t value = from[i] == nowhere ? 0 : before_[from[i]];
      std::int32_t& place = expected[to[i]];
      place = static_cast<std::int32_t>(op_ == Op::sum ? place + value : value);
      // On a GPU any of the slices with one index may win.
      has_won[to[i]] = on_gpu() && op_ != Op::sum && place == actual[to[i]];
    }
    const auto difference = std::ranges::mismatch(actual, expected);
    EXPECT_TRUE(difference.in1 == actual.end())
        << "element " << difference.in1 - actual.begin() << " of call " << static_cast<int>(call_)
        << " with " << name(op_) << ", " << members_ << " views of " << rows_ << " x " << row_;
  }

  std::mt19937_64 random_;
  Memory memory_;
  Call call_;
  Op op_;
  std::int64_t members_;
  std::int64_t rows_;
  std::int64_t row_;
  std::int64_t lane_;  ///< The elements in each.
  bool interleaves_;
  bool is_short_ = false;  ///< The packed buffer lacks an element.
  std::vector<std::int32_t> before_;
  std::optional<Array<std::int32_t>> array_;
  std::deque<Array<std::int64_t>> indices_;
  std::vector<Part> parts_;
};

void try_mistakes(Memory memory, std::uint64_t usual_count) {
  const std::uint64_t first = setting("DTPACK_TEST_SEED", 0);
  const std::uint64_t count = setting("DTPACK_TEST_MISTAKES", usual_count);
  std::map<RandomMove::Outcome, std::uint64_t> outcomes;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    ++outcomes[RandomMove(seed, memory).run()];
    ASSERT_FALSE(::testing::Test::HasFailure()) << "DTPACK_TEST_SEED=" << seed;
  }
  if (count < usual_count) return;
  EXPECT_EQ(outcomes.size(), 3);
  for (const auto& [outcome, times] : outcomes)
    EXPECT_GT(times, count / 8) << "outcome " << static_cast<int>(outcome);
}

TEST(Mistakes, OnTheHostAreRightOrRefused) { try_mistakes(Memory::host, 500); }

TEST(Mistakes, OnTheDeviceAreRightOrRefused) {
  DTPACK_SKIP_WITHOUT_GPU();
  try_mistakes(Memory::device, 300);
}

}  // namespace
}  // namespace dtpack::test
