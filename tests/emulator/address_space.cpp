#include "emulator/address_space.hpp"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "emulator/fatal.hpp"
#include "emulator/runtime.hpp"

namespace dtpack::emulator {
namespace {

constexpr std::size_t cuda_alignment = 256;
constexpr std::size_t quarantined_allocations = 256;

// Fresh pages are zero, which would hide a missing write. Filling them commits them, so only the
// start of a large allocation is filled.
constexpr int fresh_junk = 0xcd;
constexpr std::size_t max_junk_bytes = 64 * 1024;

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

Range between_guards(const Allocation& allocation) {
  return {allocation.footprint.begin + page_bytes(), allocation.footprint.bytes - 2 * page_bytes()};
}

void set_accessible(Allocation& allocation, bool accessible) {
  const Range pages = between_guards(allocation);
  if (mprotect(pages.pointer(), pages.bytes, accessible ? PROT_READ | PROT_WRITE : PROT_NONE)) {
    fatal("mprotect of ", pages.bytes, " bytes failed: ", std::strerror(errno));
  }
  allocation.accessible = accessible;
}

void set_padding_poisoned(const Allocation& allocation, bool poisoned) {
  const Range pages = between_guards(allocation);
  const Range& used = allocation.range;
  for ([[maybe_unused]] const Range padding : {Range{pages.begin, used.begin - pages.begin},
                                               Range{used.end(), pages.end() - used.end()}}) {
    if (poisoned) {  // NOLINT(bugprone-branch-clone): both are empty without ASan
      ASAN_POISON_MEMORY_REGION(padding.pointer(), padding.bytes);
    } else {
      ASAN_UNPOISON_MEMORY_REGION(padding.pointer(), padding.bytes);
    }
  }
}

}  // namespace

void* AddressSpace::allocate(Kind kind, int device, std::size_t bytes) {
  const std::size_t footprint_bytes = round_up(bytes, page_bytes()) + 2 * page_bytes();
  void* mapping =
      mmap(nullptr, footprint_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;

  // The block ends as near to the upper guard page as its alignment allows.
  const Range footprint{reinterpret_cast<std::uintptr_t>(mapping), footprint_bytes};
  const Range range{footprint.end() - page_bytes() - round_up(bytes, cuda_alignment), bytes};
  Allocation& allocation = allocations_[footprint.begin];
  allocation = {.kind = kind, .device = device, .range = range, .footprint = footprint};

  set_accessible(allocation, true);
  set_padding_poisoned(allocation, true);
  std::memset(range.pointer(), fresh_junk, std::min(bytes, max_junk_bytes));
  if (kind == Kind::device) {
    opened_.push_back(&allocation);
    close_device_memory();
  }
  return range.pointer();
}

void AddressSpace::free(Allocation& allocation) {
  std::erase(opened_, &allocation);
  set_padding_poisoned(allocation, false);
  madvise(allocation.footprint.pointer(), allocation.footprint.bytes, MADV_DONTNEED);
  set_accessible(allocation, false);
  allocation.freed = true;

  quarantine_.push_back(&allocation);
  if (quarantine_.size() > quarantined_allocations) release_oldest_freed();
}

void AddressSpace::release_oldest_freed() {
  const Range footprint = quarantine_.front()->footprint;
  quarantine_.pop_front();
  munmap(footprint.pointer(), footprint.bytes);
  allocations_.erase(footprint.begin);
}

bool AddressSpace::register_range(Range range, int device) {
  const auto next = allocations_.lower_bound(range.begin);
  const bool reaches_next = next != allocations_.end() && next->first < range.end();
  if (reaches_next || find_near(range.pointer()) != nullptr) return false;

  allocations_[range.begin] = {
      .kind = Kind::registered, .device = device, .range = range, .footprint = range};
  return true;
}

void AddressSpace::unregister(const Allocation& allocation) {
  allocations_.erase(allocations_.find(allocation.footprint.begin));
}

Allocation* AddressSpace::find(const void* address) {
  Allocation* near = find_near(address);
  return near != nullptr && !near->freed && near->range.contains(address) ? near : nullptr;
}

Allocation* AddressSpace::find_near(const void* address) {
  const auto after = allocations_.upper_bound(reinterpret_cast<std::uintptr_t>(address));
  if (after == allocations_.begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second;
  return allocation.footprint.contains(address) ? &allocation : nullptr;
}

void AddressSpace::open(Allocation& allocation) {
  if (allocation.accessible) return;
  set_accessible(allocation, true);
  opened_.push_back(&allocation);
}

void AddressSpace::close_device_memory() {
  if (exposures_ > 0) return;
  for (Allocation* allocation : opened_) set_accessible(*allocation, false);
  opened_.clear();
}

void AddressSpace::begin_exposure() {
  if (exposures_++ > 0) return;
  for (auto& [begin, allocation] : allocations_) {
    if (!allocation.freed) open(allocation);
  }
}

void AddressSpace::end_exposure() {
  --exposures_;
  close_device_memory();
}

ExposeDeviceMemory::ExposeDeviceMemory() {
  const auto lock = lock_runtime();
  global<AddressSpace>().begin_exposure();
}

ExposeDeviceMemory::~ExposeDeviceMemory() {
  const auto lock = lock_runtime();
  global<AddressSpace>().end_exposure();
}

}  // namespace dtpack::emulator
