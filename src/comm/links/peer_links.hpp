#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "comm/links/transport.hpp"
#include "comm/schedule/peer_data.hpp"
#include "comm/shared_memory/node_peers.hpp"

namespace dtpack::detail {

/// The way of fragments to each rank of one Comm: shared memory where there is any, and otherwise
/// the transport. No call waits, and all throw `aborted` for a peer that is lost.
class PeerLinks {
 public:
  /// Schedules use the shared memory themselves, with the tags below this one.
  static constexpr int schedule_tags = 1 << 30;
  [[nodiscard]] static int tag_of_channel(int tag) { return schedule_tags + tag; }
  [[nodiscard]] static int tag_of_message(int tag) { return -1 - tag; }

  /// `members` has the transport's rank for each of the Comm's, and `comm` is its name there.
  PeerLinks(NodePeers& near, std::shared_ptr<TransportLinks> far, std::vector<int> members,
            std::uint64_t comm)
      : near_(near), far_(std::move(far)), members_(std::move(members)), comm_(comm) {}
  PeerLinks(const PeerLinks&) = delete;
  PeerLinks& operator=(const PeerLinks&) = delete;
  ~PeerLinks() { far_->forget(comm_); }

  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] bool is_near(int peer) const { return near_.link_to(peer) != nullptr; }

  /// The size of the fragments for a message of `bytes`. It is a multiple of 16.
  [[nodiscard]] std::int64_t fragment_bytes(int peer, std::int64_t bytes) const {
    if (!is_near(peer)) return tuning::frame_bytes;
    return std::min(best_fragment_bytes(bytes), near_.slot_bytes()) / 16 * 16;
  }

  /// Has `fill` write the fragment if there is room, and then gives its number for `has_sent`.
  template <class Fill>
  std::optional<std::uint64_t> try_send(std::string_view call, int peer, int tag,
                                        std::int64_t bytes, bool is_continued, const Fill& fill) {
    near_.require_same_process(call);
    SharedLink* const link = near_.link_to(peer);
    if (link == nullptr)
      return far_->try_send(call, members_[peer], {comm_, tag}, bytes, is_continued, fill);
    const auto write = [&](std::byte* place, bool /*is_cached*/) { fill(place); };
    if (link->try_send(tag, bytes, is_continued, write)) return 0;
    if (near_.is_gone(peer)) fail_as_gone(call, peer);
    return std::nullopt;
  }
  /// Whether the fragment would arrive even if this process ended.
  [[nodiscard]] bool has_sent(std::string_view call, int peer, std::uint64_t fragment) {
    return fragment == 0 || far_->has_sent(call, members_[peer], fragment);
  }

  /// As SharedLink's.
  template <class Take>
  bool try_receive(std::string_view call, int peer, int tag, const Take& take) {
    near_.require_same_process(call);
    SharedLink* const link = near_.link_to(peer);
    if (link == nullptr) return far_->try_receive(call, members_[peer], {comm_, tag}, take);
    if (link->try_receive(tag, take)) return true;
    // It may have sent the fragment just before it left.
    if (near_.is_gone(peer) && link->has_none(tag)) fail_as_gone(call, peer);
    return false;
  }

  /// For a poll that has had to give up. What it waits for may need this core: the transport's
  /// threads, or another rank.
  void yield_if_crowded() const {
    if (near_.lack_cores() || !near_.are_all_ranks()) std::this_thread::yield();
  }

  /// As Backend's. Nothing would wake it for a fragment in shared memory.
  bool rest() {
    if (near_.empty()) far_->wait_for_news();
    return near_.empty();
  }

 private:
  [[noreturn]] static void fail_as_gone(std::string_view call, int peer) {
    fail(ErrorCode::aborted, call, ": rank ", peer,
         ", for which this one waits, has died or has freed its communicator");
  }

  NodePeers& near_;
  std::shared_ptr<TransportLinks> far_;
  std::vector<int> members_;
  std::uint64_t comm_;
};

}  // namespace dtpack::detail
