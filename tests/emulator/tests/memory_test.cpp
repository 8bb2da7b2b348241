// Faults planted in the use of memory, each beside a correct twin.
#include "emulator/tests/fixture.hpp"

namespace dtpack::emulator {
namespace {

class Memory : public EmulatorTest {
 protected:
  template <class T = int>
  void copy_and_wait(const void* from, void* to, std::uint32_t count) {
    EXPECT_OK(queue_copy<T>(from, to, count, stream));
    EXPECT_OK(cudaStreamSynchronize(stream));
  }

  static int peek(const volatile int* address) { return *address; }

  static cudaPointerAttributes attributes_of(const void* pointer) {
    cudaPointerAttributes attributes;
    EXPECT_OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes;
  }

  int* source = on_device(iota(8));
  int* target = on_device(std::vector<int>(8));
};

TEST_F(Memory, MisalignedAccessAborts) {
  copy_and_wait<uint4>(source + 4, target, 1);
  EXPECT_EQ(read(target, 4), (std::vector{4, 5, 6, 7}));
  EXPECT_DEATH(copy_and_wait<uint4>(source + 2, target, 1), "load of 16 bytes.*misaligned");
  EXPECT_DEATH(copy_and_wait<uint4>(source, target + 1, 1), "store of 16 bytes.*misaligned");
}

TEST_F(Memory, BoundsAreExactToTheByte) {
  int* seven = on_device(iota(7));
  copy_and_wait<char>(source, seven, 28);
  EXPECT_DEATH(copy_and_wait<char>(source, seven, 29), "store.*out of bounds: offset 28");
  EXPECT_DEATH(copy_and_wait<uint4>(seven, target, 2), "load.*out of bounds: offset 16");
  EXPECT_DEATH(copy_and_wait(seven - 1, target, 1), "load.*out of bounds: offset -4");
}

TEST_F(Memory, HostOverrunHitsAGuardPage) {
  const int* block = managed(iota(64));
  EXPECT_EQ(peek(block + 63), 63);
  EXPECT_DEATH(peek(block + 64), "");
}

TEST_F(Memory, HostOverrunIntoPaddingIsPoisoned) {
  if (!address_sanitizer) GTEST_SKIP() << "only AddressSanitizer watches the padding";
  const int* block = managed(iota(7));
  EXPECT_EQ(peek(block + 6), 6);
  EXPECT_DEATH(peek(block + 7), "use-after-poison");
}

TEST_F(Memory, KernelsReachHostMemoryOnlyWhileItIsRegistered) {
  std::vector<int> host(8);
  EXPECT_DEATH(copy_and_wait(source, host.data(), 8), "store.*pageable");

  EXPECT_OK(cudaHostRegister(host.data(), 32, cudaHostRegisterDefault));
  EXPECT_EQ(cudaHostRegister(&host[1], 4, 0), cudaErrorHostMemoryAlreadyRegistered);
  copy_and_wait(source, host.data(), 8);
  EXPECT_EQ(host, iota(8));

  EXPECT_OK(cudaHostUnregister(host.data()));
  EXPECT_DEATH(copy_and_wait(host.data(), target, 8), "load.*pageable");
}

TEST_F(Memory, KernelsDoNotReachAnotherDevice) {
  EXPECT_OK(cudaSetDevice(1));
  int* remote = on_device(iota(8));
  EXPECT_EQ(queue_copy(remote, remote, 8, stream), cudaErrorInvalidResourceHandle);
  EXPECT_OK(cudaSetDevice(0));
  EXPECT_DEATH(copy_and_wait(remote, target, 8), "memory of device 1, not device 0");
  EXPECT_EQ(read(remote, 8), iota(8));
}

TEST_F(Memory, HostTouchesDeviceMemoryOnlyWhileItIsExposed) {
  copy_and_wait(source, target, 8);
  EXPECT_DEATH(peek(target + 3), "");
  {
    const ExposeDeviceMemory outer;
    {
      const ExposeDeviceMemory inner;
    }
    EXPECT_OK(queue_copy(source, target + 3, 1, stream));
    EXPECT_EQ(peek(target + 3), 3) << "exposure must not run queued work";
    EXPECT_OK(cudaStreamSynchronize(stream));
    EXPECT_EQ(peek(target + 3), 0);
    EXPECT_EQ(peek(on_device({42})), 42);
  }
  EXPECT_DEATH(peek(target + 3), "");
}

TEST_F(Memory, FreeingWhatQueuedWorkUsesAborts) {
  const auto use_and_free = [&](auto use, bool wait_first) {
    void* scratch = nullptr;
    EXPECT_OK(cudaMalloc(&scratch, 32));
    EXPECT_OK(use(scratch));
    if (wait_first) cudaStreamSynchronize(stream);
    EXPECT_OK(cudaFree(scratch));
    EXPECT_OK(cudaMalloc(&scratch, 32));  // Must not take over the freed address.
    EXPECT_OK(cudaStreamSynchronize(stream));
    EXPECT_OK(cudaFree(scratch));
  };
  const auto kernel = [&](void* scratch) { return queue_copy(source, scratch, 8, stream); };
  const auto fill = [&](void* scratch) { return cudaMemsetAsync(scratch, 0, 32, stream); };
  use_and_free(kernel, true);
  use_and_free(fill, true);
  EXPECT_DEATH(use_and_free(kernel, false), "store.*freed memory");
  EXPECT_DEATH(use_and_free(fill, false), "copy or fill.*freed memory");
}

TEST_F(Memory, BadCopiesAndFreesAreErrors) {
  int host[9] = {};
  EXPECT_EQ(cudaMemcpy(host, source, 33, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpy(host, source, 32, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemset(host, 0, 4), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFree(source + 1), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFreeHost(source), cudaErrorInvalidValue);
  EXPECT_STREQ(cudaGetErrorName(cudaGetLastError()), "cudaErrorInvalidValue");
  EXPECT_OK(cudaGetLastError());
}

TEST_F(Memory, PointersKnowTheirKindAndDevice) {
  void* pinned = nullptr;
  EXPECT_OK(cudaMallocHost(&pinned, 8));
  EXPECT_EQ(attributes_of(pinned).type, cudaMemoryTypeHost);
  EXPECT_OK(cudaFreeHost(pinned));
  EXPECT_EQ(attributes_of(pinned).type, cudaMemoryTypeUnregistered);
  EXPECT_EQ(attributes_of(managed({0})).type, cudaMemoryTypeManaged);
  EXPECT_EQ(attributes_of(source + 7).type, cudaMemoryTypeDevice);
  EXPECT_EQ(attributes_of(source + 8).type, cudaMemoryTypeUnregistered);
  EXPECT_EQ(attributes_of(source).hostPointer, nullptr);

  EXPECT_OK(cudaSetDevice(1));
  EXPECT_EQ(attributes_of(on_device({0})).device, 1);
  EXPECT_EQ(attributes_of(source).device, 0);
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
}

TEST_F(Memory, HugeAllocationsMayBeUsedSparsely) {
  constexpr std::size_t bytes = std::size_t{48} << 30;
  void* huge = nullptr;
  void* another = nullptr;
  ASSERT_EQ(cudaMalloc(&huge, bytes), cudaSuccess);
  EXPECT_EQ(cudaMalloc(&another, bytes), cudaErrorMemoryAllocation);
  int* tail = static_cast<int*>(huge) + bytes / sizeof(int) - 8;
  copy_and_wait(source, tail, 8);
  EXPECT_EQ(read(tail, 8), iota(8));
  EXPECT_OK(cudaFree(huge));
}

TEST_F(Memory, AnInjectedFailureHitsOneAllocation) {
  const std::int64_t live = live_allocations();
  void* block = nullptr;
  fail_next_allocation();
  EXPECT_EQ(cudaMalloc(&block, 8), cudaErrorMemoryAllocation);
  EXPECT_EQ(live_allocations(), live);
  EXPECT_OK(cudaMalloc(&block, 8));
  EXPECT_EQ(live_allocations(), live + 1);
  EXPECT_OK(cudaFree(block));
  EXPECT_EQ(cudaFree(block), cudaErrorInvalidValue);
  EXPECT_EQ(live_allocations(), live);
}

}  // namespace
}  // namespace dtpack::emulator
