// The messages between two ranks that share memory.
//
// Each rank has a ring of cells, in which it announces its messages, and a short message lies in
// its cell. A longer one lies in a slot. The slots belong to the pair, and one that brings a
// message stays with the receiver, for the next that it sends. Its cache lines are then in that
// rank's cache already, and taking lines back from another core costs more than the copy does. A
// rank hands back what it holds beyond its share.
//
// All operations share the link. One that finds another's message in its way moves that to the
// heap, and once there is much of it there, asks the sender to pause that operation.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <vector>

#include "comm/tuning.hpp"
#include "host/tuning.hpp"

namespace dtpack::detail {

/// One rank's end. No call waits, and any thread may make them.
class SharedLink {
 public:
  /// A message as its receiver sees it. Its bytes are aligned to 16.
  struct Fragment {
    std::span<std::byte> bytes;
    bool is_continued;  ///< As its sender has said.
  };

  /// The size of the slots with which a rank's half takes at most `bytes`. It may be 0.
  [[nodiscard]] static std::int64_t slot_bytes_within(std::int64_t bytes);
  [[nodiscard]] static std::int64_t half_bytes(std::int64_t slot_bytes);

  /// Both halves begin as zeros, and outlive it. Exactly one of the two ends `is_first`.
  SharedLink(std::byte* own_half, std::byte* other_half, std::int64_t slot_bytes, bool is_first,
             bool has_threads);

  [[nodiscard]] std::int64_t slot_bytes() const { return slot_bytes_; }

  /// If there is room for at most `slot_bytes()`, has `fill(place, is_cached)` write them, and
  /// sends them. `is_cached` says whether this rank was the last to touch the place.
  template <class Fill>
  bool try_send(int tag, std::int64_t bytes, bool is_continued, const Fill& fill) {
    const Turn turn(*this);
    if (!turn || !has_room(tag, bytes)) return false;
    // The peer polls the cell, so each store there might have to fetch its line again.
    alignas(line_bytes) std::array<std::byte, cell_capacity> draft;  // NOLINT(*-member-init)
    if (bytes > cell_capacity) {
      fill(slot_at(free_[free_count_ - 1]), free_count_ > cold_count_);
    } else if (bytes > 0) {
      fill(draft.data(), true);
    }
    announce(tag, bytes, is_continued, draft.data());
    return true;
  }

  /// Shows the next message of `tag`, if that has come, to `take`, which says whether it has taken
  /// it. Otherwise it stays the next.
  template <class Take>
  bool try_receive(int tag, const Take& take) {
    const Turn turn(*this);
    if (!turn) return false;
    if (Unexpected* const early = unexpected_.empty() ? nullptr : oldest_unexpected(tag)) {
      if (!take(Fragment{early->bytes, early->is_continued})) return false;
      drop_oldest_unexpected(tag);
      return true;
    }
    Cell* const cell = find(tag);
    if (cell == nullptr || !take(Fragment{bytes_of(*cell), cell->is_continued})) return false;
    release(*cell);
    return true;
  }

  /// Whether it is certain that no message of `tag` has come. It is not while another thread is
  /// here.
  [[nodiscard]] bool has_none(int tag) {
    const Turn turn(*this);
    return turn && oldest_unexpected(tag) == nullptr && find(tag) == nullptr;
  }

  /// Moves what has come to the heap, so that the peer can send more.
  void make_room();

  /// Whether a call has had to give up for want of the peer, since this was last asked.
  [[nodiscard]] bool take_was_awaited() {
    return was_awaited_.exchange(false, std::memory_order_relaxed);
  }
  /// Tells the peer that this rank has lost another, so that it need not wait for this one.
  void report_loss() { own_->has_lost_a_peer.store(true, std::memory_order_release); }
  [[nodiscard]] bool has_loss_reported() const {
    return other_->has_lost_a_peer.load(std::memory_order_acquire);
  }

 private:
  static constexpr std::int64_t line_bytes = host::cache_line_bytes;
  static constexpr std::int64_t cell_capacity = 240;
  static constexpr int share = tuning::slots_for_each_rank;
  static constexpr std::uint32_t cell_count = 15;
  static constexpr int pause_words = 7;

  struct Cell {
    std::atomic<std::uint32_t> number;  ///< Of the message, from 1 on. It is written last.
    std::int32_t tag;
    std::int32_t size;
    std::uint8_t slot;
    bool is_continued;
    alignas(16) std::array<std::byte, cell_capacity> bytes;
  };

  /// What only one of the two ranks writes. Its slots follow it.
  struct Half {
    // The other rank reads these two only when it runs out of room.
    std::atomic<std::uint32_t> received;
    /// A bit for each tag, or for several: so a receiver that waits always clears its own.
    std::array<std::atomic<std::uint64_t>, pause_words> paused;

    /// A slot's bit flips when it is handed back. Where data flows both ways that never happens, so
    /// this line stays in the other rank's cache.
    alignas(2 * line_bytes) std::atomic<std::uint32_t> handed_back;
    std::atomic<bool> has_lost_a_peer;

    alignas(sizeof(Cell)) std::array<Cell, cell_count> cells;
  };
  static_assert(sizeof(Half) == 4096 && 2 * share <= 32);

  struct Unexpected {
    std::vector<std::byte> bytes;
    bool is_continued;
  };

  /// Keeps other threads out. A thread that finds one inside gives up, as its caller polls anyway.
  class Turn {
   public:
    explicit Turn(SharedLink& link)
        : link_(link),
          is_own_(!link.has_threads_ || !link.is_busy_.exchange(true, std::memory_order_acquire)) {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      if (is_own_) link_.is_busy_.store(false, std::memory_order_release);
    }
    explicit operator bool() const { return is_own_; }

   private:
    SharedLink& link_;
    bool is_own_;
  };

  [[nodiscard]] std::byte* slot_at(int slot) const {
    return slots_[slot / share] + slot % share * slot_bytes_;
  }
  [[nodiscard]] std::span<std::byte> bytes_of(Cell& cell) const {
    return {cell.size > cell_capacity ? slot_at(cell.slot) : cell.bytes.data(),
            static_cast<std::size_t>(cell.size)};
  }

  [[nodiscard]] bool has_room(int tag, std::int64_t bytes);
  void read_receipts();
  void take_back_slots();
  void announce(int tag, std::int64_t bytes, bool is_continued, const std::byte* draft);

  [[nodiscard]] Cell* next_arrival() const;
  [[nodiscard]] Cell* find(int tag);
  void release(const Cell& cell);
  void keep_or_hand_back(std::uint8_t slot);
  void set_arrivals_aside();
  void set_aside(Cell& cell);
  [[nodiscard]] Unexpected* oldest_unexpected(int tag);
  void drop_oldest_unexpected(int tag);
  void set_paused(int tag, bool is_paused);

  Half* own_;
  Half* other_;
  std::array<std::byte*, 2> slots_;  ///< The first end's, and the second's.
  std::int64_t slot_bytes_;
  bool has_threads_;
  std::atomic<bool> is_busy_ = false;
  std::atomic<bool> was_awaited_ = false;

  std::int64_t refusals_ = 0;  ///< Of a send, in a row.
  std::uint32_t sent_ = 0;
  std::uint32_t received_ = 0;
  std::uint32_t send_cell_ = 0;
  std::uint32_t receive_cell_ = 0;
  /// The slots that this rank holds, as a stack. The peer was the last to touch the lowest.
  std::array<std::uint8_t, 2 * share> free_{};
  int free_count_ = share;
  int cold_count_ = 0;

  // The peer's receipts as they were last read, and what this rank has written in its own.
  std::uint32_t their_received_ = 0;
  std::uint32_t their_handed_back_ = 0;
  std::array<std::uint64_t, pause_words> their_paused_{};
  std::uint32_t handed_back_ = 0;
  std::array<std::uint64_t, pause_words> paused_{};

  std::map<int, std::deque<Unexpected>> unexpected_;
  std::int64_t unexpected_bytes_ = 0;
};

}  // namespace dtpack::detail
