#include "device/queued_scratch.hpp"

#include <algorithm>
#include <functional>
#include <mutex>
#include <utility>

#include "base/process_wide.hpp"
#include "base/quietly.hpp"

namespace dtpack::device {
namespace {

using Lease = QueuedScratch::Lease;
using Leases = std::list<Lease>;

/// A larger buffer serves no request for under half of it, which would keep it from ageing.
constexpr std::size_t small_lease_bytes = 1 << 20;
/// Dropping a small buffer asks CUDA about the others only if more than so many wait.
constexpr std::size_t spared_small_leases = 32;

bool has_live_event(const Lease& lease) { return lease.last_use && !lease.last_use->is_lost(); }

/// The buffers that were dropped, each to be released after its event. One from a graph has none.
class ReleaseQueue {
 public:
  static ReleaseQueue& instance() { return detail::process_wide<ReleaseQueue>(); }

  void add(Leases& leases) noexcept {
    const std::lock_guard lock(mutex_);
    leases_.splice(leases_.end(), leases);
  }

  /// A graph's destructor takes the lock, so CUDA is never called under it.
  Leases take_all() {
    const std::lock_guard lock(mutex_);
    return std::exchange(leases_, {});
  }

  /// None, if no more than `spared` wait.
  Leases take_oldest(std::size_t spared) noexcept {
    Leases taken;
    const std::lock_guard lock(mutex_);
    if (leases_.size() > spared) taken.splice(taken.end(), leases_, leases_.begin());
    return taken;
  }

  /// Only the same stream's: to wait for another's could close a circle between communicators.
  Leases take_from(Stream stream, std::size_t bytes) {
    const int device = current_device();
    const auto fits = [&](const Lease& lease) {
      const Location location = lease.scratch.location();
      return lease.last_use && !lease.shared && lease.stream == stream.handle() &&
             location.memory == Memory::device && location.device == device &&
             lease.bytes >= bytes && lease.bytes / 2 <= std::max(bytes, small_lease_bytes);
    };
    Leases taken;
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(leases_, fits);
    if (found != leases_.end()) taken.splice(taken.end(), leases_, found);
    return taken;
  }

 private:
  std::mutex mutex_;
  Leases leases_;
};

/// Leases that go back to the queue unless they are removed.
struct Held {
  Leases leases;

  explicit Held(Leases taken) : leases(std::move(taken)) {}
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() { ReleaseQueue::instance().add(leases); }
};

/// The others go to the back of the queue.
void return_finished_to_pool(Leases leases) {
  Held(std::move(leases)).leases.remove_if([](const Lease& lease) {
    return !has_live_event(lease) || lease.last_use->is_reached();
  });
}

}  // namespace

QueuedScratch::QueuedScratch(std::size_t bytes, Memory memory, std::optional<Stream> stream) {
  if (bytes == 0) return;
  if (!stream) {
    plain_ = Scratch(bytes, memory);
    data_ = plain_.data();
    return;
  }
  if (is_capturing(*stream)) {
    give_to_graph(*stream, [&] {
      auto held = std::make_shared<Held>(Leases());
      held->leases.push_back({{bytes, memory}, bytes});
      data_ = held->leases.front().scratch.data();
      return held;
    });
    return;
  }
  if (memory == Memory::device) {
    Held reused(ReleaseQueue::instance().take_from(*stream, bytes));
    reused.leases.remove_if(std::not_fn(has_live_event));
    if (!reused.leases.empty()) {
      // The handle may by now be another stream's, or another thread's default stream.
      reused.leases.front().last_use->hold_back(*stream);
      // The others must age even if this one serves for ever.
      return_finished_to_pool(ReleaseQueue::instance().take_oldest(0));
      age_scratch(reused.leases.front().scratch.location());
    }
    lease_.swap(reused.leases);
  }
  if (lease_.empty()) {
    return_finished_to_pool(ReleaseQueue::instance().take_all());
    lease_.push_back({{bytes, memory}, bytes});
    lease_.front().stream = stream->handle();
    lease_.front().last_use.emplace();
  }
  data_ = lease_.front().scratch.data();
}

QueuedScratch::QueuedScratch(std::shared_ptr<const Scratch> shared, std::size_t bytes,
                             Stream stream)
    : data_(shared->data()) {
  Leases leases;
  leases.push_back({.scratch = {}, .bytes = bytes, .shared = std::move(shared)});
  if (is_capturing(stream)) {
    give_to_graph(stream, [&] { return std::make_shared<Held>(std::move(leases)); });
    return;
  }
  leases.front().stream = stream.handle();
  leases.front().last_use.emplace();
  lease_.swap(leases);
}

QueuedScratch::~QueuedScratch() {
  if (lease_.empty() || !has_live_event(lease_.front())) return;
  Lease& lease = lease_.front();
  // The handle of a default stream means that of the current GPU.
  const DeviceGuard guard((lease.shared ? *lease.shared : lease.scratch).location().device,
                          std::nothrow);
  if (!detail::quietly([&] { lease.last_use->record(lease.stream); })) {
    // If this fails too, the stream is broken and runs nothing more.
    detail::quietly([&] { wait_for(lease.stream); });
  }
  // Two for each one that joins, so that finished ones come under the pool's limits.
  const std::size_t spared = lease.bytes > small_lease_bytes ? 0 : spared_small_leases;
  for (int i = 0; i < 2; ++i)
    detail::quietly([&] { return_finished_to_pool(ReleaseQueue::instance().take_oldest(spared)); });
  ReleaseQueue::instance().add(lease_);
}

void reclaim_queued_scratch() {
  Held(ReleaseQueue::instance().take_all()).leases.remove_if([](const Lease& lease) {
    if (has_live_event(lease)) lease.last_use->synchronize();
    return true;
  });
}

}  // namespace dtpack::device
