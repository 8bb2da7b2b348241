#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "comm/shared_memory/link.hpp"
#include "comm/shared_memory/segment.hpp"

namespace dtpack::detail {

/// A communicator's other ranks on this machine, and a link to each.
///
/// Two all-gathers connect them: of each rank's `introduction`, and then of what `attach` has
/// returned. The ranks of a machine share memory only if all of them can.
class NodePeers {
 public:
  /// What has kept a rank from it.
  struct Obstacle {
    enum class Stage : std::int32_t { none, create, reserve, map };
    Stage stage = Stage::none;
    std::int32_t error = 0;
  };

  struct Introduction {
    std::uint64_t machine = 0;
    std::uint64_t cores = 0;  ///< A hash of those that the rank may run on.
    SegmentAddress segment{};
    Obstacle obstacle{};
    std::int32_t has_gpus = 0;
    std::int32_t rank = -1;
  };

  /// Without `may_have_gpus`, no call on the communicator has device data.
  NodePeers(int rank, bool has_threads, bool may_have_gpus);

  [[nodiscard]] const Introduction& introduction() const { return own_; }
  [[nodiscard]] Obstacle attach(std::span<const Introduction> all) noexcept;
  void finish(std::span<const Obstacle> all) noexcept;

  // From then on.

  /// Null unless `rank` is one of them.
  [[nodiscard]] SharedLink* link_to(int rank) const {
    return links_by_rank_.empty() ? nullptr : links_by_rank_[rank];
  }
  [[nodiscard]] bool empty() const { return peers_.empty(); }
  [[nodiscard]] bool are_all_ranks() const { return std::ssize(peers_) + 1 == ranks_; }
  /// Whether any of them, or this rank, may have device data.
  [[nodiscard]] bool may_have_gpus() const { return may_have_gpus_; }
  /// Whether more of them run on this rank's cores than there are of those.
  [[nodiscard]] bool lack_cores() const { return lack_cores_; }
  [[nodiscard]] std::int64_t slot_bytes() const { return slot_bytes_; }
  /// The shared memory that this rank has taken.
  [[nodiscard]] std::int64_t bytes() const {
    return std::ssize(peers_) * half_bytes_ + slot_bytes_;
  }

  /// Memory of a slot's size that no peer touches, unless another thread has it.
  struct Draft {
    std::unique_lock<std::mutex> lock;
    std::byte* data = nullptr;
  };
  [[nodiscard]] Draft draft() { return {{draft_mutex_, std::try_to_lock}, draft_.get()}; }

  /// Refuses a forked child, which would take its parent's messages.
  void require_same_process(std::string_view call) const {
    if (forks_ != forks.load(std::memory_order_relaxed)) fail_as_forked(call);
  }
  /// For a long wait: makes room in the links, and throws if this rank is waiting for one that is
  /// gone. It is cheap enough to come every microsecond.
  void watch(std::string_view call);

  /// For a wait that concerns `rank` alone: whether that has died or has freed the communicator. It
  /// is as cheap, and so may be late. What that rank has sent is then in the link.
  [[nodiscard]] bool is_gone(int rank);

  /// Whom they reach, or why not, for `explain`.
  [[nodiscard]] std::string describe() const;

 private:
  struct Peer {
    Peer(int its_rank, const SegmentAddress& address) : rank(its_rank), segment(address) {}

    int rank;
    SegmentAddress segment;
    Mapping own_half;
    Mapping other_half;
    std::optional<SharedLink> link;
    bool was_gone = false;  ///< At the last look.
    // For `is_gone`.
    bool has_ended = false;
    std::chrono::steady_clock::time_point last_asked{};
  };

  [[noreturn]] static void fail_as_forked(std::string_view call);
  void find_peers(std::span<const Introduction> all);
  void map_halves();

  /// How many lie between this process and the first that has made such an object.
  static inline std::atomic<int> forks = 0;

  int forks_ = forks;
  int rank_;
  int ranks_ = 0;
  bool has_threads_;
  bool may_have_gpus_;
  bool lack_cores_ = false;
  int core_count_ = 0;
  Introduction own_;
  std::optional<Segment> segment_;
  std::int64_t slot_bytes_ = 0;
  std::int64_t half_bytes_ = 0;
  std::deque<Peer> peers_;  ///< In the order of their ranks.
  std::vector<SharedLink*> links_by_rank_;

  std::mutex draft_mutex_;
  Mapping draft_;

  Obstacle obstacle_;
  int obstructed_rank_ = 0;

  std::mutex watch_mutex_;
  std::chrono::steady_clock::time_point last_look_;
};

}  // namespace dtpack::detail
