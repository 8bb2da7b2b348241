#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "comm/shared_memory/node_peers.hpp"

namespace dtpack::detail {

/// Whether a communicator's collectives go through shared memory. Two ranks that took different
/// routes would never hear from each other, and each Comm on the communicator has its own option.
/// So a call that wants another route than the one before it first has the ranks vote on that, by
/// the old route, and later calls wait for the outcome. A communicator begins without.
class SharedMemoryRoute {
 public:
  /// Whether a call that starts now, and `is_on` or not, needs no such wait or vote.
  [[nodiscard]] bool is_settled(bool is_on) const {
    return !has_queue_.load(std::memory_order_acquire) && is_on == is_on_;
  }
  /// Null if the route is off or reaches nobody. It is for a call that is settled, or the first.
  [[nodiscard]] NodePeers* peers() const {
    return is_on_ && (!peers_->empty() || peers_->are_all_ranks()) ? peers_.get() : nullptr;
  }

  // The other calls queue up, in their order.

  void enter(const void* call);
  [[nodiscard]] bool is_first(const void* call) const;
  void leave(const void* call) noexcept;

  // For the first of them.

  [[nodiscard]] bool is_on() const { return is_on_; }
  [[nodiscard]] bool is_connected() const { return peers_ != nullptr; }
  void connect(std::unique_ptr<NodePeers> peers) noexcept;
  void turn(bool is_on) noexcept { is_on_ = is_on; }

  /// For `explain`, on the rank `rank`.
  [[nodiscard]] std::string describe(int rank) const;

 private:
  bool is_on_ = false;
  std::unique_ptr<NodePeers> peers_;
  mutable std::mutex mutex_;
  std::list<const void*> queue_;
  std::atomic<bool> has_queue_ = false;
};

}  // namespace dtpack::detail
