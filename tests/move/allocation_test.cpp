// What allocates and what does not. It replaces operator new, so it is a program of its own.
#include <cstdlib>

#include "device/scratch.hpp"
#include "dtpack/dtpack.hpp"
#include "support/allocations.hpp"
#include "support/buffer.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

TEST(Allocation, MakingAndMovingATensorViewAllocatesNothing) {
  Bytes data(1 << 16);
  Bytes packed(1 << 16);
  prepare(View(data.data(), float32));
  EXPECT_EQ(bytes_allocated_by([&] {
              const View view = tensor(data.data(), float32, {4, 30, 2, 20}, {2000, 1, 1000, 32});
              pack(view, packed);
              unpack(packed, view, {.window = {5, 9999}});
            }),
            0);
}

TEST(Allocation, APreparedTypeMovesWithoutAllocating) {
  Bytes data(1 << 16);
  Bytes packed(1 << 16);
  const Type type = structure({1, 1}, {0, 8000},
                              {vector(500, 1, 2, int32), indexed({1, 2, 5}, {0, 9, 20}, int8)});
  EXPECT_GT(bytes_allocated_by([&] { prepare(View(data.data(), type)); }), 0);
  EXPECT_EQ(bytes_allocated_by([&] { unpack(packed, View(data.data(), type, 3)); }), 0);
}

TEST(Allocation, OpsConversionsIndicesAndListsNeedNoTemporaries) {
  std::vector<float> floats(1 << 16);
  std::vector<double> doubles(1 << 16);
  const std::vector<std::int32_t> indices{5, 1, 9};
  const View columns = tensor(floats.data(), float32, {200, 100}, {1, 256});
  const View rows = tensor(doubles.data(), float64, {200, 100}, {256, 2});
  const View selected = indexed(columns, indices);
  const Batch batch({columns, selected});
  prepare(rows);
  EXPECT_EQ(bytes_allocated_by([&] {
              accumulate(rows, columns, Op::sum, {.convert = true});
              pack({columns, selected}, doubles, {.wire_type = float64});
              pack(batch, doubles, {.wire_type = float64});
            }),
            0);
}

TEST(Allocation, ARegularPlanTakesConstantMemory) {
  std::byte data{};
  const auto cost = [&](std::int64_t count) {
    return bytes_allocated_by([&] { prepare(View(&data, vector(count, 1, 2, int8))); });
  };
  cost(2);
  EXPECT_EQ(cost(1'000'000'000), cost(1000));
  EXPECT_LT(cost(1'000'000'000), 4096);
}

class CountingAllocator final : public Allocator {
 public:
  void* allocate(std::size_t bytes, Memory /*memory*/) override {
    if (bytes > (1U << 20)) return nullptr;
    ++calls;
    ++live;
    return std::malloc(bytes);
  }
  void deallocate(void* block, std::size_t /*bytes*/, Memory /*memory*/) noexcept override {
    --live;
    std::free(block);
  }

  int calls = 0;
  int live = 0;
};

TEST(Allocation, ScratchComesFromTheCallersAllocatorAndIsReused) {
  const auto allocator = std::make_shared<CountingAllocator>();
  set_allocator(allocator);
  for (std::size_t bytes = 99'000; bytes < 99'100; ++bytes) {
    const device::Scratch scratch(bytes, Memory::host);
    scratch.data()[bytes - 1] = std::byte{1};
  }
  EXPECT_EQ(allocator->calls, 1);
  EXPECT_EQ(allocator->live, 1);
  expect_error([] { return device::Scratch(1U << 21, Memory::host); }, ErrorCode::out_of_memory,
               {"2097152 bytes of host memory"});
  set_allocator(nullptr);
  EXPECT_EQ(allocator->live, 0);
}

/// Its blocks are never touched, so they cost no memory.
class MeasuringAllocator final : public Allocator {
 public:
  void* allocate(std::size_t bytes, Memory /*memory*/) override {
    held += bytes;
    large_calls += bytes > mebibyte ? 1 : 0;
    return std::malloc(1);
  }
  void deallocate(void* block, std::size_t bytes, Memory /*memory*/) noexcept override {
    held -= bytes;
    std::free(block);
  }

  static constexpr std::size_t mebibyte = 1 << 20;
  std::size_t held = 0;
  int large_calls = 0;
};

class IdleScratch : public ::testing::Test {
 protected:
  static constexpr std::size_t mebibyte = MeasuringAllocator::mebibyte;

  void SetUp() override { set_allocator(allocator_); }
  void TearDown() override { set_allocator(nullptr); }

  static void use(std::size_t bytes, int times = 1) {
    while (times-- > 0) const device::Scratch scratch(bytes, Memory::host);
  }

  std::shared_ptr<MeasuringAllocator> allocator_ = std::make_shared<MeasuringAllocator>();
};

TEST_F(IdleScratch, StaysUnderItsCap) {
  std::vector<device::Scratch> buffers(64);
  for (device::Scratch& buffer : buffers) buffer = {16 * mebibyte, Memory::host};
  EXPECT_EQ(allocator_->held, 1024 * mebibyte);
  buffers.clear();
  EXPECT_EQ(allocator_->held, 256 * mebibyte);
  use(512 * mebibyte);
  EXPECT_EQ(allocator_->held, 256 * mebibyte);
  use(16 * mebibyte);
  EXPECT_EQ(allocator_->large_calls, 65);
}

TEST_F(IdleScratch, AgesOutWhileSmallerBuffersOrNoneAreUsed) {
  use(128 * mebibyte);
  use(4096, 100);
  EXPECT_GT(allocator_->held, 128 * mebibyte);
  use(4096, 900);
  EXPECT_EQ(allocator_->held, 4096);
  use(8 * mebibyte);
  for (int i = 0; i < 1000; ++i) device::age_scratch({});
  EXPECT_EQ(allocator_->held, 0);
}

TEST_F(IdleScratch, IsKeptOnceItProvesToBeNeededInEachStep) {
  for (int step = 0; step < 20; ++step) {
    use(128 * mebibyte);
    use(4096, 3000);
  }
  EXPECT_EQ(allocator_->large_calls, 4);
}

}  // namespace
}  // namespace dtpack::test
