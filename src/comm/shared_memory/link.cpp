#include "comm/shared_memory/link.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace dtpack::detail {
namespace {

template <std::size_t words>
std::size_t word_of(const std::array<std::uint64_t, words>& /*bits*/, int tag) {
  return static_cast<std::size_t>(tag) / 64 % words;
}
std::uint64_t bit_of(int tag) { return std::uint64_t{1} << (static_cast<unsigned>(tag) % 64); }

}  // namespace

std::int64_t SharedLink::slot_bytes_within(std::int64_t bytes) {
  const std::int64_t most = (bytes - std::int64_t{sizeof(Half)}) / share;
  if (most <= cell_capacity) return 0;
  return std::min(most - most % line_bytes, tuning::largest_slot_bytes);
}

std::int64_t SharedLink::half_bytes(std::int64_t slot_bytes) {
  return std::int64_t{sizeof(Half)} + share * slot_bytes;
}

SharedLink::SharedLink(std::byte* own_half, std::byte* other_half, std::int64_t slot_bytes,
                       bool is_first, bool has_threads)
    : own_(reinterpret_cast<Half*>(own_half)),
      other_(reinterpret_cast<Half*>(other_half)),
      slots_{(is_first ? own_half : other_half) + sizeof(Half),
             (is_first ? other_half : own_half) + sizeof(Half)},
      slot_bytes_(slot_bytes),
      has_threads_(has_threads) {
  std::iota(free_.begin(), free_.begin() + share, is_first ? 0 : share);
}

bool SharedLink::has_room(int tag, std::int64_t bytes) {
  const auto is_free = [&] {
    return sent_ - their_received_ < cell_count && (bytes <= cell_capacity || free_count_ > 0) &&
           (their_paused_[word_of(their_paused_, tag)] & bit_of(tag)) == 0;
  };
  if (!is_free()) read_receipts();
  if (is_free()) {
    refusals_ = 0;
    return true;
  }
  // The slots may be bringing messages here, and the peer may be waiting for room in the same way.
  if (++refusals_ % tuning::polls_before_making_room == 0) set_arrivals_aside();
  was_awaited_.store(true, std::memory_order_relaxed);
  return false;
}

void SharedLink::make_room() {
  if (const Turn turn(*this); turn) set_arrivals_aside();
}

void SharedLink::set_arrivals_aside() {
  for (std::uint32_t left = cell_count; left > 0 && next_arrival() != nullptr; --left)
    set_aside(*next_arrival());
}

void SharedLink::read_receipts() {
  their_received_ = other_->received.load(std::memory_order_acquire);
  for (int word = 0; word < pause_words; ++word)
    their_paused_[word] = other_->paused[word].load(std::memory_order_relaxed);
  take_back_slots();
}

void SharedLink::take_back_slots() {
  const std::uint32_t handed_back = other_->handed_back.load(std::memory_order_acquire);
  for (std::uint32_t slots = handed_back ^ their_handed_back_; slots != 0; slots &= slots - 1) {
    ++free_count_;
    std::shift_right(free_.begin(), free_.begin() + free_count_, 1);
    free_[0] = static_cast<std::uint8_t>(std::countr_zero(slots));
    ++cold_count_;
  }
  their_handed_back_ = handed_back;
}

void SharedLink::announce(int tag, std::int64_t bytes, bool is_continued, const std::byte* draft) {
  Cell& cell = own_->cells[send_cell_];
  send_cell_ = send_cell_ + 1 < cell_count ? send_cell_ + 1 : 0;
  if (bytes > cell_capacity) {
    cell.slot = free_[--free_count_];
    cold_count_ = std::min(cold_count_, free_count_);
  } else {
    std::memcpy(cell.bytes.data(), draft, bytes);
  }
  cell.tag = tag;
  cell.size = static_cast<std::int32_t>(bytes);
  cell.is_continued = is_continued;
  cell.number.store(++sent_, std::memory_order_release);
}

SharedLink::Cell* SharedLink::next_arrival() const {
  Cell& cell = other_->cells[receive_cell_];
  return cell.number.load(std::memory_order_acquire) == received_ + 1 ? &cell : nullptr;
}

SharedLink::Cell* SharedLink::find(int tag) {
  set_paused(tag, false);
  // A peer that keeps sending must not keep the caller here.
  for (std::uint32_t left = cell_count; left > 0; --left) {
    Cell* const cell = next_arrival();
    if (cell == nullptr) break;
    if (cell->tag == tag) return cell;
    set_aside(*cell);
  }
  was_awaited_.store(true, std::memory_order_relaxed);
  return nullptr;
}

void SharedLink::release(const Cell& cell) {
  if (cell.size > cell_capacity) keep_or_hand_back(cell.slot);
  receive_cell_ = receive_cell_ + 1 < cell_count ? receive_cell_ + 1 : 0;
  own_->received.store(++received_, std::memory_order_release);
}

// Those that are on their way back count as held, or this rank could end up with all of them. The
// slot that goes is the one that this rank has used least lately.
void SharedLink::keep_or_hand_back(std::uint8_t slot) {
  take_back_slots();
  free_[free_count_++] = slot;
  if (free_count_ <= share) return;
  handed_back_ ^= std::uint32_t{1} << free_[0];
  own_->handed_back.store(handed_back_, std::memory_order_release);
  std::shift_left(free_.begin(), free_.begin() + free_count_, 1);
  --free_count_;
  cold_count_ = std::max(cold_count_ - 1, 0);
}

void SharedLink::set_aside(Cell& cell) {
  const std::span<const std::byte> bytes = bytes_of(cell);
  unexpected_[cell.tag].push_back({{bytes.begin(), bytes.end()}, cell.is_continued});
  unexpected_bytes_ += std::ssize(bytes) + std::int64_t{sizeof(Unexpected)};
  if (unexpected_bytes_ > share * slot_bytes_) set_paused(cell.tag, true);
  release(cell);
}

SharedLink::Unexpected* SharedLink::oldest_unexpected(int tag) {
  const auto queue = unexpected_.find(tag);
  return queue == unexpected_.end() || queue->second.empty() ? nullptr : &queue->second.front();
}

void SharedLink::drop_oldest_unexpected(int tag) {
  const auto queue = unexpected_.find(tag);
  unexpected_bytes_ -= std::ssize(queue->second.front().bytes) + std::int64_t{sizeof(Unexpected)};
  queue->second.pop_front();
  if (!queue->second.empty()) return;
  unexpected_.erase(queue);
  set_paused(tag, false);
}

void SharedLink::set_paused(int tag, bool is_paused) {
  const std::size_t word = word_of(paused_, tag);
  if (((paused_[word] & bit_of(tag)) != 0) == is_paused) return;
  paused_[word] ^= bit_of(tag);
  own_->paused[word].store(paused_[word], std::memory_order_relaxed);
}

}  // namespace dtpack::detail
