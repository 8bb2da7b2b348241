// Dispatch against a reference that each rank works out from all ranks' seeded data.
#include "dtpack/dispatch.hpp"

#include <array>
#include <cstring>
#include <deque>
#include <random>

#include "fixture.hpp"

#if DTPACK_HAS_CUDA
#include "support/cuda.hpp"
#endif

namespace dtpack::test {
namespace {

using Numbers = std::vector<double>;

bool is_real(Basic type) {
  return type == Basic::float16 || type == Basic::bfloat16 || type == Basic::float32 ||
         type == Basic::float64;
}

Bytes encoded(Basic type, const Numbers& numbers) {
  if (is_real(type)) return reals(type, numbers);
  const auto size = static_cast<std::size_t>(Type(type).size());
  Bytes packed(numbers.size() * size);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const auto value = static_cast<std::int64_t>(numbers[i]);
    std::memcpy(&packed[i * size], &value, size);
  }
  return packed;
}

/// Whole numbers from `least` to `most`.
Numbers drawn(std::int64_t count, std::int64_t least, std::int64_t most, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Numbers numbers(count);
  for (double& number : numbers)
    number = static_cast<double>(least + static_cast<std::int64_t>(random() % (most - least + 1)));
  return numbers;
}

Shape with_rows(std::int64_t rows, Shape row) {
  row.insert(row.begin(), rows);
  return row;
}

/// All ranks' arguments.
struct DispatchCase {
  struct Array {
    Basic type;
    Shape row;
  };

  int seed = 0;
  std::int64_t bins_per_rank = 1;
  Shape columns{};  ///< Empty for bins of one dimension.
  Basic bin_type = Basic::int64;
  std::vector<Numbers> bins{};  ///< For each rank.
  std::vector<Array> arrays{};
  std::optional<Basic> weight_type{};
  std::int64_t spare_rows = 0;

  [[nodiscard]] std::int64_t rows_of(int rank) const {
    return std::ssize(bins[rank]) / count_of(columns);
  }

  struct Arrival {
    int source;
    std::int64_t entry;
  };
  /// What comes to `rank`, in order.
  [[nodiscard]] std::vector<Arrival> arrivals(int rank) const {
    std::vector<Arrival> all;
    for (std::int64_t bin = rank * bins_per_rank; bin < (rank + 1) * bins_per_rank; ++bin) {
      for (int source = 0; source < std::ssize(bins); ++source) {
        for (std::int64_t entry = 0; entry < std::ssize(bins[source]); ++entry) {
          if (bins[source][entry] == static_cast<double>(bin)) all.push_back({source, entry});
        }
      }
    }
    return all;
  }

  /// They are so small that every sum is exact, even in bfloat16.
  [[nodiscard]] Numbers values(int use, int rank, std::size_t array, std::int64_t rows) const {
    return drawn(rows * count_of(arrays[array].row), 0, 7,
                 ((std::uint64_t{1} * seed * 4 + use) * 64 + rank) * 8 + array);
  }
};

DispatchCase random_dispatch(int seed, int ranks) {
  using enum Basic;
  std::mt19937_64 random(seed);
  const auto pick = [&]<class T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  DispatchCase each{.seed = seed,
                    .bins_per_rank = pick({1, 1, 2, 5}),
                    .columns = pick({Shape{}, Shape{1}, Shape{2}, Shape{4}}),
                    .bin_type = pick({int8, int16, int32, int64, uint8, uint16, uint32, uint64}),
                    .spare_rows = pick({0, 0, 3})};
  const bool has_padding = name(each.bin_type).starts_with("int");
  // With only a few bins in use, some ranks receive nothing, and rows name one bin twice.
  const std::int64_t last_bin = pick({ranks * each.bins_per_rank - 1, each.bins_per_rank / 2});
  for (int rank = 0; rank < ranks; ++rank) {
    const std::int64_t entries = pick({0, 1, 5, 23}) * count_of(each.columns);
    each.bins.push_back(drawn(entries, has_padding ? -1 : 0, last_bin, random()));
  }
  if (random() % 2 == 0) each.weight_type = pick({float16, bfloat16, float32, float64});
  for (int arrays = pick({1, 1, 3}); arrays > 0; --arrays) {
    const Basic type = each.weight_type ? pick({float16, bfloat16, float32, float64})
                                        : pick({int8, int32, int64, bfloat16, float64});
    each.arrays.push_back({type, pick({Shape{}, Shape{3}, Shape{2, 5}, Shape{70}, Shape{0}})});
  }
  return each;
}

class Dispatches : public OnRanks {
 protected:
  [[nodiscard]] Tensor filled(Basic type, const Shape& shape, const Numbers& numbers,
                              int variant = 0) const {
    return make(type, shape, encoded(type, numbers), variant);
  }

  [[nodiscard]] Dispatch dispatch_of(const DispatchCase& each) const {
    const Tensor bins = filled(each.bin_type, with_rows(each.rows_of(rank), each.columns),
                               each.bins[rank], each.seed);
    return {comm, bins.view(), {.bins_per_rank = each.bins_per_rank, .stream = stream}};
  }

  void check_forward(const DispatchCase& each, const Dispatch& dispatch) const {
    const auto arrivals = each.arrivals(rank);
    std::vector<std::int64_t> counts(each.bins_per_rank);
    for (const auto [source, entry] : arrivals)
      ++counts[static_cast<std::int64_t>(each.bins[source][entry]) % each.bins_per_rank];
    EXPECT_TRUE(std::ranges::equal(dispatch.counts(), counts));
    EXPECT_EQ(dispatch.rows(), std::ssize(arrivals));

    const std::int64_t capacity = std::ssize(arrivals) + each.spare_rows;
    Arrays sources;
    Arrays destinations;
    for (std::size_t i = 0; i < each.arrays.size(); ++i) {
      add(sources, each, i, 0, each.rows_of(rank));
      add(destinations, each, i, 1, capacity);
    }
    dispatch.forward(sources.views, destinations.views, {.stream = stream});

    for (std::size_t i = 0; i < each.arrays.size(); ++i) {
      const std::int64_t width = count_of(each.arrays[i].row);
      std::vector<Numbers> sent(ranks);
      for (int source = 0; source < ranks; ++source)
        sent[source] = each.values(0, source, i, each.rows_of(source));
      Numbers expected = each.values(1, rank, i, capacity);
      auto next_row = expected.begin();
      for (const auto [source, entry] : arrivals) {
        next_row = std::copy_n(sent[source].begin() + entry / count_of(each.columns) * width, width,
                               next_row);
      }
      destinations.tensors[i].expect_holds(encoded(each.arrays[i].type, expected));
    }
  }

  void check_backward(const DispatchCase& each, const Dispatch& dispatch) const {
    const std::int64_t rows = each.rows_of(rank);
    Numbers factors(each.bins[rank].size(), 1);
    std::optional<Tensor> weights;
    std::optional<View> weight_view;
    if (each.weight_type) {
      factors = drawn(std::ssize(factors), -2, 4, each.seed + rank);
      for (double& factor : factors) factor /= 2;
      weights = filled(*each.weight_type, with_rows(rows, each.columns), factors, each.seed / 2);
      weight_view = weights->view();
    }
    Arrays sources;
    Arrays destinations;
    for (std::size_t i = 0; i < each.arrays.size(); ++i) {
      add(sources, each, i, 2, dispatch.rows() + each.spare_rows);
      add(destinations, each, i, 3, rows);
    }
    dispatch.backward(sources.views, destinations.views,
                      {.stream = stream, .weights = weight_view ? &*weight_view : nullptr});

    for (std::size_t i = 0; i < each.arrays.size(); ++i) {
      const std::int64_t width = count_of(each.arrays[i].row);
      Numbers expected = each.values(3, rank, i, rows);
      for (int holder = 0; holder < ranks; ++holder) {
        const auto arrivals = each.arrivals(holder);
        const Numbers held = each.values(2, holder, i, std::ssize(arrivals));
        for (std::size_t at = 0; at < held.size(); ++at) {
          const auto [source, entry] = arrivals[at / width];
          if (source != rank) continue;
          expected[entry / count_of(each.columns) * width + at % width] +=
              factors[entry] * held[at];
        }
      }
      destinations.tensors[i].expect_holds(encoded(each.arrays[i].type, expected));
    }
  }

  void check_both(const DispatchCase& each) const {
    SCOPED_TRACE(testing::Message() << "seed " << each.seed << " on rank " << rank);
    const Dispatch dispatch = dispatch_of(each);
    check_forward(each, dispatch);
    check_backward(each, dispatch);
  }

  /// Each rank sends its `rows` rows to the next.
  [[nodiscard]] Dispatch to_next(std::int64_t rows) const {
    return {comm, filled(Basic::int32, {rows}, Numbers(rows, next)).view(), {.stream = stream}};
  }

  /// All ranks must throw, and the Comm must then work.
  void expect_refused(const std::function<void()>& work, ErrorCode code,
                      std::initializer_list<const char*> phrases) {
    expect_error(work, code, phrases);
    check_both(random_dispatch(++refusals_, ranks));
  }

 private:
  struct Arrays {
    std::deque<Tensor> tensors;
    std::vector<View> views;
  };

  void add(Arrays& arrays, const DispatchCase& each, std::size_t i, int use,
           std::int64_t rows) const {
    const auto& [type, row] = each.arrays[i];
    arrays.tensors.push_back(filled(type, with_rows(rows, row), each.values(use, rank, i, rows),
                                    each.seed / (use + 1) + static_cast<int>(i)));
    arrays.views.push_back(arrays.tensors.back().view());
  }

  int refusals_ = 0;
};

TEST_RANKS(Dispatches, SeededCasesMatchTheReference) {
  const int cases = GetParam().odd_ranks == Memory::host ? 15 + 600 / (ranks * ranks) : 40;
  for (int seed = 0; seed < cases; ++seed) check_both(random_dispatch(1000 * ranks + seed, ranks));
}

// The odd count of 16-bit elements would leave the wider ones across the chunks' edges.
TEST_RANKS(Dispatches, RowsAndWeightsSpanManyChunks) {
  if (ranks > 3) GTEST_SKIP() << "more ranks only take longer";
  DispatchCase each{.bins_per_rank = 3,
                    .columns = {3},
                    .arrays = {{Basic::bfloat16, {301}}, {Basic::float64, {173}}},
                    .weight_type = Basic::float32};
  for (int source = 0; source < ranks; ++source)
    each.bins.push_back(drawn(3 * 71 * std::int64_t{ranks}, -1, 3 * ranks - 1, source));
  check_both(each);
}

// Over NCCL the larger number does not fit in the first records.
TEST_RANKS(Dispatches, ARankMayHaveHundredsOfBins) {
  for (const std::int64_t bins : {1024, 1025}) {
    DispatchCase each{.bins_per_rank = bins, .arrays = {{Basic::int32, {2}}}};
    for (int source = 0; source < ranks; ++source)
      each.bins.push_back(drawn(40, -1, bins * ranks - 1, source));
    check_both(each);
  }
}

// Rank 0's rows get a view for each bin, and the others' get indices.
TEST_RANKS(Dispatches, LongRunsOfRowsMixWithShortOnes) {
  if (ranks != 2) GTEST_SKIP() << "two ranks show it";
  DispatchCase each{.bins_per_rank = 2,
                    .columns = {2},
                    .arrays = {{Basic::float16, {}}, {Basic::float32, {2}}},
                    .weight_type = Basic::float32};
  each.bins = {drawn(22000, -1, 3, 0), drawn(40, -1, 3, 1)};
  check_both(each);
}

TEST_RANKS(Dispatches, RanksMayDifferInGivingWeights) {
  DispatchCase each{.arrays = {{Basic::float32, {3}}}};
  if (rank == last) each.weight_type = Basic::float64;
  for (int source = 0; source < ranks; ++source)
    each.bins.push_back(drawn(20, 0, ranks - 1, source));
  check_both(each);
}

TEST_RANKS(Dispatches, ABinOutOfRangeIsNamedOnEveryRank) {
  const auto expect_named = [&](Basic type, double bin, const std::string& text) {
    const Tensor bins = filled(type, {3, 2}, {0, 1, 1, rank == last ? bin : 0, 0, 0});
    const std::string phrase = "row 1 of rank " + std::to_string(last) + " has bin " + text + ",";
    expect_refused([&] { Dispatch(comm, bins.view(), {.bins_per_rank = 2, .stream = stream}); },
                   ErrorCode::out_of_range, {phrase.c_str()});
  };
  expect_named(Basic::int32, 2 * ranks, std::to_string(2 * ranks));
  expect_named(Basic::int8, -2, "-2");
  expect_named(Basic::int64, 0x1p32, "4294967296");
  expect_named(Basic::uint8, -1, "255");
  expect_named(Basic::uint64, -1, "18446744073709551615");
}

TEST_RANKS(Dispatches, OneRanksBadBinsAreRefusedOnAll) {
  const Tensor good = filled(Basic::int32, {2}, {0, 0});
  const auto expect_bad = [&](const View& bins, std::int64_t count, ErrorCode code,
                              const char* phrase) {
    const DispatchOptions options{rank == last ? count : 1, stream};
    expect_refused([&] { Dispatch(comm, rank == last ? bins : good.view(), options); }, code,
                   {phrase});
  };
  constexpr ErrorCode invalid = ErrorCode::invalid_argument;
  expect_bad(make(Basic::float32, {2}).view(), 1, invalid, "float32, not integers");
  expect_bad(make(Basic::int32, {2, 1, 1}).view(), 1, invalid, "shape (2, 1, 1)");
  expect_bad(indexed(good.view(), make(Basic::int32, {1}).view()), 1, ErrorCode::unsupported,
             "run-time indices");
  expect_bad(good.view(), 0, invalid, "bins_per_rank is 0");
  expect_bad(good.view(), std::int64_t{1} << 62, ErrorCode::limit, "bins_per_rank");
  if (ranks == 1) return;
  expect_refused([&] { Dispatch(comm, good.view(), {rank == last ? 7 : 1, stream}); },
                 ErrorCode::mismatch, {"bins_per_rank 1", "bins_per_rank 7"});
  expect_refused([&] { Dispatch(comm, good.view(), {rank == last ? 3000 : 2000, stream}); },
                 ErrorCode::mismatch, {"bins_per_rank 2000", "bins_per_rank 3000"});
  expect_refused([&] { Dispatch(comm, good.view(), {rank == last ? 0 : 2000, stream}); }, invalid,
                 {"bins_per_rank is 0"});
}

TEST_RANKS(Dispatches, OneRanksBadArraysAreRefusedOnAll) {
  const Dispatch dispatch = to_next(4);
  const Tensor source = make(Basic::float32, {4, 6});
  const Tensor destination = make(Basic::float32, {4, 6});
  const View from = source.view();
  const View into = destination.view();
  const auto expect_bad = [&](bool is_forward, Views sources, Views destinations,
                              const View* weights, ErrorCode code, const char* phrase) {
    if (rank != last) sources = {&from, 1}, destinations = {&into, 1}, weights = nullptr;
    expect_refused(
        [&] {
          is_forward ? dispatch.forward(sources, destinations, {stream, is_nccl()})
                     : dispatch.backward(sources, destinations, {stream, weights, is_nccl()});
        },
        code, {phrase});
  };
  constexpr ErrorCode invalid = ErrorCode::invalid_argument;
  const Tensor three = make(Basic::float32, {3, 6});
  const Tensor ints = make(Basic::int32, {4, 6});
  const Tensor other_ints = make(Basic::int32, {4, 6});
  const Tensor factors = make(Basic::float32, {4});
  const View short_rows = three.view();
  const View int_rows = ints.view();
  const View weights = factors.view();
  for (const bool is_forward : {true, false}) {
    const View& binned = is_forward ? into : from;
    expect_bad(is_forward, {is_forward ? from : short_rows}, {is_forward ? short_rows : into},
               nullptr, ErrorCode::out_of_range, "3 rows, but this rank's bins hold 4");
    expect_bad(is_forward, {is_forward ? short_rows : binned}, {is_forward ? binned : short_rows},
               nullptr, invalid, "3 rows, but the bins have 4");
    expect_bad(is_forward, {from}, {int_rows}, nullptr, invalid, "int32 x 6");
    expect_bad(is_forward, {from, from}, {into}, nullptr, invalid, "2 sources, but 1 dest");
    expect_bad(is_forward, {into}, {into}, nullptr, ErrorCode::overlap, "Dispatch.");
    expect_bad(is_forward, {from, from}, {into, into}, nullptr, ErrorCode::overlap, "Dispatch.");
  }
  expect_bad(false, {from}, {into}, &short_rows, invalid, "weights have shape (3, 6)");
  expect_bad(false, {from}, {into}, &int_rows, invalid, "weights are int32");
  expect_bad(false, {other_ints.view()}, {int_rows}, &weights, invalid, "destination is int32");
  for (const Tensor* each : {&source, &destination, &three, &ints}) each->expect_untouched();
}

TEST_RANKS(Dispatches, RanksThatDisagreeAllThrow) {
  DTPACK_SKIP_ON_ONE_RANK();
  const bool is_odd = rank == last;
  const Dispatch first = to_next(4);
  const Dispatch second = to_next(4);
  const auto expect_mismatch = [&](const Dispatch& dispatch, bool is_forward, Basic type,
                                   const std::vector<Shape>& rows,
                                   std::initializer_list<const char*> phrases) {
    std::deque<Tensor> tensors;
    std::array<std::vector<View>, 2> views;
    for (std::vector<View>& side : views) {
      for (const Shape& row : rows)
        side.push_back(tensors.emplace_back(make(type, with_rows(4, row))).view());
    }
    expect_refused(
        [&] {
          is_forward ? dispatch.forward(views[0], views[1], {stream, is_nccl()})
                     : dispatch.backward(views[0], views[1], {stream, nullptr, is_nccl()});
        },
        ErrorCode::mismatch, phrases);
    for (const Tensor& each : tensors) each.expect_untouched();
  };
  expect_mismatch(is_odd ? second : first, true, counted, {{6}},
                  {"made 1 collective call ago", "made 2 collective calls ago"});
  expect_mismatch(first, is_odd, counted, {{6}}, {"forward", "backward"});
  expect_mismatch(first, true, is_odd ? Basic::float32 : counted, {{6}}, {"int32", "float32"});
  expect_mismatch(first, false, counted, {is_odd ? Shape{2, 3} : Shape{6}}, {"(2, 3)", "(6)"});
  expect_mismatch(first, true, counted, {{is_odd ? 2 : 3}, {is_odd ? 3 : 2}},
                  {"(2) (3)", "(3) (2)"});
}

TEST_RANKS(Dispatches, BinsMayLieElsewhereThanTheRowsOnlyIfThatIsTheHost) {
  if (is_nccl() || GetParam().odd_ranks != Memory::device ||
      GetParam().even_ranks != Memory::device)
    GTEST_SKIP() << "it needs both kinds of memory";
  for (int seed = 0; seed < 10; ++seed) {
    const DispatchCase each = random_dispatch(seed, ranks);
    const Tensor bins(each.bin_type, with_rows(each.rows_of(rank), each.columns),
                      Tensor::Strides::dense, Memory::host,
                      encoded(each.bin_type, each.bins[rank]));
    const Dispatch dispatch(comm, bins.view(), {.bins_per_rank = each.bins_per_rank});
    check_forward(each, dispatch);
    check_backward(each, dispatch);
  }
  std::vector<int> source(2);
  std::vector<int> destination(2);
  expect_refused([&] { to_next(2).forward(source, destination); }, ErrorCode::wrong_memory,
                 {"the bins were on GPU"});
}

#if DTPACK_HAS_CUDA
TEST_RANKS(Dispatches, TheBinsAreReadAfterTheStreamsWork) {
  if (GetParam().even_ranks == Memory::host) GTEST_SKIP() << "it needs a stream";
  const Buffer bins(Bytes(5, std::byte{99}), memory);
  device::check(cudaMemsetAsync(bins.data(), next, 5, stream.handle()), "cudaMemsetAsync");
  EXPECT_EQ(Dispatch(comm, View(bins.data(), int8, 5), {.stream = stream}).rows(), 5);
}

TEST_RANKS(Dispatches, AGraphReplaysItAfterItIsGone) {
  if (!is_nccl()) GTEST_SKIP() << "a graph cannot call MPI";
  const Tensor bins = filled(Basic::int32, {3}, {2.0 * next + 1, 2.0 * next, 2.0 * rank});
  const Tensor rows = filled(Basic::float32, {3}, {1, 2, 4});
  const Tensor binned = make(Basic::float32, {3});
  const Tensor sums = filled(Basic::float32, {3}, {0, 0, 0});
  const View weights = rows.view();
  std::optional<Dispatch> dispatch(std::in_place, comm, bins.view(), DispatchOptions{2, stream});
  const Graph graph(stream.handle(), [&] {
    expect_error([&] { Dispatch(comm, bins.view(), {2, stream}); }, ErrorCode::capture,
                 {"must wait for the counts"});
    dispatch->forward(rows.view(), binned.view(), {stream});
    dispatch->backward(binned.view(), sums.view(), {stream, &weights});
  });
  dispatch.reset();
  // This one would take the first one's tables, if they were back in the pool.
  static_cast<void>(to_next(3));
  for (int replay = 0; replay < 2; ++replay) graph.launch(stream.handle());
  comm.synchronize(stream);
  sums.expect_holds(reals(Basic::float32, {2, 8, 32}));
}
#endif

using HostDispatches = Dispatches;

TEST_RANKS(HostDispatches, TheManualsExampleWorks) {
  if (ranks != 2) GTEST_SKIP() << "it is for two ranks";
  // [doc]
  const std::vector<int> bins{1, 0, -1, 1};  // Each of the two ranks has one bin.
  std::vector<float> rows{comm.rank() == 0 ? 10.0F : 11.0F, 20, 30, 40};

  const dtpack::Dispatch dispatch(comm, bins);
  std::vector<float> arrived(dispatch.rows());
  dispatch.forward(rows, arrived);  // Rank 0 gets 20, 20. Rank 1 gets 10, 40, 11, 40.

  std::vector<float> sums(rows.size());
  dispatch.backward(arrived, sums);  // Each row comes back, except the third.
  // [/doc]
  EXPECT_EQ(arrived, (rank == 0 ? std::vector{20.F, 20.F} : std::vector{10.F, 40.F, 11.F, 40.F}));
  rows[2] = 0;
  EXPECT_EQ(sums, rows);
}

TEST_RANKS(HostDispatches, SumsThatRoundAreTheSameOnEveryRun) {
  if (ranks > 3) GTEST_SKIP() << "more ranks only take longer";
  constexpr std::int64_t rows = 300;
  constexpr std::int64_t width = 257;
  const Tensor bins = filled(Basic::int32, {rows, 6}, drawn(rows * 6, 0, ranks - 1, rank));
  const Dispatch dispatch(comm, bins.view());
  Numbers terms = drawn(dispatch.rows() * width, 1, 1000, rank);
  for (double& term : terms) term = 1 / term;
  const Tensor binned = filled(Basic::float32, {dispatch.rows(), width}, terms);
  std::vector<float> first;
  for (int run = 0; run < 5; ++run) {
    std::vector<float> sums(rows * width);
    dispatch.backward(binned.view(), tensor(sums.data(), float32, {rows, width}, {width, 1}));
    if (run == 0) first = sums;
    EXPECT_TRUE(sums == first);
  }
}

TEST_RANKS(HostDispatches, ScratchDoesNotGrowWithTheRows) {
  if (ranks != 2) GTEST_SKIP() << "two ranks show it";
  constexpr std::int64_t rows = 16;
  constexpr std::int64_t width = 1 << 19;
  std::vector<float> data(rows * width, 1);
  std::vector<float> binned(rows * width);
  std::vector<float> factors(rows, 3);
  const auto as_rows = [&](std::vector<float>& all) {
    return tensor(all.data(), float32, {rows, width}, {width, 1});
  };
  const View weights(factors);
  meet();
  const ScratchMeter meter;
  meet();
  const Dispatch dispatch = to_next(rows);
  dispatch.forward(as_rows(data), as_rows(binned));
  dispatch.backward(as_rows(binned), as_rows(data), {.weights = &weights});
  meet();
  EXPECT_LT(meter.peak() / GetParam().threads, as_rows(data).size() / 2);
  EXPECT_EQ(std::ranges::count(data, 4.0F), rows * width);
}

TEST_RANKS(HostDispatches, ScratchDoesNotGrowWithTheNumberOfRows) {
  if (ranks != 2) GTEST_SKIP() << "two ranks show it";
  constexpr std::int64_t rows = 1 << 20;
  std::vector<std::int8_t> bins(rows);
  for (std::int64_t row = 0; row < rows; ++row) bins[row] = static_cast<std::int8_t>(row % 4);
  const Dispatch dispatch(comm, bins, {.bins_per_rank = 2});
  std::vector<std::int8_t> binned(rows);
  meet();
  const ScratchMeter meter;
  meet();
  dispatch.forward(bins, binned);
  meet();
  EXPECT_LT(meter.peak() / GetParam().threads, 4 * rows);
  EXPECT_EQ(std::ranges::count(binned, 2 * rank), rows / 2);
  EXPECT_TRUE(std::ranges::is_sorted(binned));
}

DTPACK_OVER_MPI(Dispatches);
DTPACK_OVER_NCCL(Dispatches);
DTPACK_ON_HOST(HostDispatches);

}  // namespace
}  // namespace dtpack::test
