#include "dtpack/window.hpp"

#include <random>
#include <set>

#include "fixture.hpp"
#include "model/arithmetic.hpp"
#include "model/model.hpp"
#include "spy.hpp"
#include "support/setting.hpp"

namespace dtpack::test {
namespace {

using Ints = std::vector<std::int32_t>;

class Windows : public OnRanks {
 protected:
  [[nodiscard]] Window open(const Buffer& buffer) const {
    return {comm, bytes(buffer.data(), buffer.size()), {.stream = stream}};
  }

  /// Each rank accumulates into the next, whose window holds just `before`.
  template <class Number>
  void check_accumulate(const std::vector<Number>& origin, const Type& origin_type,
                        int origin_count, Op op, Target target, const std::vector<Number>& before,
                        const std::vector<Number>& after) const {
    const Buffer source(bytes_of(origin), memory);
    const Buffer exposed(bytes_of(before), memory);
    Window window = open(exposed);
    target.peer = next;
    window.accumulate(View(source.data(), origin_type, origin_count), target, op);
    window.fence();
    EXPECT_EQ(exposed.read(), bytes_of(after));
  }
};

TEST_P(Windows, PutAndGetWithUnlikeTypes) {
  const Sample number = twin::basic(Basic::int32);
  int variant = 0;
  for (const Sample& target :
       {twin::contiguous(60, number), twin::vector(20, 3, 5, number),
        twin::vector(60, 1, -2, number), twin::indexed({10, 45, 5}, {70, 3, 50}, number),
        twin::vector(40'000, 2, 3, number)}) {
    const std::int64_t size = target.model.size();
    Bytes image = random_bytes(target.model.true_extent(), 1);
    const Buffer exposed(image, memory);
    const Tensor source = make(Basic::int32, {size / 20, 5}, random_bytes(size, rank), ++variant);
    const Tensor fetched = make(Basic::int32, {size / 4}, {}, variant + 1);
    Window window = open(exposed);
    window.put(source.view(), {next, target.type, 1, -target.model.true_lb()});
    window.put(source.view(), {no_peer, target.type});
    window.fence();
    target.model.unpack(random_bytes(size, previous), image, 1);
    EXPECT_TRUE(same_bytes(exposed.read(), image));
    window.get({next, target.type, 1, -target.model.true_lb()}, fetched.view());
    window.fence();
    fetched.expect_holds(random_bytes(size, rank));
  }
}

TEST_P(Windows, AccumulatesFromEveryRankToOnePlaceAllCount) {
  for (const auto& [op, type] : {std::pair{Op::sum, Basic::float64},
                                 {Op::sum, Basic::int8},
                                 {Op::sum, Basic::bfloat16},
                                 {Op::max, Basic::uint64},
                                 {Op::min, Basic::float32},
                                 {Op::bxor, Basic::int32},
                                 {Op::minloc, Basic::double_int}}) {
    SCOPED_TRACE(std::string(name(op)) + " of " + std::string(name(type)));
    // Odd ranks go backwards, which MPI is never given, so both routes meet in one place.
    const Sample forwards = twin::vector(40, 1, 2, twin::basic(type));
    const Type backwards = vector(40, 1, -2, type);
    Bytes image = random_bytes(forwards.model.extent(), 1);
    Bytes expected = values_for(op, type, 40, 99);
    forwards.model.unpack(expected, image, 1);
    const Buffer exposed(image, memory, {.at_end = false});
    const Bytes one = values_for(op, type, 1, rank);
    Bytes own;
    for (int i = 0; i < 40; ++i) own.insert(own.end(), one.begin(), one.end());
    const Tensor origin = make(type, {8, 5}, own);
    Window window = open(exposed);
    for (int time = 0; time < 3; ++time) {
      window.accumulate(origin.view(),
                        rank % 2 == 0 ? Target{last, forwards.type}
                                      : Target{last, backwards, 1, -backwards.true_lb()},
                        op);
    }
    window.fence();
    for (int origin_rank = 0; origin_rank < 3 * ranks && rank == last; ++origin_rank) {
      Bytes theirs;
      const Bytes its = values_for(op, type, 1, origin_rank / 3);
      for (int i = 0; i < 40; ++i) theirs.insert(theirs.end(), its.begin(), its.end());
      expected = combined(op, type, expected, theirs);
    }
    const Bytes after = exposed.read();
    EXPECT_TRUE(
        same_bytes(canonical(type, forwards.model.pack(after, 1)), canonical(type, expected)));
    forwards.model.unpack(forwards.model.pack(after, 1), image, 1);
    EXPECT_TRUE(same_bytes(after, image)) << "a gap was written";
  }
}

TEST_P(Windows, OneRanksAccumulatesKeepTheirOrderAcrossRoutesAndEpochs) {
  const Buffer exposed(bytes_of(Ints{1, 1}), memory);
  const Buffer numbers(bytes_of(Ints{2, 3}), memory);
  const View two_three(numbers.data(), int32, 2);
  Window window = open(exposed);
  for (int epoch = 0; epoch < 2; ++epoch) {
    window.accumulate(two_three, {next, int32, 2}, epoch == 0 ? Op::replace : Op::sum);
    window.accumulate(two_three, {next, vector(2, 1, -1, int32), 1, 4}, Op::prod);
    window.accumulate(two_three, {next, int32, 2}, Op::sum);
    window.accumulate(two_three, {next, int32, 2}, Op::no_op);
    window.fence();
  }
  window.fence();
  EXPECT_EQ(exposed.read(), bytes_of(Ints{(8 + 2) * 3 + 2, (9 + 3) * 2 + 3}));
}

TEST_P(Windows, TheRangeComesFromTheTargetsTrueBounds) {
  Ints spread(17);
  spread[0] = 1, spread[8] = 9, spread[16] = 17;
  const Type wide = resized(int32, 0, 32);
  check_accumulate(spread, wide, 3, Op::sum, {0, int32, 3}, {10, 20, 30}, {11, 29, 47});
  check_accumulate<int>({1}, int32, 1, Op::sum, {0, wide, 1, 8}, {10, 20, 30}, {10, 20, 31});
  check_accumulate<int>({1}, int32, 1, Op::sum, {0, hindexed({1}, {-8}, int32), 1, 12},
                        {10, 20, 30}, {10, 21, 30});
  check_accumulate<double>({100, 200, 7}, hindexed({1}, {16}, float64), 1, Op::sum,
                           {0, hindexed({1}, {8}, float64)}, {1, 2, 3}, {1, 9, 3});
  check_accumulate<int>({5, 6, 7}, contiguous(3, int32), 1, Op::prod, {0, vector(3, 1, 2, int32)},
                        {2, 3, 4, 5, 6}, {10, 3, 24, 5, 42});
}

TEST_P(Windows, ARefusedAccessSendsNothing) {
  // The last rank's window is longer than the others'.
  const Bytes image = random_bytes(rank == last ? 16 : 8, 1);
  const Buffer exposed(image, memory);
  const Tensor two = make(Basic::int32, {2});
  Window window = open(exposed);
  constexpr ErrorCode outside = ErrorCode::out_of_range;
  constexpr ErrorCode invalid = ErrorCode::invalid_argument;
  expect_error([&] { window.put(two.view(), {last, int32, 2, 9}); }, outside,
               {"to byte 17", "holds 16"});
  expect_error([&] { window.get({last, int32, 2, -1}, two.view()); }, outside, {"from byte -1"});
  expect_error([&] { window.put(two.view(), {last, vector(2, 1, 4, int32)}); }, outside,
               {"to byte 20"});
  expect_error([&] { window.accumulate(two.view(), {last, vector(2, 1, -1, int32)}, Op::sum); },
               outside, {"from byte -4"});
  expect_error(
      [&] { window.put(two.view(), {last, int32, 2, std::numeric_limits<std::int64_t>::max()}); },
      ErrorCode::overflow, {"overflows"});
  expect_error([&] { window.put(two.view(), {ranks, int32, 2}); }, invalid, {"is not one of"});
  expect_error([&] { window.put(two.view(), {last, int32, -2}); }, invalid, {"-2"});
  expect_error([&] { window.put(two.view(), {last, int32, 3}); }, invalid,
               {"int32 x 2", "int32 x 3"});
  expect_error([&] { window.put(two.view(), {last, float32, 2}); }, invalid, {"int32", "float32"});
  expect_error([&] { window.put(two.view(), {last, vector(2, 1, 0, int32)}); }, ErrorCode::overlap,
               {"overlaps itself"});
  expect_error([&] { window.accumulate(two.view(), {last, int32, 2}, Op::minloc); }, invalid,
               {"minloc"});
  const Type mixed = structure({1, 1}, {0, 4}, {int32, float32});
  expect_error([&] { window.accumulate(View(exposed.data(), mixed), {last, mixed}, Op::sum); },
               invalid, {"int32 and float32"});
  window.fence();
  EXPECT_EQ(exposed.read(), image);
  two.expect_untouched();

  window.get({last, int32, 2, 8}, two.view());
  window.fence();
  two.expect_holds(part_of(random_bytes(16, 1), {4}, 0, 2, 2));
}

TEST_P(Windows, AnEmptyOneAndOriginsInPageableMemory) {
  const Buffer exposed(bytes_of(Ints{0, 7}), memory);
  Window window(comm, rank == last ? bytes(exposed.data(), 8) : bytes(nullptr, 0),
                {.stream = stream});
  const Ints own{rank + 1};
  Ints fetched{0};
  window.accumulate(own, {last, int32}, Op::sum);
  window.get({last, int32, 1, 4}, fetched);
  window.put(View(nullptr, int32, 0), {0, int32, 0, 1000});
  if (ranks > 1)
    expect_error([&] { window.put(own, {0, int32}); }, ErrorCode::out_of_range, {"holds 0"});
  window.fence();
  EXPECT_EQ(fetched, Ints{7});
  EXPECT_EQ(exposed.read(), bytes_of(Ints{rank == last ? ranks * (ranks + 1) / 2 : 0, 7}));
}

TEST_P(Windows, OnlyHostWindowsUseMpisOwnCallsAndOnlyWhereTheyAreRight) {
  const Buffer exposed(Bytes(64), memory);
  const Tensor ints = make(Basic::int32, {2});
  const Tensor small = make(Basic::int8, {2});
  const int windows = windows_made();
  Window window = open(exposed);
  const bool has_mpi_window = windows_made() > windows;
  if (GetParam().odd_ranks != Memory::host && GetParam().odd_ranks != Memory::pinned && ranks > 1) {
    EXPECT_FALSE(has_mpi_window);
  }
  const int calls = one_sided_calls();
  window.put(ints.view(), {next, vector(2, 1, 2, int32)});
  window.accumulate(ints.view(), {next, vector(2, 1, 2, int32), 1, 16}, Op::sum);
  window.accumulate(small.view(), {next, int8, 2, 32}, Op::sum);
  window.fence();
  EXPECT_EQ(one_sided_calls() - calls, has_mpi_window ? 2 : 0);
}

TEST_P(Windows, OneTypeServesAPutAndThenAnAccumulate) {
  const Buffer exposed(Bytes(12), memory);
  const Ints values{200, 300};
  const Target target{next, vector(2, 1, 2, int32)};
  Window window = open(exposed);
  window.put(values, target);
  window.fence();
  window.accumulate(values, target, Op::sum);
  window.fence();
  EXPECT_EQ(exposed.read(), bytes_of(Ints{400, 0, 600}));
}

TEST_P(Windows, OneRanksBadMemoryIsAnErrorOnEveryRank) {
  const Buffer exposed(Bytes(16), memory);
  expect_error(
      [&] { return Window(comm, View(exposed.data(), vector(2, 1, rank == last ? 2 : 1, int32))); },
      ErrorCode::invalid_argument, {"not one contiguous block"});
}

TEST_P(Windows, OneThatAnExceptionDropsWaitsForNoRankAndWritesNothing) {
  const Buffer exposed(Bytes(8), memory);
  const Ints gapped{rank + 1, 0, rank + 2};
  const int windows = windows_made();
  // Each rank fails only after the one before it has got past its window.
  const auto fail_in_turn = [&] {
    Window window = open(exposed);
    window.put(View(gapped.data(), vector(2, 1, 2, int32)), {next, int32, 2});
    if (rank > 0) world.recv(bytes(nullptr, 0), previous);
    window.put(gapped, {ranks, int32, 3});
  };
  expect_error(fail_in_turn, ErrorCode::invalid_argument, {"peer"});
  if (rank < last) world.send(bytes(nullptr, 0), next);
  if (windows_made() > windows) MPI_Win_free(&newest_window());
  EXPECT_EQ(exposed.read(), Bytes(8));
}

TEST_P(Windows, DroppingOneCompletesItsAccesses) {
  const Buffer exposed(bytes_of(Ints{0, 0, 0, 10, rank}), memory);
  const Buffer source(bytes_of(Ints{rank + 1, rank + 2}), memory);
  const Buffer got(bytes_of(Ints{-1}), memory);
  {
    Window window = open(exposed);
    const View first(source.data(), int32, 1);
    window.put(first, {next, int32, 1});
    window.put(View(source.data(), int32, 2), {next, vector(2, 1, -1, int32), 1, 8});
    window.accumulate(first, {next, int32, 1, 12}, Op::sum);
    window.get({next, int32, 1, 16}, View(got.data(), int32, 1));
  }
  EXPECT_EQ(exposed.read(),
            bytes_of(Ints{previous + 1, previous + 2, previous + 1, previous + 11, rank}));
  EXPECT_EQ(got.read(), bytes_of(Ints{next}));
}

TEST_P(Windows, DroppingOneCompletesAStridedGetAndASumOfShorts) {
  using Shorts = std::vector<std::int16_t>;
  const Buffer exposed(bytes_of(Shorts{1, 2, 3}), memory);
  const Buffer own(bytes_of(Shorts{0, 0, 0, 40}), memory);
  {
    Window window = open(exposed);
    window.get({next, int16, 2}, View(own.data(), vector(2, 1, 2, int16)));
    window.accumulate(View(own.data() + 6, int16), {next, int16, 1, 4}, Op::sum);
  }
  EXPECT_EQ(own.read(), bytes_of(Shorts{1, 0, 2, 40}));
  EXPECT_EQ(exposed.read(), bytes_of(Shorts{1, 2, 43}));
}

TEST_P(Windows, TheNextCollectiveThrowsTheErrorOfADroppedOne) {
  const Buffer exposed(Bytes(4), memory);
  const Buffer other(Bytes(4), memory);
  const Ints value{7};
  {
    Window dropped_last = open(other);
    Window window = open(exposed);
    dropped_last.put(value, {next, int32});
    window.put(value, {0, int32});
    window.put(value, {0, int32});
  }
  EXPECT_EQ(exposed.read(), Bytes(4));
  EXPECT_EQ(other.read(), bytes_of(value));
  expect_error([&] { comm.barrier(); }, ErrorCode::overlap, {"dropped", "two puts"});
  comm.barrier();
}

TEST_P(Windows, TheHalvesOfACommunicatorEachHaveTheirOwn) {
  const Comm half = comm.split(rank % 2, rank);
  const int before = (half.rank() + half.size() - 1) % half.size();
  // The halves must make their windows at the same moment to collide.
  for (int time = 0; time < 20; ++time) {
    const Buffer exposed(Bytes(4), memory);
    const Ints value{rank + time};
    meet();
    Window window(half, bytes(exposed.data(), 4), {.stream = stream});
    window.put(value, {(half.rank() + 1) % half.size(), int32});
    window.fence();
    EXPECT_EQ(exposed.read(), bytes_of(Ints{2 * before + rank % 2 + time}));
  }
}

TEST_P(Windows, AViewThatSharesBytesWithItsOwnTargetIsRefusedAtOnce) {
  const Ints before{1, 2, 3, 4};
  const Buffer exposed(bytes_of(before), memory);
  const View three(exposed.data(), int32, 3);
  Window window = open(exposed);
  const auto expect_refused = [](const auto& access) {
    expect_error(access, ErrorCode::overlap, {"its own target"});
  };
  expect_refused([&] { window.put(three, {rank, int32, 3, 4}); });
  expect_refused([&] { window.get({rank, vector(3, 1, -1, int32), 1, 8}, three); });
  expect_refused([&] { window.accumulate(three, {rank, int32, 3}, Op::sum); });
  window.put(three, {rank, int32, 3});
  window.fence();
  EXPECT_EQ(exposed.read(), bytes_of(before));
  window.put(View(exposed.data(), vector(2, 1, 2, int32)), {rank, vector(2, 1, 2, int32), 1, 4});
  window.fence();
  EXPECT_EQ(exposed.read(), bytes_of(Ints{1, 1, 3, 3}));
}

TEST_P(Windows, AConflictRefusesTheWholeEpochOnEveryRank) {
  const Ints before{1, 2, 3};
  const Buffer exposed(bytes_of(before), memory);
  const Ints value{5};
  const std::vector real{1.F};
  Ints got{0};
  Window window = open(exposed);
  const Target place{0, int32};
  const auto expect_conflict = [&](const auto& first, const auto& second, const char* cause) {
    window.put(value, {next, int32, 1, 8});
    if (rank == 0) first();
    if (rank == last) second();
    expect_error([&] { window.fence(); }, ErrorCode::overlap, {cause, "rank 0's"});
    EXPECT_EQ(exposed.read(), bytes_of(before));
    EXPECT_EQ(got, Ints{0});
  };
  const auto put = [&] { window.put(value, place); };
  const auto get = [&] { window.get(place, got); };
  const auto sum = [&] { window.accumulate(value, place, Op::sum); };
  expect_conflict(put, put, "two puts");
  expect_conflict(put, get, "that an access reads");
  expect_conflict(sum, put, "an accumulate writes too");
  expect_conflict(sum, get, "an accumulate writes bytes");
  expect_conflict([&] { window.get({last, int32, 1, 4}, View(exposed.data(), int32)); }, get,
                  "that an access reads");
  if (ranks > 1) {
    expect_conflict(sum, [&] { window.accumulate(value, place, Op::prod); }, "another op");
    expect_conflict(sum, [&] { window.accumulate(real, {0, float32}, Op::sum); }, "or type");
  }
  sum();
  window.fence();
  EXPECT_EQ(exposed.read(), bytes_of(Ints{rank == 0 ? 1 + 5 * ranks : 1, 2, 3}));
}

/// One epoch of random accesses on all ranks, and what it must come to. Each rank has one array,
/// whose first half is its window. Local views lie anywhere in it.
class RandomEpoch {
 public:
  enum class Kind : std::uint8_t { put, get, accumulate };
  struct Line {
    std::int64_t first;
    std::int64_t step;

    [[nodiscard]] std::int64_t at(std::int64_t i) const { return first + i * step; }
  };
  struct Access {
    Kind kind;
    Op op;
    int origin;
    int peer;
    std::int64_t count;
    Line local;
    Line remote;
    bool is_indexed;
    bool meets_own_target = false;
  };

  RandomEpoch(std::uint64_t seed, int ranks) : random_(seed) {
    const std::int64_t longest = below(12) == 0 ? 20'000 : 1 + below(12);
    const std::int64_t total = longest > 12 ? 2 + below(3) : 2 + below(24);
    // About this much room makes a conflict as likely as none.
    half = longest * (3 + total * total * (1 + below(3)) / (2 * ranks));
    for (int rank = 0; rank < ranks; ++rank) {
      Ints& values = before.emplace_back(2 * half);
      for (std::int32_t& value : values) value = static_cast<std::int32_t>(below(1000));
    }
    for (std::int64_t i = 0; i < total; ++i) accesses.push_back(draw(longest, ranks));
    after = before;
    for (Access& access : accesses) apply(access);
    std::ranges::sort(touches_, {}, &Touch::cell);
    for (std::size_t i = 0; i < touches_.size(); ++i) {
      for (std::size_t j = i; j-- > 0 && touches_[j].cell == touches_[i].cell;)
        has_conflict = has_conflict || conflict(touches_[i], touches_[j]);
    }
    if (has_conflict) after = before;
  }

  std::int64_t half = 0;
  std::vector<Access> accesses;
  std::vector<Ints> before;
  std::vector<Ints> after;
  bool has_conflict = false;

 private:
  /// A `put` stands for any plain write, and a `get` for any read.
  struct Touch {
    std::int64_t cell;  ///< In all ranks' arrays, one after another.
    Kind kind;
    Op op;
    int origin;
  };

  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(random_() % bound); }

  Line line(std::int64_t count, std::int64_t room) {
    const std::int64_t step = 1 + below(3);
    const std::int64_t reach = (count - 1) * step;
    const std::int64_t lowest = below(room - reach);
    return below(4) == 0 ? Line{lowest + reach, -step} : Line{lowest, step};
  }

  Access draw(std::int64_t longest, int ranks) {
    const std::int64_t count = 1 + below(longest);
    Access access{static_cast<Kind>(below(3)),
                  std::array{Op::sum, Op::sum, Op::max, Op::bxor}[below(4)],
                  static_cast<int>(below(ranks)),
                  static_cast<int>(below(ranks)),
                  count,
                  line(count, 2 * half),
                  line(count, half),
                  below(4) == 0};
    // Accumulates seldom meet by chance.
    if (access.kind == Kind::accumulate && below(2) == 0) {
      access.peer = 0;
      access.remote = {0, 1};
    }
    return access;
  }

  void apply(Access& access) {
    if (access.origin == access.peer) {
      std::set<std::int64_t> local;
      bool is_same = access.kind != Kind::accumulate;
      for (std::int64_t i = 0; i < access.count; ++i) {
        local.insert(access.local.at(i));
        is_same = is_same && access.local.at(i) == access.remote.at(i);
      }
      if (is_same) {
        access.is_indexed = false;  // Only a plain view counts as its own target.
        return;
      }
      for (std::int64_t i = 0; i < access.count; ++i)
        access.meets_own_target |= local.contains(access.remote.at(i));
      if (access.meets_own_target) return;
    }
    for (std::int64_t i = 0; i < access.count; ++i) {
      const std::int64_t here = access.local.at(i);
      const std::int64_t there = access.remote.at(i);
      touches_.push_back({2 * half * access.origin + here,
                          access.kind == Kind::get ? Kind::put : Kind::get, access.op,
                          access.origin});
      touches_.push_back({2 * half * access.peer + there, access.kind, access.op, access.origin});
      std::int32_t& own = after[access.origin][here];
      std::int32_t& target = after[access.peer][there];
      if (access.kind == Kind::get) {
        own = target;
      } else if (access.kind == Kind::put) {
        target = own;
      } else if (access.op == Op::max) {
        target = std::max(target, own);
      } else {
        target = access.op == Op::sum ? target + own : target ^ own;
      }
    }
  }

  static bool conflict(const Touch& a, const Touch& b) {
    if (a.kind != b.kind || a.kind == Kind::put) return true;
    return a.kind == Kind::accumulate && a.op != b.op && a.origin != b.origin;
  }

  std::mt19937_64 random_;
  std::vector<Touch> touches_;
};

TEST_P(Windows, RandomEpochsGiveTheModelsResultOrAnErrorThatWritesNothing) {
  const std::uint64_t first = setting("DTPACK_TEST_SEED", 0);
  const std::uint64_t count = setting("DTPACK_TEST_MISTAKES", 60);
  std::uint64_t refused = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("DTPACK_TEST_SEED=" + std::to_string(seed));
    const RandomEpoch epoch(seed, ranks);
    const Buffer array(bytes_of(epoch.before[rank]), memory);
    Window window(comm, View(array.data(), int32, epoch.half), {.stream = stream});
    for (const RandomEpoch::Access& access : epoch.accesses) {
      if (access.origin != rank) continue;
      std::vector<std::int64_t> indices(access.count);
      for (std::int64_t i = 0; i < access.count; ++i) indices[i] = access.local.at(i);
      // Only the CPU takes pageable indices.
      const View local = access.is_indexed && (memory == Memory::host || memory == Memory::pinned)
                             ? indexed(View(array.data(), int32, 2 * epoch.half), indices)
                             : tensor(array.data() + 4 * access.local.first, int32, {access.count},
                                      {access.local.step});
      const Target target{access.peer, vector(access.count, 1, access.remote.step, int32), 1,
                          4 * access.remote.first};
      const auto start = [&] {
        if (access.kind == RandomEpoch::Kind::put) return window.put(local, target);
        if (access.kind == RandomEpoch::Kind::get) return window.get(target, local);
        window.accumulate(local, target, access.op);
      };
      access.meets_own_target ? expect_error(start, ErrorCode::overlap, {"its own target"})
                              : start();
    }
    epoch.has_conflict ? expect_error([&] { window.fence(); }, ErrorCode::overlap, {"put a fence"})
                       : window.fence();
    refused += epoch.has_conflict ? 1 : 0;
    EXPECT_TRUE(same_bytes(array.read(), bytes_of(epoch.after[rank])));
  }
  if (count < 60) return;
  EXPECT_GE(refused, count / 5);
  EXPECT_LE(refused, count * 4 / 5);
}

TEST_P(Windows, AnEpochThatMeetsARequestInFlightIsRefused) {
  const Buffer exposed(bytes_of(Ints{2, 3}), memory);
  const Buffer source(bytes_of(Ints{5}), memory);
  const View origin(source.data(), int32);
  Window window = open(exposed);
  const Request request =
      rank == last ? comm.irecv(View(exposed.data(), int32), 0, {.stream = stream}) : Request();
  const auto expect_refused = [&] {
    expect_error([&] { window.fence(); }, ErrorCode::overlap, {"irecv in flight"});
  };
  window.put(origin, {next, int32});
  expect_refused();
  window.get({next, int32}, origin);
  expect_refused();
  window.accumulate(origin, {next, int32}, Op::sum);
  expect_refused();
  window.put(origin, {next, int32, 1, 4});
  window.fence();
  EXPECT_EQ(exposed.read(), bytes_of(Ints{2, 5}));
}

TEST_P(Windows, AnAccessToAViewInFlightIsRefusedAtOnce) {
  const Buffer exposed(bytes_of(Ints{2, 3}), memory);
  const Buffer own(bytes_of(Ints{5, 6, 7}), memory);
  const View ends(own.data(), vector(2, 1, 2, int32));
  Window window = open(exposed);
  Request request = comm.iall_reduce(ends, Op::sum, {.stream = stream});
  const auto expect_refused = [](const auto& access) {
    expect_error(access, ErrorCode::overlap, {"all_reduce in flight"});
  };
  expect_refused([&] { window.put(ends, {next, int32, 2}); });
  expect_refused([&] { window.get({next, int32, 2}, ends); });
  expect_refused([&] { window.accumulate(ends, {next, int32, 2}, Op::sum); });
  window.put(View(own.data() + 4, int32), {next, int32});
  request.wait();
  window.fence();
  EXPECT_EQ(exposed.read(), bytes_of(Ints{6, 3}));
  EXPECT_EQ(own.read(), bytes_of(Ints{5 * ranks, 6, 7 * ranks}));
}

TEST_P(Windows, AnAccessHoldsItsViewUntilTheFence) {
  constexpr int count = 50;
  const Buffer exposed(bytes_of(Ints(2 * count, 7)), memory);
  const Buffer other_exposed(Bytes(4), memory);
  const Buffer own(bytes_of(Ints(3 * count, 1)), memory);
  const auto at = [&](int i) { return View(own.data() + 4 * i, int32); };
  Window window = open(exposed);
  Window other = open(other_exposed);
  for (int i = 0; i < count; ++i) {
    window.get({next, int32, 1, 8 * i}, at(3 * i));
    window.put(at(3 * i + 1), {next, int32, 1, 8 * i + 4});
  }
  const View got = at(30);
  const View source = at(31);
  const View between = at(32);
  const auto sum = [&](const View& view) { comm.all_reduce(view, Op::sum, {.stream = stream}); };
  const auto shift = [&](const View& from, const View& to) {
    comm.sendrecv(from, next, to, previous, {.stream = stream});
  };
  const auto expect_refused = [](const auto& call, const char* holder) {
    expect_error(call, ErrorCode::overlap, {holder, "fence first"});
  };
  expect_refused([&] { sum(got); }, "earlier get");
  expect_refused([&] { sum(source); }, "earlier put");
  expect_refused([&] { shift(got, between); }, "earlier get");
  expect_refused([&] { shift(between, got); }, "earlier get");
  expect_refused([&] { shift(between, source); }, "earlier put");
  other.put(got, {next, int32});
  expect_refused([&] { other.fence(); }, "earlier get");
  shift(source, between);
  other.put(source, {next, int32});
  other.fence();
  window.fence();
  sum(got);
  EXPECT_EQ(part_of(own.read(), {3 * count}, 0, 30, 3), bytes_of(Ints{7 * ranks, 1, 1}));

  // An epoch that is refused gives its views back too.
  window.get({next, int32}, got);
  window.get({next, int32}, got);
  expect_error([&] { window.fence(); }, ErrorCode::overlap, {"two puts or gets"});
  sum(got);
}

TEST_P(Windows, FencesOfDifferentOnesAreAMismatchThatKeepsTheirEpochs) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Buffer exposed(Bytes(4), memory);
  const Buffer other_exposed(Bytes(4), memory);
  const Ints value{7};
  Window window = open(exposed);
  Window other = open(other_exposed);
  window.put(value, {next, int32});
  other.accumulate(value, {next, int32}, Op::sum);
  expect_error([&] { (rank == last ? other : window).fence(); }, ErrorCode::mismatch,
               {"rank 0 calls fence() on Window"});
  expect_error([&] { rank == last ? comm.barrier() : window.fence(); }, ErrorCode::mismatch,
               {"calls fence() on Window", "calls barrier()"});
  EXPECT_EQ(exposed.read(), Bytes(4));
  EXPECT_EQ(other_exposed.read(), Bytes(4));
  window.fence();
  other.fence();
  EXPECT_EQ(exposed.read(), bytes_of(value));
  EXPECT_EQ(other_exposed.read(), bytes_of(value));
}

TEST_P(Windows, OneThatOnlySomeRanksDropEndsTheCollectivesWithoutAHang) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Ints value{7};
  for (const bool fences : {true, false}) {
    const Comm own = comm.split(0, rank);
    const Buffer exposed(Bytes(4), memory);
    const int windows = windows_made();
    {
      Window window(own, bytes(exposed.data(), 4), {.stream = stream});
      window.put(value, {next, int32});
      if (rank == last) {
        expect_error([&] { fences ? window.fence() : own.barrier(); }, ErrorCode::mismatch,
                     {"rank 0 drops Window", fences ? "calls fence()" : "calls barrier()"});
      }
    }
    // The last rank's error may have taken it anywhere, so the others must not wait for it.
    if (rank != last)
      expect_error([&] { own.barrier(); }, ErrorCode::mismatch, {"rank 0 drops Window"});
    meet();
    expect_error([&] { own.barrier(); }, ErrorCode::aborted, {"not dropped a Window together"});
    EXPECT_EQ(exposed.read(), Bytes(4));
    if (windows_made() > windows) MPI_Win_free(&newest_window());
  }
}

TEST_P(Windows, ATargetMustFitTheElementsOfATypedOne) {
  const Buffer exposed(bytes_of(Ints{1, 2, 3}), memory);
  const Ints two{10, 20};
  const std::vector real{0.F};
  const auto expect_refused = [](const auto& access, const char* cause) {
    expect_error(access, ErrorCode::invalid_argument, {cause, "view of bytes"});
  };
  {
    Window window(comm, View(exposed.data(), int32, 3), {.stream = stream});
    expect_refused([&] { window.accumulate(real, {next, float32}, Op::sum); }, "holds int32");
    expect_refused([&] { window.accumulate(two, {next, int32, 2, 1}, Op::sum); }, "whole elements");
    expect_refused([&] { window.put(two, {next, hvector(2, 1, 6, int32)}); }, "whole elements");
    window.accumulate(two, {next, hindexed({2}, {-1}, int32), 1, 5}, Op::sum);
    window.put(real, {next, float32});
  }
  EXPECT_EQ(exposed.read(), bytes_of(Ints{0, 12, 23}));
  {
    Window window(comm, View(exposed.data(), uint8, 12), {.stream = stream});
    window.accumulate(two, {next, int32, 2}, Op::sum);
  }
  EXPECT_EQ(exposed.read(), bytes_of(Ints{10, 32, 23}));
}

TEST_P(Windows, PaddingIsRefusedWhereItsZerosWouldCount) {
  const Buffer exposed(bytes_of(Ints{2, 3}), memory);
  const Ints values{5};
  const Ints indices{-1, 0};
  const View origin = indexed(values, indices, 0, {.skip = -1});
  Window window = open(exposed);
  expect_error([&] { window.accumulate(origin, {next, int32, 2}, Op::prod); },
               ErrorCode::unsupported, {"skip", "prod"});
  window.accumulate(origin, {next, int32, 2}, Op::sum);
  window.fence();
  EXPECT_EQ(exposed.read(), bytes_of(Ints{2, 8}));
}

TEST_P(Windows, HostIndicesMayChangeBeforeTheFence) {
  const Buffer exposed(bytes_of(Ints{rank + 1, rank + 2}), memory);
  Window window = open(exposed);
  Ints got(3);
  Ints indices{2, 0};
  window.get({next, int32, 2}, indexed(got, indices));
  std::ranges::fill(indices, 1);
  window.fence();
  EXPECT_EQ(got, (Ints{next + 2, 0, next + 1}));
}

DTPACK_OVER_MPI(Windows);

}  // namespace
}  // namespace dtpack::test
