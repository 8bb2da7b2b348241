#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>

#include "device/scratch.hpp"
#include "device/streams.hpp"

namespace dtpack::device {

/// A staging buffer that may be dropped while work on a stream still uses it. No host waits for
/// that: the buffer is kept until the stream has passed, or for as long as a captured graph lives.
class QueuedScratch {
 public:
  /// On the current GPU. Only `stream` may touch device memory until the host has waited for it.
  /// Without a stream, this is a plain Scratch.
  QueuedScratch(std::size_t bytes, Memory memory, std::optional<Stream> stream);
  /// The same for a buffer of so many `bytes` that has other owners too.
  QueuedScratch(std::shared_ptr<const Scratch> shared, std::size_t bytes, Stream stream);
  QueuedScratch(QueuedScratch&&) noexcept = default;
  QueuedScratch& operator=(QueuedScratch&&) = delete;
  ~QueuedScratch();

  [[nodiscard]] std::byte* data() const { return data_; }

  struct Lease {
    Scratch scratch;
    std::size_t bytes;
    CUstream_st* stream = nullptr;
    std::optional<Event> last_use{};
    std::shared_ptr<const Scratch> shared{};  ///< In place of `scratch`, and never lent again.
  };

 private:
  Scratch plain_;           ///< Without a stream.
  std::list<Lease> lease_;  ///< One node, which moves to the release queue without allocating.
  std::byte* data_ = nullptr;
};

/// Waits for the buffers that streams still use, and returns them to the pool.
void reclaim_queued_scratch();

}  // namespace dtpack::device
