#include "comm/shared_memory/node_peers.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <system_error>

#include "base/fail.hpp"
#include "comm/tuning.hpp"

namespace dtpack::detail {
namespace {

using Stage = NodePeers::Obstacle::Stage;

template <class Work>
NodePeers::Obstacle obstacle_to(Stage stage, const Work& work) noexcept {
  try {
    work();
    return {};
  } catch (const std::system_error& error) {
    return {stage, error.code().value()};
  } catch (const std::bad_alloc&) {
    return {stage, ENOMEM};
  }
}

}  // namespace

NodePeers::NodePeers(int rank, bool has_threads, bool may_have_gpus)
    : rank_(rank), has_threads_(has_threads), may_have_gpus_(may_have_gpus) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  own_.rank = rank;
  own_.has_gpus = may_have_gpus ? 1 : 0;
  if (cpu_set_t cores; sched_getaffinity(0, sizeof cores, &cores) == 0) {
    core_count_ = CPU_COUNT(&cores);
    own_.cores = std::hash<std::string_view>()({reinterpret_cast<char*>(&cores), sizeof cores});
  }
  own_.obstacle = obstacle_to(Stage::create, [&] {
    own_.machine = machine_id();
    own_.segment = segment_.emplace().address();
  });
}

NodePeers::Obstacle NodePeers::attach(std::span<const Introduction> all) noexcept {
  ranks_ = static_cast<int>(all.size());
  if (own_.obstacle.stage != Stage::none) return own_.obstacle;
  const Obstacle obstacle = obstacle_to(Stage::reserve, [&] {
    find_peers(all);
    if (peers_.empty()) return;
    if (slot_bytes_ == 0) throw std::system_error(E2BIG, std::generic_category());
    segment_->reserve(bytes());
  });
  const auto has_none = [&](const Peer& peer) { return peer.segment.descriptor < 0; };
  if (obstacle.stage != Stage::none || peers_.empty() || std::ranges::any_of(peers_, has_none))
    return obstacle;
  return obstacle_to(Stage::map, [&] { map_halves(); });
}

void NodePeers::find_peers(std::span<const Introduction> all) {
  int on_own_cores = 0;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (all[rank].machine != own_.machine) continue;
    if (all[rank].cores == own_.cores) ++on_own_cores;
    if (all[rank].has_gpus != 0) may_have_gpus_ = true;
    if (rank != rank_) peers_.emplace_back(rank, all[rank].segment);
  }
  if (peers_.empty()) return;
  lack_cores_ = core_count_ > 0 && on_own_cores > core_count_;
  const std::int64_t for_links = tuning::most_shared_bytes - tuning::largest_slot_bytes;
  slot_bytes_ = SharedLink::slot_bytes_within(for_links / std::ssize(peers_));
  half_bytes_ = SharedLink::half_bytes(slot_bytes_);
}

// A rank's segment has a half for each of its peers, in their order, and then the draft.
void NodePeers::map_halves() {
  const auto below = std::ranges::count_if(peers_, [&](Peer& peer) { return peer.rank < rank_; });
  links_by_rank_.resize(ranks_);
  draft_ = Segment::map(own_.segment, std::ssize(peers_) * half_bytes_, slot_bytes_);
  for (std::int64_t index = 0; Peer & peer : peers_) {
    const std::int64_t index_there = peer.rank < rank_ ? below - 1 : below;
    peer.own_half = Segment::map(own_.segment, index++ * half_bytes_, half_bytes_);
    peer.other_half = Segment::map(peer.segment, index_there * half_bytes_, half_bytes_);
    links_by_rank_[peer.rank] = &peer.link.emplace(peer.own_half.get(), peer.other_half.get(),
                                                   slot_bytes_, rank_ < peer.rank, has_threads_);
  }
}

void NodePeers::finish(std::span<const Obstacle> all) noexcept {
  const auto note = [&](int rank) {
    if (obstacle_.stage != Stage::none) return;
    obstacle_ = all[rank];
    obstructed_rank_ = rank;
  };
  note(rank_);
  for (const Peer& peer : peers_) note(peer.rank);
  if (obstacle_.stage == Stage::none && !peers_.empty()) return;
  links_by_rank_.clear();
  peers_.clear();
  draft_.reset();
  segment_.reset();
}

void NodePeers::fail_as_forked(std::string_view call) {
  fail(ErrorCode::unsupported, call,
       ": this process was forked from a rank, and is not one itself");
}

// A peer may leave once its messages are in the link. So it counts as lost only if this rank has
// still had to wait for it after it was seen to be gone.
void NodePeers::watch(std::string_view call) {
  const std::unique_lock lock(watch_mutex_, std::try_to_lock);
  const auto now = std::chrono::steady_clock::now();
  if (!lock || now - last_look_ < tuning::watch_period) return;
  last_look_ = now;
  for (Peer& peer : peers_) {
    peer.link->make_room();
    if (!peer.link->take_was_awaited()) continue;
    const bool has_reported = peer.link->has_loss_reported();
    if (!peer.was_gone) {
      peer.was_gone = has_reported || peer.segment.is_gone();
      static_cast<void>(peer.link->take_was_awaited());
      continue;
    }
    for (Peer& other : peers_) other.link->report_loss();
    fail(ErrorCode::aborted, call, ": rank ", peer.rank, ", for which this one waits, has ",
         has_reported ? "lost another rank" : "died or has freed its communicator");
  }
}

bool NodePeers::is_gone(int rank) {
  const std::unique_lock lock(watch_mutex_, std::try_to_lock);
  if (!lock) return false;
  Peer& peer = *std::ranges::lower_bound(peers_, rank, {}, &Peer::rank);
  const auto now = std::chrono::steady_clock::now();
  if (!peer.has_ended && now - peer.last_asked >= tuning::watch_period) {
    peer.last_asked = now;
    peer.has_ended = peer.segment.is_gone();
  }
  return peer.has_ended;
}

std::string NodePeers::describe() const {
  if (!peers_.empty()) {
    return "used for " + std::to_string(peers_.size()) + " of the " + std::to_string(ranks_ - 1) +
           " other ranks, in " + std::to_string(bytes()) + " bytes";
  }
  const Obstacle obstacle = ranks_ > 0 ? obstacle_ : own_.obstacle;
  if (obstacle.stage == Stage::none) {
    return ranks_ > 0
               ? "not used: no other rank has this machine, user, PID namespace and DTPACK_HOST_ID"
               : "the first collective will set it up";
  }
  const std::string rank =
      "not used: rank " + std::to_string(ranks_ > 0 ? obstructed_rank_ : rank_);
  if (obstacle.error == E2BIG) return rank + " has too many peers on its machine";
  if (obstacle.error == EMFILE)
    return rank + " has it for " + std::to_string(tuning::most_segments) +
           " communicators already, or is at its limit of open files";
  const char* const failure = obstacle.stage == Stage::create ? " could not create it: "
                              : obstacle.stage == Stage::reserve
                                  ? " could not reserve it: "
                                  : " could not open a peer's memory through /proc: ";
  return rank + failure + std::generic_category().message(obstacle.error);
}

}  // namespace dtpack::detail
