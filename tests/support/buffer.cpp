#include "support/buffer.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>

#if DTPACK_HAS_CUDA
#include "device/cuda_check.hpp"
#endif

namespace dtpack::test {
namespace {

using Allocation = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

constexpr std::byte guard_value{0xA5};
constexpr std::int64_t guard_bytes = 64;

std::int64_t page_bytes() { return sysconf(_SC_PAGESIZE); }

Allocation map_between_guard_pages(std::int64_t bytes) {
  const std::int64_t page = page_bytes();
  void* mapping = mmap(nullptr, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  Allocation usable(static_cast<std::byte*>(mapping) + page,
                    [=](std::byte*) { munmap(mapping, bytes + 2 * page); });
  if (mprotect(usable.get(), bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return usable;
}

#if DTPACK_HAS_CUDA

Allocation allocate_with_cuda(std::int64_t bytes, Memory memory) {
  void* block = nullptr;
  if (memory == Memory::pinned) {
    device::check(cudaMallocHost(&block, bytes), "cudaMallocHost");
    return {static_cast<std::byte*>(block), cudaFreeHost};
  }
  device::check(
      memory == Memory::managed ? cudaMallocManaged(&block, bytes) : cudaMalloc(&block, bytes),
      "cudaMalloc");
  return {static_cast<std::byte*>(block), cudaFree};
}

void copy_with_cuda(void* to, const void* from, std::int64_t bytes) {
  device::check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "cudaMemcpy");
  // A copy from pageable memory may return before it has landed.
  device::check(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
}

void wait_for_device() { device::check(cudaDeviceSynchronize(), "cudaDeviceSynchronize"); }

#else

[[noreturn]] void wait_for_device() { throw std::logic_error("this build has only host memory"); }
Allocation allocate_with_cuda(std::int64_t /*bytes*/, Memory /*memory*/) { wait_for_device(); }
void copy_with_cuda(void* /*to*/, const void* /*from*/, std::int64_t /*bytes*/) {
  wait_for_device();
}

#endif

}  // namespace

Bytes random_bytes(std::int64_t size, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Bytes bytes(size);
  for (std::int64_t i = 0; i < size; i += 8) {
    const std::uint64_t word = random();
    std::memcpy(bytes.data() + i, &word, std::min<std::int64_t>(size - i, 8));
  }
  return bytes;
}

Buffer::Buffer(std::span<const std::byte> contents, Memory memory, Placement placement)
    : size_(std::ssize(contents)), memory_(memory) {
  const std::int64_t granule = memory == Memory::host ? page_bytes() : guard_bytes;
  capacity_ = (size_ + placement.margin + guard_bytes + granule - 1) / granule * granule;
  offset_ = placement.at_end ? capacity_ - placement.margin - size_ : placement.margin;
  const auto fill = [&](std::byte* image) {
    std::fill_n(image, capacity_, guard_value);
    std::ranges::copy(contents, image + offset_);
  };
  if (memory == Memory::host) {
    allocation_ = map_between_guard_pages(capacity_);
    fill(allocation_.get());
    return;
  }
  Bytes image(capacity_);
  fill(image.data());
  allocation_ = allocate_with_cuda(capacity_, memory);
  copy_with_cuda(allocation_.get(), image.data(), capacity_);
}

std::byte* Buffer::base(std::int64_t true_lb) const {
  // NOLINTNEXTLINE(*-no-int-to-ptr): the base may lie outside any object
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(data()) - true_lb);
}

Bytes Buffer::read() const {
  Bytes image(capacity_);
  if (memory_ == Memory::host) {
    std::copy_n(allocation_.get(), capacity_, image.begin());
  } else {
    wait_for_device();
    copy_with_cuda(image.data(), allocation_.get(), capacity_);
  }
  const auto first = image.begin() + offset_;
  EXPECT_EQ(std::count(image.begin(), first, guard_value), offset_) << "written before the buffer";
  EXPECT_EQ(std::count(first + size_, image.end(), guard_value), capacity_ - offset_ - size_)
      << "written after the buffer";
  return {first, first + size_};
}

}  // namespace dtpack::test
