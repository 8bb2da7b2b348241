// Ranks that disagree about a collective, or of which one refuses its arguments.
#include <cstdlib>
#include <deque>
#include <thread>

#include "dtpack/exchange.hpp"
#include "fixture.hpp"

namespace dtpack::test {
namespace {

class Agreement : public OnRanks {
 protected:
  /// Rank `odd` makes the second call, and the others the first. All must throw and write nothing,
  /// and the Comm must then work. Blocking and non-blocking calls take turns.
  void expect_all_throw(Collective collective, Arguments usual, int odd, Collective odd_collective,
                        Arguments odd_arguments, ErrorCode code,
                        std::initializer_list<const char*> phrases) {
    SCOPED_TRACE(testing::Message()
                 << name(collective) << " of " << usual << ", but on rank " << odd << ' '
                 << name(odd_collective) << " of " << odd_arguments);
    usual.checked = odd_arguments.checked = is_nccl();
    const Call each = rank == odd ? call(odd_collective, odd_arguments) : call(collective, usual);
    if ((rank + ++turns_) % 2 == 0 || is_nccl()) {
      expect_error([&] { each.run(); }, code, phrases);
    } else {
      Request request = each.start();
      expect_error([&] { request.wait(); }, code, phrases);
      expect_error([&] { return request.test(); }, code, phrases);
    }
    each.expect_untouched();
    check(collective, {.root = usual.root, .variant = turns_});
  }

  void expect_mismatch(Collective collective, const Arguments& usual, int odd,
                       const Arguments& odd_arguments,
                       std::initializer_list<const char*> phrases = {"rank"}) {
    expect_all_throw(collective, usual, odd, collective, odd_arguments, ErrorCode::mismatch,
                     phrases);
  }

  /// A rank that differs from call to call.
  [[nodiscard]] int some_rank() const { return turns_ % ranks; }

 private:
  int turns_ = 0;
};

TEST_RANKS(Agreement, AMismatchShowsBothSidesOnEveryRank) {
  DTPACK_SKIP_ON_ONE_RANK();
  const bool is_odd = rank == last;
  const CollectiveOptions checked{.stream = stream, .checked = is_nccl()};
  const Tensor data = make(is_odd ? Basic::float32 : counted, {2 * ranks, 3});
  const Tensor other = make(is_odd ? Basic::float32 : counted, {2 * ranks, 3});
  const Tensor shard = make(is_odd ? Basic::float32 : counted, {2, 3});
  const Tensor same = make(counted, {6});
  constexpr ErrorCode mismatch = ErrorCode::mismatch;
  expect_error([&] { comm.broadcast(data.view(), 0, checked); }, mismatch,
               {"int32 x", "float32 x"});
  expect_error([&] { comm.broadcast(same.view(), is_odd ? 1 : 0, checked); }, mismatch,
               {"root 0", "root 1"});
  expect_error([&] { comm.all_gather(shard.view(), data.view(), {}, checked); }, mismatch,
               {"int32 x", "float32 x"});
  expect_error([&] { comm.all_to_all(data.view(), other.view(), {}, {}, checked); }, mismatch,
               {"int32 x 6", "float32 x 6"});
  expect_error(
      [&] { comm.all_reduce(same.view(), is_odd ? Op::max : Op::sum, {.checked = is_nccl()}); },
      mismatch, {"all_reduce(sum)", "all_reduce(max)"});
  expect_error(
      [&] { comm.reduce_scatter(data.view(), shard.view(), Op::sum, {}, {.checked = is_nccl()}); },
      mismatch, {"int32 x", "float32 x"});
  expect_error(
      [&] {
        is_odd ? comm.all_reduce(same.view(), Op::sum, {.checked = is_nccl()})
               : comm.broadcast(same.view(), 0, checked);
      },
      mismatch, {"calls broadcast", "calls all_reduce"});
  expect_error([&] { comm.broadcast(same.view(), is_odd ? -7 : 0, checked); },
               ErrorCode::invalid_argument, {"root -7"});
  for (const Tensor* untouched : {&data, &other, &shard, &same}) untouched->expect_untouched();
}

TEST_RANKS(Agreement, OneRanksBadArgumentIsEveryRanksError) {
  const bool is_wrong = rank == last;
  const CollectiveOptions checked{.stream = stream, .checked = is_nccl()};
  const ReduceOptions reducing{.stream = stream, .checked = is_nccl()};
  const Tensor whole = make(counted, {2 * ranks});
  const Tensor other = make(counted, {2 * ranks});
  const Tensor shard = make(counted, {2});
  const Shards shards{.dimension = is_wrong ? 5 : 0};
  const View view = whole.view();
  const View read_only(view.data(), view.type());
  constexpr ErrorCode invalid = ErrorCode::invalid_argument;
  expect_error([&] { comm.all_gather(shard.view(), view, shards, checked); }, invalid,
               {"dimension"});
  expect_error([&] { comm.all_to_all(view, other.view(), {}, shards, checked); }, invalid,
               {"dimension"});
  expect_error([&] { comm.reduce_scatter(view, shard.view(), Op::sum, shards, reducing); }, invalid,
               {"dimension"});
  expect_error([&] { comm.all_reduce(view, is_wrong ? Op::replace : Op::sum, reducing); }, invalid,
               {"does not combine"});
  expect_error([&] { comm.all_reduce(is_wrong ? read_only : view, Op::sum, reducing); },
               ErrorCode::wrong_memory, {"all_reduce"});
  for (const Tensor* untouched : {&whole, &other, &shard}) untouched->expect_untouched();
}

TEST_RANKS(Agreement, OtherSizes) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (const Collective collective : all_collectives) {
    // The ranks then also choose different algorithms.
    std::vector<Shape> shapes = shapes_for(collective);
    shapes.push_back({shapes.back()[0], shapes.back()[1] / 2});
    shapes.push_back({2, 0});
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const Shape& one = shapes[i];
      const Shape& other = shapes[(i + 1) % shapes.size()];
      // A dense view is received in place, where an overrun would meet the guard bytes.
      constexpr auto dense = Tensor::Strides::dense;
      expect_mismatch(collective, {.shape = one, .strides = dense}, some_rank(),
                      {.shape = other, .strides = dense});
      expect_mismatch(collective, {.shape = other, .as_lists = true}, some_rank(),
                      {.shape = one, .as_lists = true});
    }
  }
}

TEST_RANKS(Agreement, OtherShardsOfTheSameWhole) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Tensor whole = make(counted, {2 * ranks});
  const Tensor other = make(counted, {2 * ranks});
  const Tensor shard = make(counted, {rank == last ? 1 : 2});
  Shards shards{.sizes = Shape(ranks, 2)};
  if (rank == last) {
    ++shards.sizes.front();
    --shards.sizes.back();
  }
  const CollectiveOptions options{.stream = stream, .checked = is_nccl()};
  constexpr ErrorCode mismatch = ErrorCode::mismatch;
  expect_error([&] { comm.all_gather(shard.view(), whole.view(), shards, options); }, mismatch,
               {"all_gather"});
  expect_error([&] { comm.gather(shard.view(), whole.view(), 0, shards, options); }, mismatch,
               {"gather"});
  expect_error([&] { comm.scatter(whole.view(), shard.view(), 0, shards, options); }, mismatch,
               {"scatter"});
  expect_error(
      [&] {
        comm.reduce_scatter(whole.view(), shard.view(), Op::sum, shards,
                            {.stream = stream, .checked = is_nccl()});
      },
      mismatch, {"reduce_scatter"});
  expect_error([&] { comm.all_to_all(whole.view(), other.view(), shards, shards, options); },
               mismatch, {"all_to_all"});
  for (const Tensor* untouched : {&whole, &other, &shard}) untouched->expect_untouched();
}

TEST_RANKS(Agreement, OtherTypesOfTheSameSize) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (const Collective collective : all_collectives) {
    for (const Shape& shape : shapes_for(collective)) {
      expect_mismatch(collective, {.type = Basic::float16, .shape = shape}, some_rank(),
                      {.type = Basic::bfloat16, .shape = shape}, {" float16", "bfloat16"});
    }
  }
}

TEST_RANKS(Agreement, OtherShapesWithAsManyElements) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (const Collective collective : all_collectives) {
    for (const Shape& shape : shapes_for(collective)) {
      expect_mismatch(collective, {.shape = shape}, some_rank(), {.shape = {shape[1], shape[0]}},
                      {"shape"});
    }
  }
}

TEST_RANKS(Agreement, AListOfShardsHasOtherShapesThanATensorsShards) {
  DTPACK_SKIP_ON_ONE_RANK();
  const CollectiveOptions options{.stream = stream, .checked = is_nccl()};
  const Tensor source = make(Basic::int32, rank == 0 ? Shape{3, 2} : Shape{2, 3});
  const Tensor whole = make(Basic::int32, {2 * ranks, 3});
  std::deque<Tensor> shards;
  std::vector<View> list;
  list.reserve(ranks);
  for (int peer = 0; peer < ranks; ++peer)
    list.push_back(shards.emplace_back(make(Basic::int32, {3, 2})).view());
  expect_error(
      [&] {
        rank == 0 ? comm.all_gather(source.view(), list, options)
                  : comm.all_gather(source.view(), whole.view(), {}, options);
      },
      ErrorCode::mismatch, {"(3, 2)", "(2, 3)"});
  whole.expect_untouched();
}

TEST_RANKS(Agreement, ATensorOfABucketHasOneShapeHoweverTheRestIsCut) {
  DTPACK_SKIP_ON_ONE_RANK();
  const ReduceOptions options{.stream = stream, .checked = is_nccl()};
  const Tensor head = make(counted, rank == last ? Shape{4} : Shape{2, 2});
  const Tensor tail = make(counted, rank == last ? Shape{3, 2} : Shape{2, 3});
  expect_error([&] { comm.all_reduce({head.view(), tail.view()}, Op::sum, options); },
               ErrorCode::mismatch, {"from element 4 on", "(2, 3)", "(3, 2)"});
  head.expect_untouched();
  tail.expect_untouched();
  const Tensor same = make(counted, {2, 3}, values_for(Op::sum, counted, 6, rank));
  comm.all_reduce({head.view(), same.view()}, Op::sum, options);
  same.expect_holds(reduced_values(Op::sum, counted, 6, ranks));
}

TEST_RANKS(Agreement, AStackOfTensorsOfAnotherShapeIsRefused) {
  const Tensor source = make(Basic::int32, {2, 3});
  const Tensor stack = make(Basic::int32, {ranks, 3, 2});
  expect_error([&] { comm.all_gather(source.view(), stack.view(), {}, {.stream = stream}); },
               ErrorCode::invalid_argument, {"(2, 3)", "(1, 3, 2)"});
  stack.expect_untouched();
}

TEST_RANKS(Agreement, ShapesDoNotCountBetweenTensorsOfUnlikeDimensions) {
  for (const Collective collective : all_collectives) {
    for (const Shape& shape : shapes_for(collective)) {
      check(collective,
            {.shape = rank == last ? Shape{count_of(shape)} : shape, .checked = is_nccl()});
    }
  }
}

TEST_RANKS(Agreement, OtherOpsRootsAndDimensions) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (const Collective collective : reductions) {
    for (const Shape& shape : shapes_for(collective)) {
      expect_mismatch(collective, {.shape = shape}, some_rank(), {.shape = shape, .op = Op::max},
                      {"sum", "max"});
    }
  }
  for (const Collective collective : rooted_collectives) {
    for (const Shape& shape : shapes_for(collective)) {
      expect_mismatch(collective, {.shape = shape}, some_rank(), {.shape = shape, .root = 1},
                      {"root 0", "root 1"});
    }
  }
  for (const Collective collective : {reduce_scatter, all_gather, all_to_all}) {
    for (const Shape& shape : shapes_for(collective)) {
      expect_mismatch(collective, {.shape = shape}, some_rank(), {.shape = shape, .dimension = 1},
                      {"dimension"});
    }
  }
}

TEST_RANKS(Agreement, OtherWireTypes) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Tensor data = make(Basic::float32, {5});
  const ReduceOptions options{
      .stream = stream, .wire_type = rank == last ? float16 : bfloat16, .checked = is_nccl()};
  expect_error([&] { comm.all_reduce(data.view(), Op::sum, options); }, ErrorCode::mismatch,
               {" float16", "bfloat16"});
  data.expect_untouched();
}

TEST_RANKS(Agreement, OtherCalls) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (std::size_t i = 0; i < all_collectives.size(); ++i) {
    const Collective one = all_collectives.at(i);
    const Collective other = all_collectives.at((i + 1) % all_collectives.size());
    for (const Shape& shape : {Shape{2, 3}, shapes_for(all_to_all).back()}) {
      expect_all_throw(one, {.shape = shape}, some_rank(), other, {.shape = shape},
                       ErrorCode::mismatch, {name(one), name(other)});
    }
  }
  const Call sum = call(all_reduce, {.checked = is_nccl()});
  expect_error(
      [&] { rank == 0 ? comm.barrier({.stream = stream, .checked = is_nccl()}) : sum.run(); },
      ErrorCode::mismatch, {"barrier", "all_reduce"});
  sum.expect_untouched();
}

TEST_RANKS(Agreement, AReadOnlyDestinationOnOneRank) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (const Collective collective : all_collectives) {
    for (const Shape& shape : shapes_for(collective)) {
      const int odd = some_rank();
      const int root = collective == broadcast ? (odd + 1) % ranks : odd;
      const std::string finder = rank == odd ? "" : "found by rank " + std::to_string(odd);
      expect_all_throw(collective, {.shape = shape, .root = root}, odd, collective,
                       {.shape = shape, .root = root, .has_read_only_destination = true},
                       ErrorCode::wrong_memory, {"pointer to const", finder.c_str()});
    }
  }
}

TEST_RANKS(Agreement, ABadOpOnOneRank) {
  for (const Collective collective : reductions) {
    for (const Shape& shape : shapes_for(collective)) {
      expect_all_throw(collective, {.shape = shape}, some_rank(), collective,
                       {.shape = shape, .op = Op::minloc}, ErrorCode::invalid_argument,
                       {"minloc", "int32"});
    }
  }
}

DTPACK_OVER_MPI(Agreement);
DTPACK_OVER_NCCL(Agreement);

using AgreementOverMpi = Agreement;

/// Gives the thread that made it only so many blocks.
class Exhausted final : public Allocator {
 public:
  explicit Exhausted(int blocks) : blocks_(blocks) {}

  void* allocate(std::size_t bytes, Memory /*memory*/) override {
    return std::this_thread::get_id() == thread_ && blocks_-- <= 0 ? nullptr : std::malloc(bytes);
  }
  void deallocate(void* block, std::size_t /*bytes*/, Memory /*memory*/) noexcept override {
    std::free(block);
  }

 private:
  int blocks_;
  std::thread::id thread_ = std::this_thread::get_id();
};

TEST_RANKS(AgreementOverMpi, NoMemoryOnOneRankAtAnyOfItsAllocations) {
  DTPACK_SKIP_ON_ONE_RANK();
  if (GetParam().odd_ranks != Memory::host) GTEST_SKIP() << "the allocator is for host memory";
  for (const Collective collective : all_collectives) {
    const int odd = static_cast<int>(collective) % ranks;
    // The odd rank plans once as its tensor lies, and again when the vote shows other orders.
    const Call each = call(collective, {.type = Basic::float16,
                                        .shape = shapes_for(collective).back(),
                                        .strides = rank == odd ? Tensor::Strides::column_major
                                                               : Tensor::Strides::transposed});
    int blocks = 0;
    for (;; ++blocks) {
      meet();
      if (rank == odd) {
        set_allocator(std::make_shared<Exhausted>(blocks));
        release_cached_memory();
      }
      meet();
      Bytes has_failed(1);
      try {
        each.run();
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::out_of_memory) << error.what();
        has_failed[0] = std::byte{1};
        each.expect_untouched();
      }
      if (rank == odd) set_allocator(nullptr);
      ASSERT_EQ(of_each_rank(has_failed), std::vector(ranks, has_failed));
      if (has_failed == Bytes(1)) break;
    }
    // What only moves through shared memory takes none.
    if (GetParam().sharing == Setting::Sharing::none || !has_shards(collective)) {
      EXPECT_GT(blocks, 0) << name(collective);
    }
    each.expect_result();
  }
}

TEST_RANKS(AgreementOverMpi, WithoutItEveryCollectiveStillWorks) {
  comm = launcher->new_comm({.agree = false});
  for (const Collective collective : all_collectives) {
    for (const Shape& shape : shapes_for(collective)) {
      check(collective, {.shape = shape, .is_uneven = true, .root = last});
    }
  }
  comm.barrier({.stream = stream});
  // No rank knows the others' order then.
  for (const Collective collective : {broadcast, all_reduce}) {
    check(collective,
          {.shape = {2, 9, 31, 37},
           .strides = rank == 0 ? Tensor::Strides::dense : Tensor::Strides::channels_last});
  }
}

TEST_RANKS(AgreementOverMpi, WithoutItARefusalIsLocalUnlessTheCallIsChecked) {
  comm = launcher->new_comm({.agree = false});
  if (rank == last) {
    expect_error([&] { return call(all_reduce, {.op = Op::minloc}).start(); },
                 ErrorCode::invalid_argument, {"minloc"});
  }
  meet();
  check(all_reduce);
  DTPACK_SKIP_ON_ONE_RANK();
  const Call checked = call(all_reduce, {.op = rank == last ? Op::max : Op::sum, .checked = true});
  expect_error([&] { checked.run(); }, ErrorCode::mismatch, {"sum", "max"});
  checked.expect_untouched();
}

TEST_RANKS(AgreementOverMpi, RanksThatSetItDifferentlyAllThrowAtEveryCall) {
  DTPACK_SKIP_ON_ONE_RANK();
  for (const bool usual : {true, false}) {
    comm = launcher->new_comm({.agree = rank == last ? !usual : usual});
    for (const Collective collective : all_collectives) {
      const Call each = call(collective, {.shape = shapes_for(collective).back()});
      expect_error([&] { each.run(); }, ErrorCode::mismatch, {"differ in the option agree"});
      each.expect_untouched();
    }
    expect_error([&] { return Exchange(comm, {}, {}); }, ErrorCode::mismatch, {"option agree"});
  }
}

TEST_RANKS(AgreementOverMpi, RanksMayDifferInCheckedAndReproducible) {
  for (const Collective collective : all_collectives) {
    for (const Shape& shape : shapes_for(collective))
      check(collective, {.shape = shape, .checked = rank == 0, .reproducible = rank == last});
  }
}

TEST_RANKS(AgreementOverMpi, WithoutItAGatherSendsOnlyToTheRoot) {
  DTPACK_SKIP_WITHOUT_COUNTS();
  comm = launcher->new_comm({.agree = false, .shared_memory = false});
  // The first call compares the option itself.
  comm.barrier({.stream = stream});
  launcher->sent_to().clear();
  check(gather, {.shape = shapes_for(gather).back()});
  EXPECT_EQ(launcher->sent_to().size(), rank == 0 ? 0 : 1);
}

TEST_RANKS(AgreementOverMpi, WithoutItAShardOfAnotherSizeIsAnErrorWhereItArrives) {
  if (ranks != 2) GTEST_SKIP() << "it is written for 2 ranks";
  comm = launcher->new_comm({.agree = false});
  comm.barrier({.stream = stream});
  const Tensor source = make(counted, {4});
  const Tensor destination = make(counted, {rank == 0 ? 5 : 3});
  const Shards concat{.sizes = rank == 0 ? Shape{2, 3} : Shape{1, 2}};
  const auto shuffle = [&] {
    comm.all_to_all(source.view(), destination.view(), {}, concat, {.stream = stream});
  };
  if (rank == 0) {
    expect_error(shuffle, ErrorCode::mismatch, {"sent 8 bytes where 12"});
  } else {
    EXPECT_THROW(shuffle(), Error);
  }
  // It could otherwise take what is left of those messages for its own.
  expect_error(shuffle, ErrorCode::aborted, {"an earlier collective"});
  meet();
}

DTPACK_OVER_MPI(AgreementOverMpi);

}  // namespace
}  // namespace dtpack::test
