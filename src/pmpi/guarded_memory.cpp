#include "pmpi/guarded_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <new>

#include "base/process_wide.hpp"
#include "device/scratch.hpp"

namespace dtpack::pmpi {
namespace {

constexpr std::size_t huge_page_bytes = 2 << 20;
constexpr std::size_t overrun_bytes = 64 << 20;
constexpr std::size_t max_idle_mappings = 16;

/// One huge page is for aligning the buffer, and another for the end that cannot be written.
std::size_t mapped_bytes(std::size_t bytes) { return bytes + overrun_bytes + 2 * huge_page_bytes; }

struct IdleMappings {
  std::mutex mutex;
  std::list<GuardedMemory::Mapping> newest_first;
};

}  // namespace

GuardedMemory::Mapping::Mapping(std::size_t its_bytes)
    : bytes(its_bytes),
      start(mmap(nullptr, mapped_bytes(bytes), PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      data(static_cast<std::byte*>(start) +
           -reinterpret_cast<std::uintptr_t>(start) % huge_page_bytes) {
  if (start == MAP_FAILED) throw std::bad_alloc();
  if (mprotect(data, bytes + overrun_bytes, PROT_READ | PROT_WRITE) != 0) {
    munmap(start, mapped_bytes(bytes));
    throw std::bad_alloc();
  }
  // As for other staging buffers, huge pages spare a large one misses in the TLB, and pinning.
  madvise(data, bytes + overrun_bytes, bytes >= huge_page_bytes ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

GuardedMemory::Mapping::~Mapping() { munmap(start, mapped_bytes(bytes)); }

GuardedMemory::GuardedMemory(std::size_t bytes) {
  const std::size_t granule = bytes >= huge_page_bytes / 2 ? huge_page_bytes : huge_page_bytes / 4;
  const std::size_t size = (bytes + granule - 1) / granule * granule;
  auto& [mutex, idle] = detail::process_wide<IdleMappings>();
  std::unique_lock lock(mutex);
  const auto found = std::ranges::find_if(
      idle, [&](const Mapping& each) { return each.bytes >= size && each.bytes / 2 <= size; });
  if (found != idle.end()) {
    mapping_.splice(mapping_.end(), idle, found);
  } else {
    lock.unlock();
    mapping_.emplace_back(size);
  }
}

GuardedMemory::~GuardedMemory() {
  if (mapping_.empty() || mapping_.front().bytes > device::max_idle_scratch_bytes) return;
  auto& [mutex, idle] = detail::process_wide<IdleMappings>();
  const std::lock_guard lock(mutex);
  idle.splice(idle.begin(), mapping_);
  std::size_t bytes = 0;
  std::size_t count = 0;
  const auto surplus = std::ranges::find_if(idle, [&](const Mapping& each) {
    bytes += each.bytes;
    return bytes > device::max_idle_scratch_bytes || ++count > max_idle_mappings;
  });
  // They are unmapped with this object, after the lock has gone.
  mapping_.splice(mapping_.end(), idle, surplus, idle.end());
}

}  // namespace dtpack::pmpi
