#pragma once

#include <cstddef>
#include <cstdint>

#include "device/memory_block.hpp"
#include "device/runtime.hpp"

namespace dtpack::device {

/// The most that the pool keeps idle of each kind of memory, and on each GPU.
inline constexpr std::size_t max_idle_scratch_bytes = std::size_t{256} << 20;

/// A staging buffer, borrowed from a process-wide pool. It goes back to the pool when destroyed,
/// so by then no transfer or queued kernel may still use it.
class Scratch {
 public:
  Scratch() = default;
  /// At least `bytes` of host, pinned or device memory, the last on the current device.
  Scratch(std::size_t bytes, Memory memory);
  Scratch(Scratch&&) noexcept = default;
  Scratch& operator=(Scratch&& other) noexcept;
  ~Scratch();

  [[nodiscard]] std::byte* data() const { return block_.data(); }
  [[nodiscard]] Location location() const { return {block_.memory(), block_.device()}; }

 private:
  MemoryBlock block_;
};

/// While one lives, the pool frees device and pinned memory only when it is asked to, or runs out.
/// Freeing may wait for the whole device, and so for ever if a kernel there waits for a peer.
class KeepCudaScratch {
 public:
  KeepCudaScratch() noexcept;
  KeepCudaScratch(const KeepCudaScratch&) = delete;
  KeepCudaScratch& operator=(const KeepCudaScratch&) = delete;
  ~KeepCudaScratch();
};

/// Whether no KeepCudaScratch lives.
[[nodiscard]] bool may_wait_for_device();

/// The largest request for which the pool makes a buffer of at most `bytes`, or of one page.
[[nodiscard]] std::int64_t usable_scratch(std::int64_t bytes);

/// Counts as a use of the pool for `location`, which is the host or has had a Scratch. For work
/// that needs no buffer from it, so that idle ones still age.
void age_scratch(Location location) noexcept;

/// Frees the pool's idle buffers.
void release_idle_scratch();

}  // namespace dtpack::device
