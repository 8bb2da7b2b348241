// The collectives that do not combine, and what all of them take.
#include <algorithm>
#include <numeric>

#include "fixture.hpp"

namespace dtpack::test {
namespace {

using Collectives = OnRanks;

TEST_RANKS(Collectives, BroadcastFromEachRoot) {
  const Shape shape{5, 3, 7};
  for (int root = 0; root < ranks; ++root) {
    const Tensor data = make(counted, shape, numbers(shape, rank), root);
    comm.broadcast(data.view(), root, {.stream = stream});
    data.expect_holds(numbers(shape, root));
  }
}

TEST_RANKS(Collectives, BroadcastWritesNothingOnTheRootAndTakesEmptyViews) {
  const Tensor data = make(counted, {4}, numbers({4}, rank));
  const void* const constant = data.data();
  const Tensor repeated = make(counted, {3, 1});
  comm.broadcast(rank == 0 ? tensor(constant, int32, {3}, {0}) : repeated.view(), 0,
                 {.stream = stream});
  const Bytes first = part_of(numbers({4}, 0), {4}, 0, 0, 1);
  Bytes thrice;
  for (int i = 0; i < 3; ++i) thrice.insert(thrice.end(), first.begin(), first.end());
  rank == 0 ? data.expect_untouched() : repeated.expect_holds(thrice);
  comm.broadcast(View(nullptr, int32, 0), last, {.stream = stream, .checked = true});
}

TEST_RANKS(Collectives, AllGatherAlongEachDimensionWithEvenAndUnevenShards) {
  for (const bool is_even : {true, false}) {
    for (std::size_t dimension = 0; dimension < 3; ++dimension) {
      const Shape sizes = is_even ? Shape(ranks, 2) : uneven_sizes();
      Shape whole{3, 4, 5};
      Shape own = whole;
      whole[dimension] = start_of(sizes, ranks);
      own[dimension] = sizes[rank];
      const Bytes all = numbers(whole, 1);
      const Tensor source =
          make(counted, own, part_of(all, whole, dimension, start_of(sizes, rank), sizes[rank]));
      const Tensor destination = make(counted, whole, {}, static_cast<int>(dimension) + 1);
      comm.all_gather(source.view(), destination.view(),
                      {static_cast<std::int64_t>(dimension), is_even ? Shape() : sizes},
                      {.stream = stream, .checked = dimension == 1});
      destination.expect_holds(all);
      source.expect_untouched();
    }
  }
}

TEST_RANKS(Collectives, AllGatherInPlace) {
  for (const Shape& sizes : {Shape(ranks, 3), uneven_sizes()}) {
    for (const std::int64_t stride : {1, 2}) {
      const std::int64_t total = start_of(sizes, ranks);
      std::vector<std::int32_t> before(total * stride, -1);
      std::vector<std::int32_t> after = before;
      for (int i = 0; i < total; ++i) after[i * stride] = i;
      const std::int64_t first = start_of(sizes, rank) * stride;
      std::copy_n(after.begin() + first, sizes[rank] * stride, before.begin() + first);
      const Buffer buffer(bytes_of(before), memory);
      comm.all_gather(tensor(buffer.data() + 4 * first, int32, {sizes[rank]}, {stride}),
                      tensor(buffer.data(), int32, {total}, {stride}), {.sizes = sizes},
                      {.stream = stream});
      EXPECT_TRUE(same_bytes(buffer.read(), bytes_of(after)));
    }
  }
}

TEST_RANKS(Collectives, AllToAllReshardsBetweenAnyTwoDimensions) {
  for (const bool is_even : {true, false}) {
    for (const auto& [split, concat] : {std::pair{0, 1}, {2, 0}, {1, 2}}) {
      const Shape split_sizes = is_even ? Shape(ranks, 2) : uneven_sizes();
      Shape concat_sizes = is_even ? Shape(ranks, 3) : uneven_sizes(2);
      std::ranges::reverse(concat_sizes);
      Shape whole{3, 3, 3};
      whole[split] = start_of(split_sizes, ranks);
      whole[concat] = start_of(concat_sizes, ranks);
      Shape before = whole;
      Shape after = whole;
      before[concat] = concat_sizes[rank];
      after[split] = split_sizes[rank];
      const Bytes all = numbers(whole, 2);
      const Tensor source =
          make(counted, before,
               part_of(all, whole, concat, start_of(concat_sizes, rank), before[concat]));
      const Tensor destination = make(counted, after, {}, split + 1);
      comm.all_to_all(source.view(), destination.view(), {split, is_even ? Shape() : split_sizes},
                      {concat, is_even ? Shape() : concat_sizes},
                      {.stream = stream, .checked = split == 2});
      destination.expect_holds(
          part_of(all, whole, split, start_of(split_sizes, rank), after[split]));
    }
  }
}

TEST_RANKS(Collectives, AllToAllOfManyChunks) {
  const std::int64_t columns = ranks <= 4 ? 400 : 140;
  const std::int64_t rows = columns + 10;
  const auto block = [&](int from, int to) { return numbers({rows, columns}, from * ranks + to); };
  std::vector<Bytes> sent;
  std::vector<Bytes> received;
  for (int peer = 0; peer < ranks; ++peer) {
    sent.push_back(block(rank, peer));
    received.push_back(block(peer, rank));
  }
  const Tensor source = make(counted, {rows, columns * ranks}, joined(sent, {rows, columns}, 1));
  const Tensor destination = make(counted, {rows * ranks, columns}, {}, 3);
  comm.all_to_all(source.view(), destination.view(), {.dimension = 1}, {.dimension = 0},
                  {.stream = stream});
  destination.expect_holds(joined(received, {rows, columns}, 0));
}

TEST_RANKS(Collectives, AllToAllWithOtherSizesForEachPairAndRunTimeIndices) {
  // Rank r sends rank p so many rows, which it takes from its table in reverse order.
  const auto rows = [](int from, int to) { return std::int64_t{(from + 2 * to + 1) % 3}; };
  const Shape shape{2 * ranks + 1, 5};
  std::vector<std::int32_t> backwards(shape[0]);
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  Shape sent;
  Shape received;
  Bytes expected;
  for (int peer = 0; peer < ranks; ++peer) {
    sent.push_back(rows(rank, peer));
    received.push_back(rows(peer, rank));
    std::int64_t skipped = 0;
    for (int earlier = 0; earlier < rank; ++earlier) skipped += rows(peer, earlier);
    for (std::int64_t row = 0; row < received.back(); ++row) {
      const Bytes values = part_of(numbers(shape, peer), shape, 0, backwards[skipped + row], 1);
      expected.insert(expected.end(), values.begin(), values.end());
    }
  }
  const Buffer indices(bytes_of(backwards), memory);
  const Tensor table = make(counted, shape, numbers(shape, rank));
  const Tensor destination = make(counted, {start_of(received, ranks), 5});
  comm.all_to_all(indexed(table.view(), View(indices.data(), int32, start_of(sent, ranks))),
                  destination.view(), {.sizes = sent}, {.sizes = received}, {.stream = stream});
  destination.expect_holds(expected);
}

TEST_RANKS(Collectives, BadArgumentsAreRefusedByNameAndWriteNothing) {
  const Tensor a = make(counted, {2 * ranks, 6 * ranks});
  const Tensor b = make(counted, {2 * ranks, 6 * ranks});
  const Tensor reals = make(Basic::float32, {2, 6 * ranks});
  constexpr ErrorCode invalid = ErrorCode::invalid_argument;
  expect_error([&] { comm.broadcast(a.view(), ranks); }, invalid, {"root"});
  expect_error([&] { comm.all_to_all(a.view(), b.view(), {.dimension = 2}); }, invalid,
               {"source", "no dimension 2"});
  expect_error([&] { comm.all_to_all(a.view(), b.view(), {}, {.sizes = Shape(ranks, 3)}); },
               invalid, {"destination", "add up to"});
  expect_error([&] { comm.all_gather(a.view(), b.view(), {.sizes = Shape(ranks + 1, 1)}); },
               invalid, {"sizes for"});
  expect_error([&] { comm.all_gather(a.view(), b.view(), {.sizes = Shape(ranks, -1)}); }, invalid,
               {"-1"});
  expect_error([&] { comm.all_gather(reals.view(), b.view()); }, invalid, {"float32", "int32"});
  expect_error([&] { comm.all_gather(a.view(), tensor(b.data(), int32, {ranks, 2}, {0, 0})); },
               ErrorCode::overlap, {"overlaps itself"});
  const Buffer x(Bytes(6000 * ranks), memory);
  const auto every = [&](int first, int step) {
    return tensor(x.data() + first, int8, {1500 * ranks}, {step});
  };
  expect_error([&] { comm.all_to_all(every(0, 2), every(2, 3)); }, ErrorCode::overlap,
               {"share bytes"});
  if (ranks > 1) {
    expect_error([&] { comm.all_to_all(a.view(), b.view(), {.dimension = 0}, {.dimension = 1}); },
                 invalid, {"has shape (2, "});
    const Tensor odd = make(counted, {ranks + 1});
    expect_error([&] { comm.all_gather(a.view(), odd.view()); }, invalid, {"does not divide"});
  }
  a.expect_untouched();
  b.expect_untouched();
}

// Rows of several chunks each, so that some arrive while others are still to be sent.
TEST_RANKS(Collectives, ASourceIsReadBeforeRunTimeIndicesWriteIntoIt) {
  const std::int64_t row = ranks <= 4 ? 80'000 : 20'000;
  const Shape shape{ranks, row};
  std::vector<std::int32_t> backwards;
  for (int i = ranks; i-- > 0;) backwards.push_back(i);
  const Buffer indices(bytes_of(backwards), memory);
  const auto row_of = [&](const Bytes& rows, int i) { return part_of(rows, shape, 0, i, 1); };
  std::vector<Bytes> own(ranks);
  for (int to = 0; to < ranks; ++to) own[to] = numbers({row}, rank * ranks + to);
  for (const bool gathers : {false, true}) {
    const Buffer data(joined(own, shape, 0), memory);
    const View rows = tensor(data.data(), int32, shape, {row, 1});
    const View reversed = indexed(rows, View(indices.data(), int32, ranks));
    if (gathers) {
      comm.all_gather(tensor(data.data(), int32, {1, row}, {row, 1}), reversed, {},
                      {.stream = stream});
    } else {
      comm.all_to_all(rows, reversed, {}, {}, {.stream = stream});
    }
    const Bytes after = data.read();
    for (int from = 0; from < ranks; ++from) {
      EXPECT_TRUE(row_of(after, last - from) ==
                  numbers({row}, from * ranks + (gathers ? 0 : rank)));
    }
  }
}

TEST_RANKS(Collectives, EachTakesAViewOrAListWithEvenAndUnevenShards) {
  int variant = 0;
  for (const Collective collective : all_collectives) {
    for (const Shape& shape : shapes_for(collective)) {
      for (const int form : {0, 1, 2, 3}) {
        if (form >= 2 && !has_shards(collective)) continue;
        ++variant;
        check(collective, {.shape = shape,
                           .dimension = static_cast<std::size_t>(variant / 2 % 2),
                           .is_uneven = form >= 2,
                           .as_lists = form % 2 == 1,
                           .root = variant % ranks,
                           .variant = variant});
      }
    }
  }
}

TEST_RANKS(Collectives, EachTakesDenseAndEmptyTensors) {
  for (const Collective collective : all_collectives) {
    for (const Shape& shape : shapes_for(collective)) {
      check(collective, {.shape = shape, .root = last, .strides = Tensor::Strides::dense});
    }
    check(collective, {.shape = {3, 0}, .root = last});
  }
}

TEST_RANKS(Collectives, GatherAndScatterIgnoreTheOtherRanksWholeTensors) {
  const int root = ranks / 2;
  const Shape shape{3, 2 * ranks};
  const Bytes all = numbers(shape, 1);
  const Bytes own = part_of(all, shape, 1, 2 * rank, 2);
  const Tensor ignored = make(Basic::float64, {5});
  const Tensor source = make(counted, shape, all);
  const Tensor shard = make(counted, {3, 2}, {}, 1);
  const Tensor destination = make(counted, shape, {}, 2);
  comm.scatter((rank == root ? source : ignored).view(), shard.view(), root, {.dimension = 1},
               {.stream = stream});
  shard.expect_holds(own);
  comm.gather(shard.view(), (rank == root ? destination : ignored).view(), root, {.dimension = 1},
              {.stream = stream});
  rank == root ? destination.expect_holds(all) : destination.expect_untouched();
  ignored.expect_untouched();
}

TEST_RANKS(Collectives, GatherAndScatterInPlace) {
  const Shape shape{ranks, 5};
  const Bytes all = numbers(shape, 1);
  const Bytes own = part_of(all, shape, 0, rank, 1);
  const Buffer data(rank == last ? all : numbers(shape, 2), memory);
  const View whole(data.data(), int32, 5 * ranks);
  const View shard(data.data() + 20 * rank, int32, 5);
  comm.scatter(whole, shard, last, {}, {.stream = stream});
  const Bytes scattered = data.read();
  EXPECT_EQ(part_of(scattered, shape, 0, rank, 1), own);
  comm.gather(shard, whole, 0, {}, {.stream = stream});
  EXPECT_EQ(data.read(), rank == 0 ? all : scattered);
}

TEST_RANKS(Collectives, ShardsAreCutThroughNarrowOrStridedIndices) {
  const Shape shape{2 * ranks, 3};
  std::vector<std::int16_t> narrow;
  std::vector<std::int64_t> spaced;
  for (int row = 2 * ranks; row-- > 0;) {
    narrow.push_back(static_cast<std::int16_t>(row));
    spaced.insert(spaced.end(), {row, -1, -1});
  }
  const Buffer narrow_indices(bytes_of(narrow), memory);
  const Buffer spaced_indices(bytes_of(spaced), memory);
  // Both ends take their rows in reverse order, so two rows arrive in their own order.
  std::vector<Bytes> expected;
  for (int from = ranks; from-- > 0;) {
    expected.push_back(part_of(numbers(shape, from), shape, 0, 2 * (last - rank), 2));
  }
  std::array indices{View(narrow_indices.data(), int16, 2 * ranks),
                     tensor(spaced_indices.data(), int64, {2 * ranks}, {3})};
  for (const bool blocks : {true, false}) {
    const Tensor source = make(counted, shape, numbers(shape, rank));
    const Tensor destination = make(counted, shape, {}, 1);
    const View from = indexed(source.view(), indices[0]);
    const View to = indexed(destination.view(), indices[1]);
    blocks ? comm.all_to_all(from, to, {}, {}, {.stream = stream})
           : static_cast<void>(comm.iall_to_all(from, to, {}, {}, {.stream = stream}).wait());
    destination.expect_holds(joined(expected, shape, 0));
    std::swap(indices[0], indices[1]);
  }
}

TEST_RANKS(Collectives, AListMustHaveAViewForEachRank) {
  const Tensor one = make(counted, {2});
  const Tensor other = make(counted, {2});
  const std::vector too_many(ranks + 1, View(one.data(), int32, 0));
  const std::string count = std::to_string(ranks + 1);
  constexpr ErrorCode invalid = ErrorCode::invalid_argument;
  expect_error([&] { comm.all_gather(other.view(), too_many); }, invalid, {count.c_str()});
  expect_error([&] { comm.reduce_scatter(too_many, other.view(), Op::sum); }, invalid,
               {count.c_str()});
  expect_error([&] { comm.all_to_all(too_many, {}); }, invalid, {"all_to_all"});
  if (ranks > 1) {
    expect_error([&] { comm.all_gather(other.view(), std::vector(ranks, one.view())); },
                 ErrorCode::overlap, {"share bytes"});
  }
  one.expect_untouched();
  other.expect_untouched();
}

TEST_RANKS(Collectives, ABroadcastBucketMayMixTypes) {
  for (const std::int64_t count : {5, 40'001}) {
    const auto values = [&](std::int64_t size, int of) { return random_bytes(size, of + size); };
    const Tensor flags = make(Basic::int8, {3}, values(3, rank));
    const Tensor wide = make(Basic::int64, {count}, values(8 * count, rank), 1);
    const Tensor nothing = make(Basic::float16, {0});
    const Tensor pairs = make(Basic::short_int, {2, 2}, values(24, rank), 2);
    comm.broadcast({flags.view(), wide.view(), nothing.view(), pairs.view()}, last,
                   {.stream = stream});
    flags.expect_holds(values(3, last));
    wide.expect_holds(values(8 * count, last));
    pairs.expect_holds(values(24, last));
  }
}

TEST_RANKS(Collectives, AllToAllInPlace) {
  for (const std::int64_t columns : {3, 100'003 / ranks}) {
    const Shape shard{2, columns};
    std::vector<Bytes> sent;
    std::vector<Bytes> received;
    for (int peer = 0; peer < ranks; ++peer) {
      sent.push_back(numbers(shard, rank * ranks + peer));
      received.push_back(numbers(shard, peer * ranks + rank));
    }
    for (const int variant : {0, 3}) {
      const Tensor data = make(counted, {2 * ranks, columns}, joined(sent, shard, 0), variant);
      comm.all_to_all(data.view(), data.view(), {}, {}, {.stream = stream});
      data.expect_holds(joined(received, shard, 0));
    }
  }
}

TEST_RANKS(Collectives, AllToAllInPlaceWhereTheTwoCutsDiffer) {
  // Each rank keeps one part of its rows, and gives three to the next, which puts them elsewhere.
  for (const std::int64_t columns : {3, 30'001}) {
    const Shape shape{4, columns};
    const auto rows_for = [&](int from, int to) {
      return (to == from ? 1 : 0) + (to == (from + 1) % ranks ? 3 : 0);
    };
    Shape sent;
    Shape received;
    std::vector<Bytes> arriving;
    for (int peer = 0; peer < ranks; ++peer) {
      sent.push_back(rows_for(rank, peer));
      received.push_back(rows_for(peer, rank));
      if (received.back() == 0) continue;
      std::int64_t first = 0;
      for (int earlier = 0; earlier < rank; ++earlier) first += rows_for(peer, earlier);
      arriving.push_back(part_of(numbers(shape, peer), shape, 0, first, received.back()));
    }
    for (const int variant : {0, 3}) {
      const Tensor data = make(counted, shape, numbers(shape, rank), variant);
      comm.all_to_all(data.view(), data.view(), {.sizes = sent}, {.sizes = received},
                      {.stream = stream});
      data.expect_holds(joined(arriving, shape, 0));
    }
  }
}

TEST_RANKS(Collectives, SplitOrdersEachPartByKeyAndThenByRank) {
  const auto key_of = [](int member) { return -(member / 4); };
  std::vector<std::int32_t> members;
  for (int other = rank % 2; other < ranks; other += 2) members.push_back(other);
  std::ranges::sort(members, {}, [&](int member) { return std::pair(key_of(member), member); });

  const Comm part = comm.split(7 * (rank % 2), key_of(rank));
  ASSERT_EQ(part.size(), std::ssize(members));
  EXPECT_EQ(members.at(part.rank()), rank);
  const Tensor own = make(counted, {1}, bytes_of(std::vector{rank}));
  const Tensor all = make(counted, {part.size()});
  part.all_gather(own.view(), all.view(), {}, {.stream = stream});
  all.expect_holds(bytes_of(members));
  check(all_reduce);

  comm = part.split(part.rank() / 2);
  EXPECT_EQ(comm.rank(), part.rank() % 2);
  check(all_to_all);
}

TEST_RANKS(Collectives, OneRanksNegativeColorIsEveryRanksError) {
  expect_error([&] { return comm.split(rank == last ? -3 : 0); }, ErrorCode::invalid_argument,
               {"color", "-3"});
  check(all_reduce);
}

TEST_RANKS(Collectives, DenseTensorsInAPermutedOrderGiveTheirLogicalValues) {
  using enum Tensor::Strides;
  // What the last rank has, where the others are channels_last.
  for (const Tensor::Strides odd : {channels_last, column_major, dense, padded}) {
    for (const Shape& shape : {Shape{2, 3, 3, 3}, Shape{2, 9, 31, 37}}) {
      for (const auto each : {broadcast, all_reduce, reduce}) {
        check(each, {.type = Basic::float32,
                     .shape = shape,
                     .root = odd == dense ? last : 0,
                     .strides = rank == last ? odd : channels_last});
      }
    }
  }
}

TEST_RANKS(Collectives, ABucketMayHoldPermutedTensorsInAnyPlace) {
  using enum Tensor::Strides;
  const Shape shape{2, 9, 31, 37};
  const std::int64_t count = count_of(shape);
  for (const bool is_swapped : {false, rank == last}) {
    const Tensor first(counted, shape, is_swapped ? dense : channels_last, memory,
                       values_for(Op::sum, counted, count, rank));
    const Tensor second(counted, shape, is_swapped ? channels_last : dense, memory,
                        values_for(Op::sum, counted, count, ranks + rank));
    comm.all_reduce({first.view(), second.view()}, Op::sum, {.stream = stream});
    first.expect_holds(reduced_values(Op::sum, counted, count, ranks));
    second.expect_holds(reduced_values(Op::sum, counted, count, ranks, ranks));
  }
}

TEST_RANKS(Collectives, APermutedTensorMeetsAFlatOne) {
  const Shape shape{2, 9, 31, 37};
  for (const auto each : {broadcast, all_reduce, reduce}) {
    check(each,
          {.shape = rank == last ? Shape{count_of(shape)} : shape,
           .strides = rank == last ? Tensor::Strides::dense : Tensor::Strides::channels_last});
  }
}

DTPACK_OVER_MPI(Collectives);
DTPACK_OVER_NCCL(Collectives);

using HostCollectives = OnRanks;

TEST_RANKS(HostCollectives, TensorsThatShareAPermutedOrderAreNotStaged) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Shape shape{2, 9, 61, 67};
  const auto scratch_for = [&](Collective collective, Tensor::Strides strides) {
    meet();
    const ScratchMeter meter;
    meet();
    check(collective, {.type = Basic::float32, .shape = shape, .strides = strides});
    meet();
    return meter.peak();
  };
  EXPECT_EQ(scratch_for(broadcast, Tensor::Strides::channels_last), 0);
  EXPECT_GT(scratch_for(broadcast, Tensor::Strides::transposed), 0);
  // A reduction needs room for the others' terms, which threads may take at different times.
  if (GetParam().threads > 1) return;
  for (const Collective collective : {all_reduce, reduce}) {
    const std::int64_t when_dense = scratch_for(collective, Tensor::Strides::dense);
    EXPECT_EQ(scratch_for(collective, Tensor::Strides::channels_last), when_dense);
    // An all_reduce moves any host layout in parts.
    if (collective == all_reduce) continue;
    EXPECT_GT(scratch_for(collective, Tensor::Strides::transposed), when_dense);
  }
}

DTPACK_ON_HOST(HostCollectives);

}  // namespace
}  // namespace dtpack::test
