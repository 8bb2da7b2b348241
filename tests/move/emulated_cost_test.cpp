// What only the emulator can count or arrange: launches, allocations, access widths, two GPUs.
#include "dtpack/dtpack.hpp"
#include "emulator/control.hpp"
#include "model/random_types.hpp"
#include "support/cuda.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

using emulator::accesses;
using emulator::counts;

/// The accesses of one pack of `type` between aligned buffers, or with the layout `skew` bytes off.
emulator::Accesses accesses_of_pack(const Type& type, std::int64_t skew = 0) {
  const DeviceBytes memory(type.true_lb() + type.true_extent() + skew);
  const DeviceBytes packed(type.size());
  const emulator::Accesses before = accesses();
  pack(View(memory.data() + skew, type), bytes(packed.data(), type.size()));
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  emulator::Accesses result = accesses();
  for (const std::size_t width : {1, 2, 4, 8, 16}) {
    result.loads[width] -= before.loads[width];
    result.stores[width] -= before.stores[width];
  }
  return result;
}

Type irregular() { return indexed_block(1, {0, 9, 3, 15, 4}, int32); }

TEST(EmulatedCost, APreparedMoveOfAnyTypeAndWindowIsOneLaunchAndNothingElse) {
  std::mt19937_64 random(11);
  for (int i = 0; i < 200; ++i) {
    const Sample sample = random_sample(random, {.max_span_bytes = 1 << 16, .disjoint = true});
    const Block span = sample.model.span(2);
    if (span.length == 0) continue;
    const Buffer memory(Bytes(span.length), Memory::device);
    const View view(memory.base(span.offset), sample.type, 2);
    const Buffer packed(Bytes(view.size()), Memory::device);
    prepare(view);
    emulator::Counts expected = counts();
    expected.launches += 2;
    pack(view, bytes(packed.data(), packed.size()));
    unpack(bytes(packed.data(), packed.size()), view, {.window = {.offset = view.size() / 3}});
    EXPECT_EQ(counts(), expected) << sample.type;
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  }
}

/// The launches of `work`, which must not allocate, copy or synchronise.
template <class Work>
std::int64_t launches_of(const Work& work) {
  emulator::Counts before = counts();
  work();
  const std::int64_t launches = counts().launches - before.launches;
  before.launches += launches;
  EXPECT_EQ(counts(), before);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  return launches;
}

TEST(EmulatedCost, PreparedCopiesOpsConversionsAndIndicesAreOneLaunchEach) {
  const Buffer first(Bytes(256), Memory::device);
  const Buffer second(Bytes(256), Memory::device);
  const Buffer indices(Bytes(20), Memory::device);
  const View gathered(first.data(), indexed_block(1, {0, 9, 3, 15, 4}, float32));
  const View ragged(second.data(), indexed({2, 3}, {9, 0}, float32));
  const View selected = indexed(View(second.data(), float64, 8), View(indices.data(), int32, 5));
  for (const View& view : {gathered, ragged, selected}) prepare(view);
  EXPECT_EQ(launches_of([&] { copy(gathered, ragged); }), 1);
  EXPECT_EQ(launches_of([&] { accumulate(ragged, gathered, Op::max); }), 1);
  EXPECT_EQ(launches_of([&] { pack(ragged, bytes(first.data(), 10), {.wire_type = float16}); }), 1);
  EXPECT_EQ(launches_of([&] {
              accumulate(gathered, selected, Op::sum, {.convert = true, .atomic = true});
            }),
            1);
}

TEST(EmulatedCost, ManyPiecesShareLaunches) {
  const DeviceBytes memory(1 << 20);
  const DeviceBytes packed(1 << 20);
  const View buffer = bytes(packed.data(), 1 << 20);
  const auto list_of = [&](std::size_t count, const Type& type) {
    return std::vector(count, View(memory.data(), type));
  };
  const Type region = subarray({8, 8, 8}, {2, 3, 2}, {1, 1, 1}, float64);
  EXPECT_EQ(launches_of([&] { pack(list_of(std::size_t{26} * 4, region), buffer); }), 1);
  EXPECT_EQ(launches_of([&] { pack(list_of(300, contiguous(10, float32)), buffer); }), 1);
  EXPECT_EQ(launches_of([&] { pack(list_of(1000, region), buffer); }), 6);
  const Batch batch(list_of(1000, region));
  EXPECT_EQ(launches_of([&] { pack(batch, buffer, {.wire_type = float32}); }), 1);
}

TEST(EmulatedCost, AlignedElementsAreCombinedInVectors) {
  const Buffer origin(Bytes(8000), Memory::device);
  const Buffer target(Bytes(16000), Memory::device);
  const emulator::Accesses before = accesses();
  accumulate(View(origin.data(), float32, 2000), View(target.data(), vector(100, 20, 40, float32)),
             Op::sum);
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(accesses().loads[16] - before.loads[16], 1000);
  EXPECT_EQ(accesses().stores[16] - before.stores[16], 500);
}

TEST(EmulatedCost, ARegularPlanNeedsNoUpload) {
  const std::int64_t before = counts().copies;
  accesses_of_pack(subarray({9, 9, 9}, {4, 5, 3}, {1, 2, 3}, float64));
  EXPECT_EQ(counts().copies, before);
}

TEST(EmulatedCost, AlignedBlocksMoveInVectors) {
  const auto counted = accesses_of_pack(vector(100, 8, 12, float32));
  EXPECT_EQ(counted.loads[16], 200);
  EXPECT_EQ(counted.stores[16], 200);
}

TEST(EmulatedCost, ShortBlocksAreGatheredIntoVectorStores) {
  const auto counted = accesses_of_pack(vector(4000, 1, 3, float32));
  EXPECT_EQ(counted.loads[4], 4000);
  EXPECT_EQ(counted.stores[16], 1000);
}

TEST(EmulatedCost, MisalignedLongBlocksStillMoveInVectors) {
  const Type rows = hvector(16, 1001, 1100, byte);
  const auto counted = accesses_of_pack(rows, 3);
  EXPECT_GT(counted.stores[16] * 16, rows.size() * 95 / 100);
  EXPECT_LT(counted.loads[1], rows.size() * 5 / 100);
}

TEST(EmulatedCost, TransposesUseVectorsOnBothSides) {
  const Type transposed = hvector(128, 1, 2, vector(96, 1, 128, bfloat16));
  const auto counted = accesses_of_pack(transposed);
  EXPECT_EQ(counted.loads[16] * 16, transposed.size());
  EXPECT_EQ(counted.stores[16] * 16, transposed.size());
}

TEST(EmulatedCost, OneOddRunDoesNotNarrowTheOthers) {
  const auto counted =
      accesses_of_pack(structure({1, 1}, {0, 64000}, {vector(1000, 4, 8, float32), int8}));
  EXPECT_EQ(counted.stores[16], 1000);
  EXPECT_EQ(counted.loads[16], 1000);
}

TEST(EmulatedCost, TablesOfDroppedTypesDoNotPileUp) {
  release_cached_memory();
  const DeviceBytes memory(64);
  const std::int64_t before = emulator::live_allocations();
  for (int i = 0; i < 5000; ++i) prepare(View(memory.data(), irregular()));
  EXPECT_LT(emulator::live_allocations(), before + 2000);
  release_cached_memory();
  EXPECT_EQ(emulator::live_allocations(), before);
}

TEST(EmulatedCost, AFailedAllocationIsTriedAgainAfterReleasingTheCaches) {
  const DeviceBytes memory(64);
  prepare(View(memory.data(), irregular()));
  const std::int64_t frees = counts().frees;
  emulator::fail_next_allocation();
  prepare(View(memory.data(), irregular()));
  EXPECT_GT(counts().frees, frees);
}

TEST(EmulatedDevices, AMoveRunsOnTheGpuThatHoldsItsMemory) {
  const Bytes data = random_bytes(64, 1);
  const Type type = irregular();
  const Buffer on_first(data, Memory::device);
  const Buffer result(Bytes(20), Memory::pinned);
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  const Buffer on_second(data, Memory::device);
  const Buffer second_result(Bytes(20), Memory::device);

  pack(View(on_first.data(), type), bytes(result.data(), 20));
  pack(View(on_second.data(), type), bytes(second_result.data(), 20));
  expect_error([&] { return pack(View(on_first.data(), type), bytes(second_result.data(), 20)); },
               ErrorCode::wrong_memory, {"source is on GPU 0", "destination is on GPU 1"});
  int current = -1;
  ASSERT_EQ(cudaGetDevice(&current), cudaSuccess);
  EXPECT_EQ(current, 1);
  Bytes expected(20);
  pack(View(data.data(), type), expected);
  EXPECT_EQ(second_result.read(), expected);
  ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
  EXPECT_EQ(result.read(), expected);
}

}  // namespace
}  // namespace dtpack::test
