#include "comm/schedule/fragment_stream.hpp"

#include <algorithm>
#include <cstring>

#include "comm/schedule/schedule.hpp"
#include "host/tuning.hpp"

namespace dtpack::detail {

FragmentStream::FragmentStream(const Schedule& schedule, SharedLink& link, const PeerData& data,
                               const StagedView* staged, std::byte* bounce)
    : schedule_(schedule),
      link_(link),
      data_(data),
      staged_(staged),
      bounce_(bounce),
      fragments_(data.fragments_within(link.slot_bytes())) {
  if (bounce == nullptr && data.views.size() == 1 && data.is_plain() && is_dense(data.views[0]))
    dense_ = ViewAccess::lowest_pointer(data.views[0]) + data.first_byte;
}

bool FragmentStream::send_next() {
  const ByteRange window = fragments_.chunk_at(moved_);
  const auto fill = [&](std::byte* place, bool is_cached) { pack(window, place, is_cached); };
  if (!link_.try_send(schedule_.tag(), staged_ != nullptr ? window.length : 0, false, fill))
    return false;
  moved_ += window.length;
  return true;
}

// Only `memcpy` fills lines that another core holds without first fetching them, which on a CPU
// with several last-level caches is up to three times as fast as a kernel's stores.
void FragmentStream::pack(ByteRange window, std::byte* place, bool is_cached) const {
  if (dense_ != nullptr) {
    std::memcpy(place, dense_ + window.offset, window.length);
    return;
  }
  window.offset += data_.first_byte;
  if (bounce_ != nullptr) {
    move_with_kernels(Direction::pack, window);
    std::memcpy(place, bounce_, window.length);
    return;
  }
  const NodePeers::Draft draft = is_cached ? NodePeers::Draft() : schedule_.node_peers()->draft();
  staged_->move(Direction::pack, window, draft.lock ? draft.data : place);
  if (draft.lock) std::memcpy(place, draft.data, window.length);
}

void FragmentStream::unpack(ByteRange window, std::byte* place) const {
  if (dense_ != nullptr) {
    std::memcpy(dense_ + window.offset, place, window.length);
  } else if (bounce_ != nullptr) {
    std::memcpy(bounce_, place, window.length);
    move_with_kernels(Direction::unpack, {data_.first_byte + window.offset, window.length});
  } else if (staged_ != nullptr) {
    // The bytes are in the sender's cache, and the kernels fetch only ahead of where they are.
    const std::int64_t first_bytes = std::min(window.length, tuning::fetched_fragment_bytes);
    for (std::int64_t line = 0; line < first_bytes; line += host::cache_line_bytes)
      __builtin_prefetch(place + line);
    staged_->move(Direction::unpack, {data_.first_byte + window.offset, window.length}, place);
  }
}

void FragmentStream::move_with_kernels(Direction direction, ByteRange window) const {
  staged_->move(direction, window, bounce_);
  staged_->placement().wait();
}

bool FragmentStream::receive_next(std::int64_t limit) {
  const ByteRange window = fragments_.chunk_at(moved_);
  return link_.try_receive(schedule_.tag(), [&](const SharedLink::Fragment& fragment) {
    if (window.offset + window.length > limit) return false;
    if (fragment.bytes.empty()) {
      was_refused_ = true;
    } else {
      require_size(schedule_.call(), {data_.peer, window.length}, std::ssize(fragment.bytes));
      unpack(window, fragment.bytes.data());
    }
    moved_ += window.length;
    return true;
  });
}

}  // namespace dtpack::detail
