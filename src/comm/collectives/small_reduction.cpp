#include "comm/collectives/small_reduction.hpp"

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"
#include "comm/collectives/hypercube.hpp"

namespace dtpack::detail {
namespace {

using Form = PartialResults::Form;

constexpr std::int64_t vote_bytes = sizeof(ShortVote);
constexpr std::int64_t slot_alignment = 16;
static_assert(vote_bytes % slot_alignment == 0, "any type must be aligned after a vote");

}  // namespace

std::int64_t SmallReduction::capacity(int ranks) {
  return tuning::small_reduction_round_bytes / std::min(ranks, tuning::direct_max_ranks);
}

SmallReduction::SmallReduction(Schedule& schedule, bool has_vote, const Reduction& reduction,
                               std::int64_t count)
    : schedule_(schedule), header_bytes_(has_vote ? vote_bytes : 0) {
  const int ranks = schedule.ranks();
  const bool is_direct = sends_directly(ranks);
  const bool is_queued = schedule.comm().stream_library() != nullptr;
  own_slot_ = is_direct ? schedule.rank() : 0;
  message_bytes_ =
      header_bytes_ + count * (is_direct ? reduction.wire_bytes() : reduction.partial_bytes());
  const NodePeers* const node = schedule.node_peers();
  const bool may_overrun = has_vote && !is_queued && (node == nullptr || !node->are_all_ranks());
  const std::int64_t room = may_overrun ? header_bytes_ + capacity(ranks) : message_bytes_;
  slot_bytes_ = divide_up(room, slot_alignment) * slot_alignment;

  const std::int64_t bytes = slot_bytes_ * (is_direct ? ranks : 2);
  if (count > 0 && schedule.placement().gpu) {
    // Kernels reach pinned memory, where the host can read the votes beside their data.
    memory_ = is_queued ? Memory::device : Memory::pinned;
    slots_ = schedule.scratch(bytes, memory_);
  } else {
    slots_ = static_cast<std::byte*>(schedule.arena()->allocate(bytes, slot_alignment));
  }
  if (count > 0)
    partial_.emplace(schedule, reduction, count, is_direct ? result() : nullptr, memory_);
}

void SmallReduction::add_steps(const ShortVote& vote) {
  votes_ = vote;
  write_votes();
  sends_directly(schedule_.ranks()) ? add_direct_steps() : add_doubling_steps();
}

Round& SmallReduction::add_round() {
  const Contents with_terms = header_bytes_ > 0 ? Contents::vote : Contents::data;
  Round& round = detail::add_round(schedule_, partial_ ? with_terms : Contents::records);
  if (header_bytes_ > 0) round.allow_other_sizes();
  return round;
}

void SmallReduction::send(Round& round, int peer) const {
  round.send(peer, slot(own_slot_), message_bytes_);
}

void SmallReduction::receive(Round& round, int peer, int into) const {
  round.receive(peer, slot(into), header_bytes_ > 0 ? slot_bytes_ : message_bytes_);
}

void SmallReduction::add_vote_in(int index) {
  if (header_bytes_ == 0) return;
  ShortVote vote;
  std::memcpy(&vote, slot(index), sizeof vote);
  votes_ += vote;
}

void SmallReduction::write_votes() const {
  if (header_bytes_ > 0) std::memcpy(slot(own_slot_), &votes_, sizeof votes_);
}

void SmallReduction::add_direct_steps() {
  const int ranks = schedule_.ranks();
  Round& round = add_round();
  for (int step = 1; step < ranks; ++step) {
    const int peer = (own_slot_ + step) % ranks;
    send(round, peer);
    receive(round, peer, peer);
  }
  schedule_.then([this, ranks] {
    for (int rank = 0; rank < ranks; ++rank) {
      if (rank != own_slot_) add_vote_in(rank);
    }
    if (!partial_) return;
    partial_->load(array_in(0), Form::wire);
    for (int rank = 1; rank < ranks; ++rank) partial_->combine(array_in(rank), Form::wire);
    partial_->finish(result());
  });
}

// Slot 0 holds what this rank knows, and slot 1 what has just arrived.
void SmallReduction::add_doubling_steps() {
  const Hypercube cube(schedule_.ranks());
  const int rank = schedule_.rank();
  const std::optional<int> partner = cube.partner_of(rank);
  if (partial_) {
    schedule_.then([this] {
      partial_->load(array_in(0), Form::wire);
      partial_->store(array_in(0), Form::partial);
    });
  }
  if (partner && cube.stands_aside(rank)) {
    Round& round = add_round();
    send(round, *partner);
    receive(round, *partner, 1);
    schedule_.then([this] {
      votes_ = {};
      add_vote_in(1);
      if (partial_) partial_->load(array_in(1), Form::partial);
    });
  } else {
    if (partner) {
      receive(add_round(), *partner, 1);
      add_combination(true);
    }
    const int corner = cube.corner_of(rank);
    for (int distance = 1; distance < cube.corners(); distance *= 2) {
      Round& round = add_round();
      send(round, cube.rank_at(corner ^ distance));
      receive(round, cube.rank_at(corner ^ distance), 1);
      add_combination((corner & distance) == 0);
    }
    if (partner) send(add_round(), *partner);
  }
  if (partial_) schedule_.then([this] { partial_->finish(result()); });
}

// Both ends take the terms in one order, so that even a NaN has the same bits on both.
void SmallReduction::add_combination(bool is_own_first) {
  schedule_.then([this, is_own_first] {
    add_vote_in(1);
    write_votes();
    if (!partial_) return;
    if (!is_own_first) partial_->load(array_in(1), Form::partial);
    partial_->combine(array_in(is_own_first ? 1 : 0), Form::partial);
    partial_->store(array_in(0), Form::partial);
  });
}

}  // namespace dtpack::detail
