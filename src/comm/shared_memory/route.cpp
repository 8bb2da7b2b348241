#include "comm/shared_memory/route.hpp"

#include <algorithm>
#include <utility>

namespace dtpack::detail {

void SharedMemoryRoute::enter(const void* call) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(call);
  has_queue_ = true;
}

bool SharedMemoryRoute::is_first(const void* call) const {
  const std::lock_guard lock(mutex_);
  return queue_.front() == call;
}

void SharedMemoryRoute::leave(const void* call) noexcept {
  const std::lock_guard lock(mutex_);
  if (const auto place = std::ranges::find(queue_, call); place != queue_.end())
    queue_.erase(place);
  has_queue_ = !queue_.empty();
}

void SharedMemoryRoute::connect(std::unique_ptr<NodePeers> peers) noexcept {
  const std::lock_guard lock(mutex_);
  peers_ = std::move(peers);
}

std::string SharedMemoryRoute::describe(int rank) const {
  const std::lock_guard lock(mutex_);
  return peers_ ? peers_->describe() : NodePeers(rank, false, false).describe();
}

}  // namespace dtpack::detail
