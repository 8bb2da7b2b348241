// Moves that are split over threads, against the model, with a threshold that splits small ones.
#include "host/threads.hpp"

#include <dlfcn.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <latch>
#include <thread>

#include "dtpack/executor.hpp"
#include "dtpack/external32.hpp"
#include "host/cuts.hpp"
#include "host/thread_pool.hpp"
#include "model/arithmetic.hpp"
#include "model/random_types.hpp"
#include "move/held.hpp"
#include "view/view_access.hpp"

namespace dtpack::test {
namespace {

using ::testing::ElementsAre;
using Part = std::function<void(int)>;

void in_reverse(int parts, const Part& part) {
  while (parts-- > 0) part(parts);
}

/// Its threads round to nearest, whatever the caller does, as those of a pool would.
void on_real_threads(int parts, const Part& part) {
  std::vector<std::jthread> threads;
  threads.reserve(parts);
  for (int i = 0; i < parts; ++i) {
    threads.emplace_back([&part, i] {
      std::fesetround(FE_TONEAREST);
      part(i);
      EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    });
  }
}

class ThreadsTest : public ::testing::TestWithParam<void (*)(int, const Part&)>, Executor {
 protected:
  ~ThreadsTest() override { host::min_part_bytes = usual_min_part_bytes_; }

  [[nodiscard]] std::int64_t between(std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution<std::int64_t>(low, high)(random_);
  }
  [[nodiscard]] MoveOptions threaded(MoveOptions options = {}) {
    if (options.threads == 1) options.threads = static_cast<int>(between(2, 7));
    options.executor = this;
    return options;
  }
  /// Of the latest move, or 0 if that was not split.
  [[nodiscard]] int take_parts() { return std::exchange(parts_, 0); }

  [[nodiscard]] Held hold(const Sample& sample, const Bytes& packed) {
    return {sample, 1, packed, Memory::host, {.at_end = between(0, 1) == 0}};
  }
  [[nodiscard]] Sample some_layout(std::optional<Basic> only = {}) {
    return random_sample(random_, {.max_span_bytes = 1 << 16, .only = only, .disjoint = true});
  }

  const std::int64_t usual_min_part_bytes_ = std::exchange(host::min_part_bytes, 1);
  std::mt19937_64 random_{GetParam() == in_reverse ? 1U : 2U};

 private:
  void run(int parts, const Part& part) override {
    parts_ = parts;
    GetParam()(parts, part);
  }

  int parts_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Executors, ThreadsTest, ::testing::Values(in_reverse, on_real_threads),
                         [](const auto& each) { return each.index == 0 ? "Reverse" : "Real"; });

TEST_P(ThreadsTest, WindowsOfRandomLayoutsPackAndUnpack) {
  for (int i = 0; i < 100; ++i) {
    const Sample sample = some_layout();
    const std::int64_t size = sample.model.size();
    const std::int64_t offset = between(0, 1) * between(0, size);
    const ByteRange window{offset, size - offset - between(0, 1) * between(0, size - offset)};
    Bytes data = random_bytes(size, random_());
    const Held held = hold(sample, data);
    const Buffer packed(Bytes(window.length), Memory::host);
    pack(held.view(), as_bytes(packed), threaded({.window = window, .threads = 5}));
    EXPECT_EQ(take_parts(), window.length < 2 ? 0 : std::min<std::int64_t>(window.length, 5));
    const auto first = data.begin() + offset;
    EXPECT_TRUE(same_bytes(packed.read(), Bytes(first, first + window.length))) << sample.type;

    const Bytes fresh = random_bytes(window.length, random_());
    unpack(fresh, held.view(), threaded({.window = window}));
    EXPECT_EQ(take_parts() > 0, window.length > 1);
    std::ranges::copy(fresh, first);
    EXPECT_TRUE(same_bytes(held.read(), data)) << sample.type;
  }
}

TEST_P(ThreadsTest, OpsMeetEachElementOnceAndWhole) {
  const std::vector<std::pair<Basic, Op>> cases{{Basic::int32, Op::sum},
                                                {Basic::complex128, Op::prod},
                                                {Basic::uint16, Op::replace},
                                                {Basic::short_int, Op::maxloc},
                                                {Basic::double_int, Op::minloc}};
  for (int i = 0; i < 60; ++i) {
    const auto [type, op] = cases[i % cases.size()];
    const Sample sample = some_layout(type);
    const std::int64_t count = sample.model.size() / Type(type).size();
    if (count == 0) continue;
    const Bytes origins = awkward_values(type, count, random_);
    Bytes expected = awkward_values(type, count, random_);
    const Held target = hold(sample, expected);
    const Held origin = hold(twin::vector(count, 1, between(1, 2), twin::basic(type)), origins);
    dtpack::accumulate(origin.view(), target.view(), op, threaded());
    EXPECT_GT(take_parts(), 1);
    unpack(origins, target.view(), threaded({.op = op}));
    EXPECT_GT(take_parts(), 1);
    expected = op == Op::replace
                   ? origins
                   : combined(op, type, combined(op, type, expected, origins), origins);
    EXPECT_TRUE(same_bytes(canonical(type, target.read()), canonical(type, expected)))
        << sample.type;
  }
}

TEST_P(ThreadsTest, PartsOfACopyBetweenLoopsGoDirectly) {
  constexpr std::int64_t rows = 400;
  constexpr std::int64_t columns = 20;
  const Sample number = twin::basic(Basic::int32);
  const std::vector<Sample> layouts{
      twin::hvector(rows, 1, 4, twin::vector(columns, 1, rows, number)),
      twin::vector(rows, columns, columns + 3, number),
      twin::vector(rows / 2, 2 * columns, -3 * columns, number)};
  for (const Sample& from : layouts) {
    for (const Sample& to : layouts) {
      const Bytes values = random_bytes(from.model.size(), random_());
      const Held source = hold(from, values);
      const Held destination = hold(to, Bytes(values.size()));
      copy(source.view(), destination.view(), threaded());
      dtpack::accumulate(source.view(), destination.view(), Op::sum, threaded());
      dtpack::accumulate(destination.view(), destination.view(), Op::sum, threaded());
      const Bytes twice = combined(Op::sum, Basic::int32, values, values);
      EXPECT_TRUE(same_bytes(destination.read(), combined(Op::sum, Basic::int32, twice, twice)));
    }
  }
}

TEST_P(ThreadsTest, ListsAndBatchesConvert) {
  std::vector<Held> fields;
  std::vector<View> views;
  Bytes wire;
  std::vector<Bytes> expected;
  for (int i = 0; i < 12; ++i) {
    const Basic type = i % 2 == 0 ? Basic::float32 : Basic::float64;
    const Sample sample = i == 5 ? twin::contiguous(0, twin::basic(type)) : some_layout(type);
    const Bytes values = awkward_values(type, sample.model.elements(), random_);
    views.push_back(fields.emplace_back(hold(sample, values)).view());
    const Bytes narrowed = converted(type, Basic::bfloat16, values);
    wire.insert(wire.end(), narrowed.begin(), narrowed.end());
    expected.push_back(combined(Op::sum, type, values, converted(Basic::bfloat16, type, narrowed)));
  }
  Bytes packed(wire.size());
  pack(Batch(views), packed, threaded({.wire_type = bfloat16, .threads = 30}));
  EXPECT_EQ(take_parts(), 30);
  EXPECT_TRUE(same_bytes(canonical(Basic::bfloat16, packed), canonical(Basic::bfloat16, wire)));

  const std::int64_t cut = 2 * between(0, std::ssize(wire) / 2);
  for (const ByteRange window : {ByteRange{0, cut}, ByteRange{.offset = cut}}) {
    unpack(std::span(wire).subspan(window.offset), views,
           threaded({.window = window, .op = Op::sum, .wire_type = bfloat16}));
  }
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const Basic type = i % 2 == 0 ? Basic::float32 : Basic::float64;
    EXPECT_TRUE(same_bytes(canonical(type, fields[i].read()), canonical(type, expected[i]))) << i;
  }
}

TEST_P(ThreadsTest, IndicesAreSplitUnlessAnOpCouldMeetOneTwice) {
  std::vector<std::int32_t> data{10, 20, 30, 40, 50};
  std::vector<std::int32_t> indices{4, 0, 2, 0};
  std::int32_t in_use = 3;
  const View chosen = indexed(data, indices, 0, {.count = &in_use});
  std::vector<std::int32_t> packed(4, -1);
  pack(chosen, packed, threaded({.threads = 4}));
  EXPECT_EQ(take_parts(), 4);
  EXPECT_THAT(packed, ElementsAre(50, 10, 30, -1));
  unpack(packed, chosen, threaded({.op = Op::sum, .threads = 4}));
  EXPECT_EQ(take_parts(), 4);
  EXPECT_THAT(data, ElementsAre(20, 20, 60, 40, 100));

  in_use = 4;
  unpack(packed, chosen, threaded({.op = Op::sum}));
  dtpack::accumulate(packed, chosen, Op::sum, threaded());
  EXPECT_THAT(data, ElementsAre(38, 20, 120, 40, 200));
  dtpack::accumulate(packed, tensor(data.data(), int32, {4}, {0}), Op::replace,
                     threaded({.atomic = true}));
  EXPECT_EQ(data[0], -1);
  EXPECT_EQ(take_parts(), 0);
}

TEST_P(ThreadsTest, TheLastOfARepeatedIndexWinsOnAnyNumberOfThreads) {
  std::vector<std::int32_t> indices(500);
  std::vector<std::int32_t> values(indices.size());
  std::vector<std::int32_t> expected(7);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    indices[i] = static_cast<std::int32_t>(between(0, 6));
    expected[indices[i]] = values[i] = static_cast<std::int32_t>(i);
  }
  std::vector<std::int32_t> data(7);
  unpack(values, indexed(data, indices), threaded());
  EXPECT_EQ(std::exchange(data, std::vector<std::int32_t>(7)), expected);
  copy(values, indexed(data, indices), threaded());
  EXPECT_EQ(std::exchange(data, std::vector<std::int32_t>(7)), expected);
  const View first = indexed(data, std::span(indices).first(499));
  const View last = indexed(data, std::span(indices).last(1));
  unpack(values, {first, last}, threaded());
  EXPECT_EQ(data, expected);
}

TEST_P(ThreadsTest, External32IsWhatOneThreadGives) {
  for (int i = 0; i < 20; ++i) {
    const Sample sample = twin::contiguous(
        between(1, 40), twin::structure({1, 3, 1}, {0, 8, 40},
                                        {twin::basic(Basic::int16), twin::basic(Basic::c_long),
                                         twin::basic(Basic::float64)}));
    const Bytes external = random_bytes(external32_size(sample.type), random_());
    const Held alone = hold(sample, Bytes(sample.model.size()));
    const Held split = hold(sample, Bytes(sample.model.size()));
    unpack_external32(external, alone.view());
    unpack_external32(external, split.view(), threaded());
    EXPECT_GT(take_parts(), 1);
    EXPECT_TRUE(same_bytes(split.read(), alone.read()));
    Bytes again(external.size() - 2);
    pack_external32(split.view(), again, threaded({.window = {.offset = 2}}));
    EXPECT_TRUE(same_bytes(again, Bytes(external.begin() + 2, external.end())));
  }
}

TEST_P(ThreadsTest, TheFirstErrorReachesTheCallerAndNothingIsWritten) {
  std::vector<std::int64_t> values(100, 1);
  values[40] = values[90] = std::int64_t{1} << 40;
  Bytes packed(400);
  expect_error(
      [&] {
        return pack_external32(View(values.data(), c_long, 100), packed, threaded({.threads = 4}));
      },
      ErrorCode::invalid_argument, {"element 40 "});
  EXPECT_EQ(take_parts(), 4);
  EXPECT_EQ(packed, Bytes(400));
}

TEST_P(ThreadsTest, PartsRoundAsTheCallerDoes) {
  std::vector<float> sums(64, 1.0F);
  const std::vector<float> tiny(64, 1e-20F);
  std::fesetround(FE_UPWARD);
  dtpack::accumulate(tiny, sums, Op::sum, threaded());
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(sums, ::testing::Each(::testing::Gt(1.0F)));
}

TEST_P(ThreadsTest, OnlyLargeMovesAreSplit) {
  host::min_part_bytes = usual_min_part_bytes_;
  const Bytes source = random_bytes(3 * host::min_part_bytes, 1);
  Bytes destination(source.size());
  pack(source, destination, threaded({.window = {0, 2 * host::min_part_bytes - 1}}));
  EXPECT_EQ(take_parts(), 0);
  pack(source, destination, threaded({.threads = std::numeric_limits<int>::max()}));
  EXPECT_EQ(take_parts(), 3);
  EXPECT_TRUE(same_bytes(destination, source));
}

TEST(Threads, ATransposeIsCutBetweenTiles) {
  const std::vector<float> matrix(999 * 1001);
  const View columns = tensor(matrix.data(), float32, {999, 1001}, {1, 999});
  const detail::ViewLayout layout(columns);
  constexpr std::int64_t iteration = 1001 * 4;
  EXPECT_THAT(host::cuts_of(
                  {detail::Direction::pack, layout.nest(), nullptr, nullptr, 0, columns.size()}, 3),
              ElementsAre(0, 320 * iteration, 656 * iteration, 999 * iteration));
}

TEST(Threads, ShortBlocksWeighMoreThanTheirBytes) {
  // With 16 for a block, the column costs 20,000 and the 24,000 dense bytes 24,016.
  const Type type = structure({1, 24'000}, {0, 9000}, {vector(1000, 1, 2, int32), byte});
  const Bytes data(type.extent());
  const View view(data.data(), type);
  const detail::ViewLayout layout(view);
  const host::Cuts cuts =
      host::cuts_of({detail::Direction::pack, layout.nest(), nullptr, nullptr, 0, type.size()}, 2);
  EXPECT_THAT(cuts, ElementsAre(0, 6006 / 512 * 512, 28'000));
}

TEST(Threads, FewerThanOneIsAnErrorInEveryMove) {
  const Bytes from(8);
  Bytes to(8);
  const View none = bytes(to.data(), 0);
  for (const MoveOptions& options : {MoveOptions{.threads = 0}, MoveOptions{.threads = -1}}) {
    const std::vector<std::function<void()>> calls{
        [&] { pack(from, to, options); },
        [&] { unpack(from, none, options); },
        [&] { pack({none, none}, to, options); },
        [&] { copy(none, none, options); },
        [&] { dtpack::accumulate(from, to, Op::bor, options); },
        [&] { pack_external32(from, to, options); }};
    for (const auto& call : calls)
      expect_error(call, ErrorCode::invalid_argument, {"threads is", "at least 1"});
  }
}

bool copies_on_own_threads() {
  const Bytes source = random_bytes(4 * host::min_part_bytes, 1);
  Bytes destination(source.size());
  copy(source, destination, {.threads = 1000});
  return destination == source;
}

int cores_of(pid_t thread) {
  cpu_set_t cores{};
  sched_getaffinity(thread, sizeof cores, &cores);
  return CPU_COUNT(&cores);
}

/// Those of the pool's thread, which must take its part, since the caller's waits for it.
int cores_of_a_worker() {
  std::latch has_run(1);
  int cores = 0;
  host::run_on_pool(2, [&](int part) {
    if (part == 0) return has_run.wait();
    cores = cores_of(0);
    has_run.count_down();
  });
  return cores;
}

TEST(ThreadPool, RunsEachPartOnceForManyCallers) {
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int round = 0; round < 2000; ++round) {
        std::vector<int> runs(1 + round % 5);
        host::run_on_pool(static_cast<int>(runs.size()), [&](int part) { ++runs[part]; });
        ASSERT_THAT(runs, ::testing::Each(1));
        if (round % 500 != 0) continue;
        // Its threads have gone to sleep by then.
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        ASSERT_EQ(cores_of_a_worker(), cores_of(0));
      }
    });
  }
}

TEST(ThreadPool, WorksAfterAFork) {
  EXPECT_TRUE(copies_on_own_threads());
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(copies_on_own_threads() && cores_of_a_worker() > 0 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(copies_on_own_threads());
}

TEST(ThreadPool, AMoveWorksAfterThePoolHasEnded) {
  struct CopiesLast {
    ~CopiesLast() { EXPECT_TRUE(copies_on_own_threads()); }
  };
  const std::jthread caller([] {
    thread_local const CopiesLast last;
    EXPECT_TRUE(copies_on_own_threads());
  });
}

TEST(ThreadPool, KeepsToTheCoresOfACallerThatIsBound) {
  const std::jthread caller([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(host::pool_cores(), 1);
    EXPECT_EQ(cores_of_a_worker(), 1);
  });
}

// OpenMP reads its variables as it is loaded, so this runs in a new process.
TEST(ThreadPool, BindsNobodyAndUsesAllPlacesOfTheProgramsOpenMp) {
  const auto run = [] {
    const int all = cores_of(getppid());
    const auto require = [](bool holds, int step) {
      if (!holds) _exit(step);
    };
    require(copies_on_own_threads() && cores_of(0) == all, 1);
    // Without GCC's runtime there is no more to test.
    require(dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL) != nullptr, 0);
    require(cores_of(0) == 1, 2);
    std::jthread([&] {
      require(copies_on_own_threads() && cores_of(0) == 1, 3);
      require(host::pool_cores() == all && cores_of_a_worker() == all, 4);
    }).join();
    _exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  setenv("OMP_PROC_BIND", "true", 1);  // NOLINT(concurrency-mt-unsafe)
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
  unsetenv("OMP_PROC_BIND");  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace
}  // namespace dtpack::test
