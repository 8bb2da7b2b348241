#include "dtpack/patterns.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <random>

#include "fixture.hpp"

namespace dtpack::test {
namespace {

using Numbers = std::vector<double>;

/// Every index of a shape, in row-major order.
std::vector<Shape> indices_of(const Shape& shape) {
  std::vector<Shape> all(count_of(shape), shape);
  for (std::int64_t i = 0; i < std::ssize(all); ++i) {
    std::int64_t rest = i;
    for (std::size_t d = shape.size(); d-- > 0; rest /= shape[d]) all[i][d] = rest % shape[d];
  }
  return all;
}

/// Small enough that sums of them are exact in every type.
double number_at(const Shape& index, std::int64_t seed) {
  std::uint64_t hash = seed;
  for (const std::int64_t i : index) hash = hash * 6364136223846793005 + i + 1;
  return static_cast<double>((hash * 6364136223846793005) >> 61);
}

Bytes as_type(Basic type, const Numbers& numbers) {
  if (type == Basic::int16)
    return bytes_of(std::vector<std::int16_t>(numbers.begin(), numbers.end()));
  if (type == Basic::uint8)
    return bytes_of(std::vector<std::uint8_t>(numbers.begin(), numbers.end()));
  return reals(type, numbers);
}

class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}
  std::int64_t from(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(engine_() % (high - low + 1));
  }
  bool one_in(int sides) { return from(1, sides) == 1; }
  Basic real() {
    return std::array{Basic::float64, Basic::float32, Basic::float16, Basic::bfloat16}[from(0, 3)];
  }
  Basic type() { return one_in(3) ? std::array{Basic::int16, Basic::uint8}[from(0, 1)] : real(); }

 private:
  std::mt19937_64 engine_;
};

/// Any rank's box.
struct AnyBox {
  int rank;
  int array;
  Basic type;
  Shape origin;
  Shape shape;
};

/// All the ranks' boxes, which each works out from the seed.
struct Redistribution {
  Redistribution(int seed, int ranks) {
    Dice dice(seed);
    const std::int64_t dimensions = dice.from(1, 4);
    options = {.op = dice.one_in(3) ? Op::sum : Op::replace, .convert = dice.one_in(2)};
    Shape global;
    for (std::int64_t d = 0; d < dimensions; ++d) {
      global.push_back(dice.from(1, std::array{700, 40, 9, 5}[dimensions - 1]));
      options.periods.push_back(dice.one_in(3) ? global[d] : 0);
    }
    for (int array = 0; array < 3; ++array) {
      const Basic type = dice.type();
      const bool varies = options.convert && type != Basic::int16 && type != Basic::uint8;
      const auto box = [&](const Shape& origin, const Shape& shape) {
        return AnyBox{static_cast<int>(dice.from(0, ranks - 1)), array, varies ? dice.real() : type,
                      origin, shape};
      };
      const auto any_box = [&] {
        AnyBox result = box(global, global);
        for (std::int64_t d = 0; d < dimensions; ++d) {
          const bool wraps = options.periods[d] > 0;
          result.origin[d] = dice.from(wraps ? -global[d] - 2 : 0, global[d] - 1);
          result.shape[d] =
              dice.from(dice.one_in(8) ? 0 : 1, global[d] + (wraps ? 1 : -result.origin[d]));
        }
        return result;
      };
      const std::int64_t cut = dice.from(0, dimensions - 1);
      for (Shape origin(dimensions), shape = global; origin[cut] < global[cut];
           origin[cut] += shape[cut]) {
        shape[cut] = dice.from(1, std::min(global[cut] - origin[cut], 1 + global[cut] / 3));
        for (std::int64_t n = dice.from(1, 2); n > 0; --n) held.push_back(box(origin, shape));
      }
      if (dice.one_in(2)) held.push_back(any_box());
      for (std::int64_t n = dice.from(0, ranks + 1); n > 0; --n) wanted.push_back(any_box());
    }
  }

  /// The global index of each element of a box.
  [[nodiscard]] std::vector<Shape> indices_in(const AnyBox& box) const {
    std::vector<Shape> all = indices_of(box.shape);
    for (Shape& index : all) {
      for (std::size_t d = 0; d < index.size(); ++d) {
        const std::int64_t period = options.periods[d];
        index[d] = period > 0 ? (index[d] + box.origin[d] + 9 * period) % period
                              : index[d] + box.origin[d];
      }
    }
    return all;
  }
  [[nodiscard]] double held_at(const AnyBox& box, const Shape& index) const {
    if (options.op == Op::replace) return number_at(index, box.array);
    return number_at(index, box.array + box.rank) > 3 ? 1 : 0;
  }
  /// For a box that has held ones.
  [[nodiscard]] Numbers expected_in(const AnyBox& box) const {
    std::map<Shape, double> global;
    for (const AnyBox& holder : held) {
      if (holder.array != box.array) continue;
      for (const Shape& index : indices_in(holder))
        global[index] = held_at(holder, index) + (options.op == Op::sum ? global[index] : 0);
    }
    Numbers numbers;
    for (const Shape& index : indices_in(box))
      numbers.push_back(global.at(index) + (options.op == Op::sum ? 1 : 0));
    return numbers;
  }

  RedistributeOptions options;
  std::vector<AnyBox> held;
  std::vector<AnyBox> wanted;
};

/// One field of all the ranks of a halo.
struct HaloField {
  HaloField(Dice& dice, const HaloOptions& its_options) : options(its_options), type(dice.type()) {
    for (const std::int64_t ranks : options.grid) {
      Shape& along = starts.emplace_back(1, 0);
      for (std::int64_t i = 0; i < ranks; ++i)
        along.push_back(along.back() + dice.from(i == 0 ? 1 : 0, 4));
    }
    if (dice.one_in(3)) trailing = {dice.from(1, 3)};
  }

  [[nodiscard]] Shape place_of(int rank) const { return indices_of(options.grid)[rank]; }
  [[nodiscard]] Shape shape_on(int rank) const {
    Shape shape = place_of(rank);
    for (std::size_t d = 0; d < shape.size(); ++d)
      shape[d] = starts[d][shape[d] + 1] - starts[d][shape[d]] + 2 * options.width[d];
    shape.insert(shape.end(), trailing.begin(), trailing.end());
    return shape;
  }

  struct Cell {
    Shape global;
    bool is_interior = true;
    bool is_filled = true;
  };
  [[nodiscard]] std::vector<Cell> cells_on(int rank) const {
    const Shape place = place_of(rank);
    std::vector<Cell> cells;
    for (const Shape& index : indices_of(shape_on(rank))) {
      Cell& cell = cells.emplace_back(Cell{index});
      for (std::size_t d = 0; d < place.size(); ++d) {
        const std::int64_t at = starts[d][place[d]] + index[d] - options.width[d];
        const std::int64_t length = starts[d].back();
        cell.global[d] = (at + 9 * length) % length;
        if (at >= starts[d][place[d]] && at < starts[d][place[d] + 1]) continue;
        if ((cell.global[d] != at && !options.periodic[d]) ||
            (!cell.is_interior && !options.corners))
          cell.is_filled = false;
        cell.is_interior = false;
      }
    }
    return cells;
  }

  const HaloOptions& options;
  Basic type;
  std::vector<Shape> starts;
  Shape trailing;
};

class Patterns : public OnRanks {
 protected:
  [[nodiscard]] int seeds() const {
    const bool is_host =
        GetParam().even_ranks == Memory::host && GetParam().odd_ranks == Memory::host;
    return is_host && ranks < 8 ? 30 : 6;
  }

  [[nodiscard]] Tensor floats(const Shape& shape, double value, int variant = 0) const {
    return make(Basic::float32, shape, reals(Basic::float32, Numbers(count_of(shape), value)),
                variant);
  }
  static void expect_all(const Tensor& tensor, double value) {
    tensor.expect_holds(reals(Basic::float32, Numbers(tensor.view().size() / 4, value)));
  }

  void check_redistribution(int seed) const {
    const Redistribution all(seed, ranks);
    std::deque<Tensor> sources;
    std::deque<Tensor> destinations;
    std::vector<Box> held;
    std::vector<Box> wanted;
    std::vector<Bytes> expected;
    for (const AnyBox& box : all.held) {
      if (box.rank != rank) continue;
      Numbers numbers;
      for (const Shape& index : all.indices_in(box)) numbers.push_back(all.held_at(box, index));
      sources.push_back(make(box.type, box.shape, as_type(box.type, numbers), seed + box.array));
      held.push_back({sources.back().view(), box.origin, std::to_string(box.array)});
    }
    for (const AnyBox& box : all.wanted) {
      if (box.rank != rank) continue;
      const Bytes ones = as_type(box.type, Numbers(count_of(box.shape), 1));
      destinations.push_back(make(box.type, box.shape, ones, seed / 4 + box.array));
      wanted.push_back({destinations.back().view(), box.origin, std::to_string(box.array)});
      expected.push_back(as_type(box.type, all.expected_in(box)));
    }
    RedistributeOptions options = all.options;
    if (seed % 3 == 0) options.max_scratch_bytes = 1024 * std::int64_t{ranks};
    redistribute(comm, held, wanted, options).run({.stream = stream});
    comm.synchronize(stream);
    for (std::size_t i = 0; i < expected.size(); ++i) destinations[i].expect_holds(expected[i]);
  }

  [[nodiscard]] HaloOptions halo_options(Dice& dice) const {
    HaloOptions options{.grid = Shape(dice.from(1, 3), 1), .width = {}, .corners = dice.one_in(2)};
    for (int factor = 2, rest = ranks; rest > 1; ++factor) {
      for (; rest % factor == 0; rest /= factor)
        options.grid[dice.from(0, std::ssize(options.grid) - 1)] *= factor;
    }
    for (std::size_t d = 0; d < options.grid.size(); ++d) {
      options.width.push_back(dice.from(0, options.grid.size() == 3 ? 2 : 3));
      options.periodic.push_back(!dice.one_in(3));
    }
    return options;
  }

  void check_halo(int seed) const {
    Dice dice(seed);
    const HaloOptions options = halo_options(dice);
    std::deque<Tensor> tensors;
    std::vector<View> views;
    std::vector<std::array<Bytes, 2>> expected;
    for (int number = 0; number < 3; ++number) {
      const HaloField field(dice, options);
      const auto value_of = [&](const Shape& global) {
        return number_at(global, number) > 3 ? 1.0 : 0;
      };
      std::map<Shape, double> copies;
      for (int other = 0; other < ranks; ++other) {
        for (const auto& cell : field.cells_on(other))
          copies[cell.global] += cell.is_filled ? 1 : 0;
      }
      Numbers before;
      Numbers filled;
      Numbers summed;
      for (const auto& [global, is_interior, is_filled] : field.cells_on(rank)) {
        before.push_back(is_interior ? value_of(global) : 9);
        filled.push_back(is_filled ? value_of(global) : 9);
        summed.push_back(filled.back() * (is_interior ? copies[global] : 1));
      }
      tensors.push_back(
          make(field.type, field.shape_on(rank), as_type(field.type, before), seed + number));
      views.push_back(tensors.back().view());
      expected.push_back({as_type(field.type, filled), as_type(field.type, summed)});
    }
    Exchange plan = halo(comm, views, options);
    plan.run({.stream = stream});
    for (std::size_t i = 0; i < tensors.size(); ++i) tensors[i].expect_holds(expected[i][0]);
    plan.reversed(Op::sum).run(views, {.stream = stream});
    for (std::size_t i = 0; i < tensors.size(); ++i) tensors[i].expect_holds(expected[i][1]);
  }
};

TEST_RANKS(Patterns, SeededBoxesGetWhatIsHeld) {
  for (int seed = 0; seed < seeds(); ++seed) {
    SCOPED_TRACE(seed);
    check_redistribution(seed + 1000 * ranks);
  }
}

TEST_RANKS(Patterns, SeededHalosForwardAndInReverse) {
  for (int seed = 0; seed < seeds(); ++seed) {
    SCOPED_TRACE(seed);
    check_halo(seed + 1000 * ranks);
  }
}

TEST_RANKS(Patterns, ARankWithoutAnInteriorGetsItsGhostsAndGivesThemBack) {
  const Shape shape{rank == 0 ? 3 : 2, 4};
  Numbers expected(count_of(shape), -1);
  if (rank == 0) std::ranges::copy(std::array{1, 100}, expected.begin() + 5);
  const Tensor u(Basic::float32, shape, Tensor::Strides::dense, memory,
                 reals(Basic::float32, expected));
  Exchange plan = halo(comm, {u.view()}, {.grid = {ranks, 1}, .periodic = {true}});
  plan.run({.stream = stream});
  plan.reversed(Op::sum).run({.stream = stream});
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const bool is_interior = rank == 0 && (i == 5 || i == 6);
    expected[i] = (i % 2 == 1 ? 1 : 100) * (is_interior ? 2 + 4 * ranks : 1);
  }
  u.expect_holds(reals(Basic::float32, expected));
}

TEST_RANKS(Patterns, TheNearestReplicaServesAndTheLoadIsSpread) {
  // Ranks 0 and 1 hold their own number in each of 8 arrays, whose sizes alternate.
  std::deque<Tensor> tensors;
  std::vector<Box> held;
  std::vector<Box> wanted;
  for (int array = 0; array < 8; ++array) {
    const Shape shape{array % 2 == 0 ? 100 : 1};
    if (rank < 2)
      held.push_back(
          {tensors.emplace_back(floats(shape, rank)).view(), {0}, std::to_string(array)});
  }
  const std::size_t first = tensors.size();
  for (int array = 0; array < 8; ++array) {
    const Shape shape{array % 2 == 0 ? 100 : 1};
    wanted.push_back({tensors.emplace_back(floats(shape, -1)).view(), {0}, std::to_string(array)});
  }
  redistribute(comm, held, wanted).run({.stream = stream});
  std::int64_t from_first = 0;
  for (std::size_t i = first; i < tensors.size(); ++i) {
    const Bytes values = tensors[i].values();
    const bool is_zero = values == Bytes(values.size());
    expect_all(tensors[i], rank < 2 ? rank : (is_zero ? 0 : 1));
    if (rank >= 2 && is_zero) from_first += std::ssize(values) / 4;
  }
  std::int64_t total = 0;
  for (const Bytes& one : of_each_rank(bytes_of(Shape{from_first})))
    total += *reinterpret_cast<const std::int64_t*>(one.data());
  if (GetParam().sharing == Setting::Sharing::two_machines && GetParam().threads == 1) return;
  EXPECT_LE(std::abs(total - std::int64_t{202} * std::max(ranks - 2, 0)), 50);
}

TEST_RANKS(Patterns, APlanRunsOnOtherArraysOfItsLayouts) {
  const Tensor x = floats({4, 6}, rank);
  const Tensor y = floats({4, 6}, -1, 1);
  Exchange plan = redistribute(comm, {{x.view(), {4 * rank, 0}}}, {{y.view(), {4 * next, 0}}});
  const Tensor other_x = floats({4, 6}, rank + 10);
  const Tensor other_y = floats({4, 6}, -1, 1);
  plan.run({other_x.view()}, {other_y.view()}, {.stream = stream});
  expect_all(other_y, next + 10);
  expect_all(y, -1);
  plan.run({.stream = stream});
  expect_all(y, next);
  plan.run({x.data()}, {other_y.data()}, {.stream = stream});
  expect_all(other_y, next);

  const auto expect_refusal = [&](Views held, const char* phrase) {
    expect_error([&] { plan.run(held, {y.view()}, {.stream = stream}); },
                 ErrorCode::invalid_argument, {phrase});
  };
  expect_refusal({}, "planned for 1 sources, but was given 0");
  expect_refusal({floats({6, 4}, 0).view()}, "shape");
  expect_refusal({floats({4, 6}, 0, 1).view()}, "strides");
  expect_refusal({make(Basic::int32, {4, 6}).view()}, "type");
  plan.run({other_x.view()}, {y.view()}, {.stream = stream});
  expect_all(y, next + 10);
}

TEST_RANKS(Patterns, ABoxMayBeWantedAroundItself) {
  const Buffer line(reals(Basic::float32, {-1, 2.0 * rank, 2.0 * rank + 1, -1}), memory);
  const View interior(line.data() + 4, float32, 2);
  const View whole(line.data(), float32, 4);
  Exchange plan = redistribute(comm, {{interior, {2 * rank}}}, {{whole, {2 * rank - 1}}},
                               {.periods = {2 * ranks}});
  plan.run({.stream = stream});
  EXPECT_EQ(line.read(),
            reals(Basic::float32, {2.0 * previous + 1, 2.0 * rank, 2.0 * rank + 1, 2.0 * next}));
  const Buffer other(Bytes(16), memory);
  expect_error([&] { plan.run({interior}, {View(other.data(), float32, 4)}, {.stream = stream}); },
               ErrorCode::invalid_argument, {"planned in place"});
  expect_error(
      [&] {
        return redistribute(comm, {{interior, {2 * rank}}}, {{interior, {2 * next + 1}}},
                            {.periods = {2 * ranks}});
      },
      ErrorCode::overlap, {"share bytes"});
}

TEST_RANKS(Patterns, PagesMoveBetweenTensorParallelSizes) {
  // Each rank holds two heads of three pages, and the last wants all the heads.
  constexpr std::int64_t pool = 5;
  constexpr std::int64_t width = 3000;
  const std::int64_t heads = 2 * std::int64_t{ranks};
  const auto value = [](std::int64_t page, std::int64_t head) {
    return static_cast<double>(page * 40 + head);
  };
  Numbers numbers;
  for (const Shape& index : indices_of({pool, 2, width}))
    numbers.push_back(value(index[0], 2 * std::int64_t{rank} + index[1]));
  const Tensor source = make(Basic::float64, {pool, 2, width}, reals(Basic::float64, numbers));
  const Tensor cache = floats({pool, heads, width}, -1);
  const Buffer from(bytes_of<std::int16_t>({4, 0, 2}), memory);
  const Buffer into(bytes_of<std::int64_t>({1, 3, -1}), memory);
  const View sent = indexed(source.view(), View(from.data(), int16, 3));
  const View received = indexed(cache.view(), View(into.data(), int64, 3), 0, {.skip = -1});
  std::vector<Box> wanted;
  // The box wraps, so that its indices are cut too.
  if (rank == last) wanted.push_back({received, {1, 0, 0}});
  Exchange plan = redistribute(comm, {{sent, {0, 2 * rank, 0}}}, wanted,
                               {.periods = {3, 0, 0}, .convert = true});
  std::array<std::int64_t, pool> origin_of_page{-1, 0, -1, 2, -1};
  for (int run = 0; run < 2; ++run) {
    plan.run({.stream = stream});
    numbers.clear();
    for (const Shape& index : indices_of({pool, heads, width})) {
      const std::int64_t page = origin_of_page.at(index[0]);
      numbers.push_back(rank != last || page < 0 ? -1 : value(page, index[1]));
    }
    cache.expect_holds(reals(Basic::float32, numbers));
    const Buffer later(bytes_of<std::int64_t>({-1, 0, 4}), memory);
    copy(bytes(later.data(), 24), bytes(into.data(), 24));
    if (memory != Memory::host) synchronize();
    origin_of_page = {2, 0, -1, 2, 4};
  }
}

TEST_RANKS(Patterns, OnePoolMaySendAndReceiveDifferentPages) {
  const Tensor pool = make(Basic::float32, {4}, reals(Basic::float32, {10.0 + rank, 1, 2, 3}));
  const Buffer pages(bytes_of<std::int32_t>({0, 2}), memory);
  const auto page = [&](std::int64_t slot) {
    return indexed(pool.view(), View(pages.data() + 4 * slot, int32));
  };
  Exchange plan = redistribute(comm, {{page(0), {rank}}}, {{page(1), {next}}});
  plan.run({.stream = stream});
  pool.expect_holds(reals(Basic::float32, {10.0 + rank, 1, 10.0 + next, 3}));
  expect_error([&] { plan.run({page(1)}, {page(1)}, {.stream = stream}); }, ErrorCode::overlap,
               {"share bytes"});
}

TEST_RANKS(Patterns, ATransposeOfLongRowsGoesInStrips) {
  for (const Shape& shape : {Shape{1024, 3}, {1100, 2, 5}, {200, 3, 4}}) {
    const Tensor x(counted, shape, Tensor::Strides::dense, memory, numbers(shape, rank));
    const Tensor y(counted, shape, Tensor::Strides::column_major, memory);
    Shape own(shape.size());
    Shape other(shape.size());
    own[0] = shape[0] * rank;
    other[0] = shape[0] * next;
    Exchange plan = redistribute(comm, {{x.view(), own}}, {{y.view(), other}});
    plan.run({.stream = stream});
    y.expect_holds(numbers(shape, next));
    const Tensor back(counted, shape, Tensor::Strides::dense, memory);
    plan.reversed().run({y.view()}, {back.view()}, {.stream = stream});
    back.expect_holds(numbers(shape, rank));
  }
}

TEST_RANKS(Patterns, ScratchStaysUnderTheCap) {
  constexpr std::int64_t cap = 50'000;
  const Tensor x = make(Basic::float64, {300, 200}, reals(Basic::float64, Numbers(60'000, rank)));
  const Tensor y = floats({300, 200}, -1, 1);
  const ScratchMeter meter;
  redistribute(comm, {{x.view(), {0, 200 * rank}}}, {{y.view(), {0, 200 * next}}},
               {.convert = true, .max_scratch_bytes = cap})
      .run({.stream = stream});
  expect_all(y, next);
  // NCCL's set-up has pages of its own.
  EXPECT_LE(meter.peak(), cap * GetParam().threads + (is_nccl() ? 8 * 4096 : 0));
}

TEST_RANKS(Patterns, PagesMoveWithinOnePoolWithoutScratchOfTheirSize) {
  constexpr std::int64_t pages = 64;
  constexpr std::int64_t width = 200;
  Numbers numbers(2 * pages * width, -1);
  std::iota(numbers.begin(), numbers.begin() + pages * width, 0);
  const Tensor pool = make(Basic::float32, {2 * pages, width}, reals(Basic::float32, numbers));
  Shape all(2 * pages);
  std::iota(all.begin(), all.end(), 0);
  const Buffer indices(bytes_of(all), memory);
  const auto half = [&](std::int64_t first) {
    return Box{
        indexed(pool.view(), View(indices.data() + 8 * first, int64, pages), 0, {.unique = true}),
        {pages * rank, 0}};
  };
  Exchange plan = redistribute(comm, {half(0)}, {half(pages)});
  const ScratchMeter meter;
  plan.run({.stream = stream});
  std::copy_n(numbers.begin(), pages * width, numbers.begin() + pages * width);
  pool.expect_holds(reals(Basic::float32, numbers));
  EXPECT_LT(meter.peak(), 4 * pages * width);
}

TEST_RANKS(Patterns, ManyReplicasShareTheLoad) {
  // Each of over 40 replicas, on the ranks before the last, holds its rank's number.
  if (ranks < 3) GTEST_SKIP() << "it needs two holders";
  const std::int64_t each = 40 / last + 1;
  const Tensor own = floats({1}, rank);
  const Tensor copies = floats({40 * std::int64_t{last}}, -1);
  std::vector<Box> held(rank == last ? 0 : each, Box{own.view(), {0}});
  std::vector<Box> wanted;
  if (rank == last) wanted.push_back({copies.view(), {0}});
  redistribute(comm, held, wanted, {.periods = {1}}).run({.stream = stream});
  comm.synchronize(stream);
  if (rank != last ||
      (GetParam().sharing == Setting::Sharing::two_machines && GetParam().threads == 1))
    return;
  const Bytes values = copies.values();
  const std::span served(reinterpret_cast<const float*>(values.data()), values.size() / 4);
  for (int holder = 0; holder < last; ++holder)
    EXPECT_THAT(std::ranges::count(served, holder),
                testing::AllOf(testing::Ge(35), testing::Le(45)));
}

TEST_RANKS(Patterns, AnExchangeConvertsAtWhicheverEndIsWider) {
  const Numbers numbers{1 + 0x1p-12, 3, -0.1, 1e4};
  for (const Basic from : {Basic::float64, Basic::float16, Basic::bfloat16}) {
    for (const Basic to : {Basic::float32, Basic::float16}) {
      for (const Op op : {Op::replace, Op::sum}) {
        const Tensor source = make(from, {4}, reals(from, numbers));
        const Tensor destination = make(to, {4}, reals(to, Numbers(4, 0.3)));
        const Tensor expected(to, {4}, Tensor::Strides::dense, Memory::host, destination.values());
        const Bytes sent = source.values();
        accumulate(View(sent.data(), from, 4), expected.view(), op, {.convert = true});
        Exchange(comm, {{next, source.view().type()}}, {{previous, destination.view().type()}},
                 {.op = op, .convert = true})
            .run({source.data()}, {destination.data()}, {.stream = stream});
        destination.expect_holds(expected.values());
      }
    }
  }
  const auto exchange = [&](Basic to, bool convert) {
    return Exchange(comm, {{next, float32}}, {{previous, to}}, {.convert = convert});
  };
  expect_error([&] { return exchange(Basic::int32, true); }, ErrorCode::mismatch, {"int32"});
  expect_error([&] { return exchange(Basic::float16, false); }, ErrorCode::mismatch, {"float16"});
  DTPACK_SKIP_ON_ONE_RANK();
  expect_error([&] { return exchange(Basic::float32, rank == 0); }, ErrorCode::mismatch,
               {"convert"});
}

TEST_RANKS(Patterns, OneRanksMistakeInARedistributionIsThrownOnAll) {
  const Tensor x = floats({2, 3}, 1);
  const Tensor y = floats({2, 3}, -1);
  const auto plan = [&](const Box& odd, const RedistributeOptions& options = {}) {
    return [&, odd, options] {
      const Box usual{y.view(), {0, 0}, "w"};
      return redistribute(comm, {{x.view(), {2 * rank, 0}, "w"}}, {rank == last ? odd : usual},
                          rank == last ? options : RedistributeOptions());
    };
  };
  const Box right{y.view(), {0, 0}, "w"};
  expect_error(plan({y.view(), {0, 1}, "w"}), ErrorCode::out_of_range,
               {"element (0, 3) of array 'w'", "no rank holds it"});
  expect_error(plan({y.view(), {0, 0}, "v"}), ErrorCode::out_of_range,
               {"'v'", "any of that array; the ranks hold 'w'"});
  expect_error(plan({y.view(), {0}, "w"}), ErrorCode::invalid_argument, {"'w'", "origin of 2"});
  expect_error(plan({floats({6}, 0).view(), {0}, "w"}), ErrorCode::mismatch,
               {"'w'", "2 dimensions"});
  expect_error(plan({make(Basic::float16, {2, 3}).view(), {0, 0}, "w"}), ErrorCode::mismatch,
               {"'w'", "float16", "convert"});
  expect_error(plan({y.view(), {INT64_MAX, 0}, "w"}), ErrorCode::overflow, {"redistribute"});
  expect_error(
      plan({tensor(static_cast<const void*>(y.data()), float32, {1, 1}, {1, 1}), {0, 0}, "w"}),
      ErrorCode::wrong_memory, {"read-only"});
  expect_error(plan(right, {.periods = {4}}), ErrorCode::invalid_argument, {"periods are (4)"});
  expect_error(plan(right, {.periods = {-4, 0}}), ErrorCode::invalid_argument, {"period", "-4"});
  if (ranks > 1)
    expect_error(plan(right, {.op = Op::sum}), ErrorCode::mismatch, {"op replace", "op sum"});
  expect_all(y, -1);
  plan(right)().run({.stream = stream});
  expect_all(y, 1);
}

TEST_RANKS(Patterns, OneRanksMistakeInAHaloIsThrownOnAll) {
  const Tensor u = floats({4, 3}, 1);
  const auto plan = [&](const View& odd, const HaloOptions& options) {
    return [&, odd, options] {
      return rank == last ? halo(comm, {odd}, options) : halo(comm, {u.view()}, {.grid = {ranks}});
    };
  };
  const ErrorCode invalid = ErrorCode::invalid_argument;
  expect_error(
      [&] { return halo(comm, {u.view()}, {.grid = {ranks, 1}, .periodic = {true}}).reversed(); },
      ErrorCode::overlap, {"needs an op"});
  expect_error(plan(u.view(), {}), invalid, {"not Cartesian"});
  expect_error(plan(u.view(), {.grid = {ranks, 2}}), invalid, {"one place for each"});
  expect_error(plan(u.view(), {.grid = {-ranks, -1}}), invalid, {"one place for each"});
  expect_error(plan(u.view(), {.grid = {ranks, 1, 1}}), invalid, {"fewer dimensions"});
  expect_error(plan(u.view(), {.grid = {ranks}, .width = {3}}), invalid, {"no room", "3 ghost"});
  expect_error(plan(u.view(), {.grid = {ranks}, .width = {1, 1}}), invalid, {"width has 2 values"});
  expect_error(plan(u.view(), {.grid = {ranks}, .width = {-1}}), invalid, {"width", "-1"});
  DTPACK_SKIP_ON_ONE_RANK();
  const ErrorCode mismatch = ErrorCode::mismatch;
  const Exchange line = halo(comm, {u.view()}, {.grid = {ranks}});
  expect_error([&] { return line.reversed(rank == 0 ? Op::sum : Op::max); }, mismatch,
               {"sum", "max"});
  expect_error(plan(u.view(), {.grid = {ranks}, .periodic = {true}}), mismatch, {"periodic (1)"});
  expect_error(plan(floats({4, 5}, 0).view(), {.grid = {ranks}}), mismatch,
               {"(4, 5)", "dimension 1"});
  expect_error(plan(make(Basic::int32, {4, 3}).view(), {.grid = {ranks}}), mismatch,
               {"field 0", "int32"});
}

DTPACK_OVER_MPI(Patterns);
DTPACK_OVER_NCCL(Patterns);

}  // namespace
}  // namespace dtpack::test
