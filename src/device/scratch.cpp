#include "device/scratch.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <forward_list>
#include <mutex>
#include <ranges>
#include <utility>
#include <vector>

#include "base/process_wide.hpp"

namespace dtpack::device {
namespace {

constexpr std::size_t smallest_buffer_bytes = 4096;
constexpr std::size_t max_idle_buffers = 256;
/// A buffer that so many uses of its pool have passed by is freed.
constexpr std::uint64_t max_idle_uses = 512;
/// That wait doubles, up to so many times, whenever a buffer of such a size is needed again.
constexpr std::uint8_t max_doublings = 12;
constexpr std::uint64_t uses_between_agings = 64;

/// Sizes are multiples of this, at most an eighth of them, so that nearly equal ones share buffers.
std::size_t granule_of(std::size_t bytes) {
  return std::max(std::bit_floor(bytes) / 8, smallest_buffer_bytes);
}

std::size_t buffer_size_for(std::size_t bytes) {
  const std::size_t granule = granule_of(bytes);
  return (std::max<std::size_t>(bytes, 1) + granule - 1) / granule * granule;
}

std::atomic<int> keepers = 0;

bool may_free(Memory memory) { return memory == Memory::host || may_wait_for_device(); }

/// The idle buffers of one kind of memory. CUDA's are freed only by calls that use the same kind,
/// since freeing may wait for the device.
class Pool {
 public:
  explicit Pool(Location location = {}) : location_(location) {}

  [[nodiscard]] Location location() const { return location_; }

  MemoryBlock take(std::size_t bytes) {
    const std::size_t size = buffer_size_for(bytes);
    const auto fits = [&](const Idle& idle) {
      return idle.block.size() >= size && idle.block.size() / 2 <= size;
    };
    std::unique_lock lock(mutex_);
    ++uses_;
    // The most recently used is the most likely to be in a cache.
    if (const auto found = std::find_if(idle_.rbegin(), idle_.rend(), fits);
        found != idle_.rend() && !found->block.is_lost()) {
      ++lent_;
      return remove(std::next(found).base());
    }
    forget_lost();
    SizeClass& own = class_of(size);
    if (std::exchange(own.has_aged_out, false) && own.doublings < max_doublings) ++own.doublings;
    lock.unlock();
    MemoryBlock block(size, location_.memory);
    lock.lock();
    make_room(idle_.size() + lent_ + 1);
    ++lent_;
    return block;
  }

  void give_back(MemoryBlock block) noexcept {
    std::unique_lock lock(mutex_);
    --lent_;
    // Keeping it would only drive out all the others first.
    if (block.size() > max_idle_scratch_bytes && may_free(location_.memory)) return;
    idle_bytes_ += block.size();
    idle_.push_back({std::move(block), uses_});
    trim(lock);
  }

  void count_uses(std::uint64_t uses) noexcept {
    std::unique_lock lock(mutex_);
    uses_ += uses;
    trim(lock);
  }

  void clear() {
    std::vector<Idle> freed;
    const std::lock_guard lock(mutex_);
    freed.assign(std::make_move_iterator(idle_.begin()), std::make_move_iterator(idle_.end()));
    idle_.clear();
    idle_bytes_ = 0;
    classes_ = {};
  }

 private:
  struct Idle {
    MemoryBlock block;
    std::uint64_t since;
  };
  /// The buffers whose sizes have the same highest bit.
  struct SizeClass {
    bool has_aged_out = false;
    std::uint8_t doublings = 0;
  };

  SizeClass& class_of(std::size_t bytes) { return classes_[std::bit_width(bytes) - 1]; }

  /// So that every buffer can come back without an allocation.
  void make_room(std::size_t buffers) {
    if (idle_.capacity() < buffers) idle_.reserve(std::max(2 * buffers, max_idle_buffers));
  }

  MemoryBlock remove(std::vector<Idle>::iterator idle) {
    MemoryBlock block = std::move(idle->block);
    idle_.erase(idle);
    idle_bytes_ -= block.size();
    return block;
  }

  /// Dropping such a buffer calls no allocator.
  void forget_lost() {
    for (std::size_t i = idle_.size(); i-- > 0;) {
      if (idle_[i].block.is_lost()) remove(idle_.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }

  /// The next buffer to free, if any.
  std::vector<Idle>::iterator surplus() {
    if (idle_bytes_ > max_idle_scratch_bytes || idle_.size() > max_idle_buffers)
      return idle_.begin();
    if (uses_ < next_aging_) return idle_.end();
    const auto aged = std::ranges::find_if(idle_, [&](const Idle& idle) {
      return uses_ - idle.since >= max_idle_uses << class_of(idle.block.size()).doublings;
    });
    if (aged == idle_.end()) {
      next_aging_ = uses_ + uses_between_agings;
    } else {
      class_of(aged->block.size()).has_aged_out = true;
    }
    return aged;
  }

  /// The allocator is never called under the lock.
  void trim(std::unique_lock<std::mutex>& lock) noexcept {
    while (may_free(location_.memory)) {
      const auto next = surplus();
      if (next == idle_.end()) return;
      {
        const MemoryBlock freed = remove(next);
        lock.unlock();
      }
      lock.lock();
    }
  }

  Location location_;
  std::mutex mutex_;
  std::vector<Idle> idle_;  ///< The most recently used is last.
  std::size_t idle_bytes_ = 0;
  std::size_t lent_ = 0;
  std::uint64_t uses_ = 0;
  std::uint64_t next_aging_ = 0;
  std::array<SizeClass, 64> classes_{};
};

class Pools {
 public:
  static Pools& instance() { return detail::process_wide<Pools>(); }

  /// It allocates only the first time that it is asked for a location.
  Pool& at(Location location) {
    if (location.memory == Memory::host) return host_;
    const std::lock_guard lock(mutex_);
    for (Pool& pool : of_cuda_) {
      if (pool.location().memory == location.memory && pool.location().device == location.device)
        return pool;
    }
    return of_cuda_.emplace_front(location);
  }

  void clear() {
    host_.clear();
    std::unique_lock lock(mutex_);
    // Pools are only ever added in front of these.
    const std::ranges::subrange known(of_cuda_);
    lock.unlock();
    for (Pool& pool : known) pool.clear();
  }

 private:
  Pool host_;
  std::mutex mutex_;
  std::forward_list<Pool> of_cuda_;
};

}  // namespace

Scratch::Scratch(std::size_t bytes, Memory memory)
    : block_(Pools::instance()
                 .at({memory, memory == Memory::device ? current_device() : -1})
                 .take(bytes)) {}

Scratch& Scratch::operator=(Scratch&& other) noexcept {
  const Scratch previous(std::move(*this));
  block_ = std::move(other.block_);
  return *this;
}

Scratch::~Scratch() {
  if (block_.data() != nullptr) Pools::instance().at(location()).give_back(std::move(block_));
}

KeepCudaScratch::KeepCudaScratch() noexcept { ++keepers; }
KeepCudaScratch::~KeepCudaScratch() { --keepers; }

bool may_wait_for_device() { return keepers == 0; }

std::int64_t usable_scratch(std::int64_t bytes) {
  if (bytes < std::int64_t{smallest_buffer_bytes}) return bytes;
  return bytes - bytes % static_cast<std::int64_t>(granule_of(bytes));
}

void age_scratch(Location location) noexcept {
  if (location.memory != Memory::host) return Pools::instance().at(location).count_uses(1);
  // A small message has no time for a lock.
  thread_local std::uint64_t calls = 0;
  if (++calls % uses_between_agings == 0) Pools::instance().at({}).count_uses(uses_between_agings);
}

void release_idle_scratch() { Pools::instance().clear(); }

}  // namespace dtpack::device
