// Staging buffers, and where memory lies, on the emulator.
#include <gtest/gtest.h>

#include <cstdlib>

#include "device/queued_scratch.hpp"
#include "dtpack/dtpack.hpp"
#include "emulator/control.hpp"
#include "support/cuda.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

// The emulator ends the process at any use of what a reset has destroyed. A reset would spoil the
// other tests' types, so it happens in a child.
TEST(EmulatedScratch, WhatADeviceResetHasTakenIsForgotten) {
  const auto use_each_kind = [] {
    for (const Memory memory : {Memory::device, Memory::pinned}) {
      const device::QueuedScratch queued(100, memory, Stream(nullptr));
      const device::Scratch plain(100, memory);
      device::clear(queued.data(), 100, nullptr);
      device::clear(plain.data(), 100, nullptr);
      device::wait_for(nullptr);
    }
  };
  const auto reset_in_between = [&] {
    for (const bool releases_first : {false, true}) {
      use_each_kind();
      {
        const device::QueuedScratch held(100, Memory::device, Stream(nullptr));
        const device::SideStream side;
        cudaDeviceReset();
      }
      if (releases_first) release_cached_memory();
      use_each_kind();
    }
    release_cached_memory();
    std::_Exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(reset_in_between(), testing::ExitedWithCode(0), "");
}

TEST(EmulatedScratch, IdleBuffersAreCappedAndAgeInEachKindOfMemory) {
  for (const Memory memory : {Memory::device, Memory::pinned}) {
    for (const std::optional<Stream> stream : {std::optional<Stream>(), {Stream(nullptr)}}) {
      release_cached_memory();
      const std::int64_t before = emulator::live_allocations();
      const auto held = [&] { return emulator::live_allocations() - before; };
      std::vector<device::QueuedScratch> buffers;
      buffers.reserve(6);
      for (int i = 0; i < 6; ++i) buffers.emplace_back(96 << 20, memory, stream);
      for (; !buffers.empty(); device::wait_for(nullptr)) buffers.pop_back();
      // The last still belongs to its stream.
      EXPECT_EQ(held(), stream ? 3 : 2);
      for (int i = 0; i < 1000; ++i, device::wait_for(nullptr))
        const device::QueuedScratch small(100, memory, stream);
      EXPECT_EQ(held(), 1);
    }
  }
}

TEST(EmulatedScratch, NothingIsFreedBesideAKernelThatWaitsForAPeer) {
  release_cached_memory();
  const std::int64_t before = emulator::live_allocations();
  {
    const device::KeepCudaScratch keep;
    const emulator::WaitingKernel kernel;
    static_cast<void>(device::Scratch(300 << 20, Memory::device));
    EXPECT_EQ(emulator::live_allocations(), before + 1);
  }
  static_cast<void>(device::Scratch(100, Memory::device));
  EXPECT_EQ(emulator::live_allocations(), before + 1);
  release_cached_memory();
}

TEST(EmulatedViews, AnArrayThatRunsIntoTheNextAllocationIsRefused) {
  constexpr std::int64_t size = 1 << 16;
  const std::array<void*, 2> blocks = emulator::allocate_adjacent(size);
  void* const first = blocks[0];
  expect_error([&] { return bytes(first, size + 1); }, ErrorCode::out_of_range,
               {"65537 bytes", "past its CUDA allocation"});
  expect_error([&] { return tensor(first, int8, {65}, {1024}); }, ErrorCode::out_of_range,
               {"past its CUDA allocation"});
  EXPECT_EQ(bytes(first, size).memory(), Memory::device);
  EXPECT_EQ(tensor(first, int8, {2, 8}, {size, 1}).memory(), Memory::device);
  EXPECT_EQ(View(first, hindexed_block(8, {0, size}, int8)).memory(), Memory::device);
  for (void* block : blocks) cudaFree(block);
}

TEST(EmulatedViews, ABatchRefusesPointersToAnotherKindOfMemory) {
  const Bytes zeros(16);
  const Buffer gpu(zeros, Memory::device);
  const Buffer cpu(zeros, Memory::host);
  const auto pack_from = [](const Buffer& home, const Buffer& first, const Buffer& second,
                            bool checked) {
    const Batch batch({bytes(home.data(), 4), bytes(home.data(), 4)});
    return pack(batch, std::vector<const void*>{first.data() + 4, second.data() + 4},
                bytes(home.data() + 8, 8), {.checked = checked});
  };
  expect_error([&] { return pack_from(gpu, cpu, cpu, false); }, ErrorCode::wrong_memory,
               {"pointer 0 is to pageable"});
  expect_error([&] { return pack_from(cpu, gpu, gpu, false); }, ErrorCode::wrong_memory,
               {"pointer 0 is to device memory"});
  expect_error([&] { return pack_from(cpu, cpu, gpu, true); }, ErrorCode::wrong_memory,
               {"pointer 1 is to device memory"});
  EXPECT_EQ(pack_from(gpu, gpu, gpu, true), 8);
  synchronize();
}

}  // namespace
}  // namespace dtpack::test
