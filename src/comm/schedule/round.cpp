#include "comm/schedule/round.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fail.hpp"
#include "comm/schedule/peer_data.hpp"

namespace dtpack::detail {

Round& Round::send(int peer, const void* data, std::int64_t bytes) {
  sends_.push_back({{peer, bytes, static_cast<std::byte*>(const_cast<void*>(data))}});
  return *this;
}

Round& Round::receive(int peer, void* data, std::int64_t bytes) {
  receives_.push_back({{peer, bytes, static_cast<std::byte*>(data)}});
  return *this;
}

void Round::choose_ways(const Schedule& schedule, Transfers& transfers) {
  for (Transfer& transfer : transfers) {
    transfer.link = schedule.link_to(transfer.chunk.peer, contents_);
    transfer.moved = 0;
    if (transfer.link != nullptr) {
      ++linked_;
    } else {
      posted_.push_back(transfer.chunk);
    }
  }
}

void Round::begin(Schedule& schedule) {
  posted_.clear();
  linked_ = 0;
  choose_ways(schedule, sends_);
  posted_sends_ = posted_.size();
  choose_ways(schedule, receives_);
  const bool follows_kernels = contents_ != Contents::records && schedule.placement().gpu;
  if (follows_kernels && linked_ > 0) schedule.placement().wait();
  if (posted_.empty()) return;
  Channel& channel = schedule.channel(contents_);
  channel.begin(follows_kernels ? schedule.placement().kernels() : std::nullopt, 1);
  channel.post(0, std::span(posted_).first(posted_sends_),
               std::span(posted_).subspan(posted_sends_));
}

template <class Move>
bool Round::for_each_linked(Transfers& transfers, const Move& move) {
  bool has_moved = false;
  const SharedLink* busy = nullptr;
  for (Transfer& transfer : transfers) {
    if (transfer.link != nullptr && transfer.link != busy && move(transfer)) has_moved = true;
    busy = transfer.link;
  }
  return has_moved;
}

bool Round::advance(Schedule& schedule) {
  if (!std::exchange(is_running_, true)) begin(schedule);
  for (bool has_moved = true; has_moved && linked_ > 0;) {
    has_moved =
        for_each_linked(sends_, [&](Transfer& one) { return send_fragment(schedule, one); });
    has_moved |=
        for_each_linked(receives_, [&](Transfer& one) { return receive_fragment(schedule, one); });
  }
  if ((!posted_.empty() && !schedule.channel(contents_).complete(0)) || linked_ > 0) return false;
  is_running_ = false;
  for (std::size_t i = posted_sends_; i < posted_.size() && !allows_other_sizes_; ++i) {
    require_size(schedule.call(), posted_[i],
                 schedule.channel(contents_).received_bytes(0, i - posted_sends_));
  }
  return true;
}

bool Round::send_fragment(const Schedule& schedule, Transfer& transfer) {
  const Chunk& chunk = transfer.chunk;
  const std::int64_t left = chunk.bytes - transfer.moved;
  const std::int64_t bytes =
      std::min({left, best_fragment_bytes(chunk.bytes), transfer.link->slot_bytes()});
  const auto fill = [&](std::byte* place, bool /*is_cached*/) {
    std::memcpy(place, chunk.data + transfer.moved, bytes);
  };
  if (!transfer.link->try_send(schedule.tag(), bytes, bytes < left, fill)) return false;
  transfer.moved += bytes;
  if (bytes == left) finish(transfer);
  return true;
}

bool Round::receive_fragment(const Schedule& schedule, Transfer& transfer) {
  const Chunk& chunk = transfer.chunk;
  return transfer.link->try_receive(schedule.tag(), [&](const SharedLink::Fragment& fragment) {
    const std::int64_t offset = transfer.moved;
    transfer.moved += std::ssize(fragment.bytes);
    if (const std::int64_t end = std::min(transfer.moved, chunk.bytes); end > offset)
      std::memcpy(chunk.data + offset, fragment.bytes.data(), end - offset);
    if (fragment.is_continued) return true;
    if (!allows_other_sizes_) require_size(schedule.call(), chunk, transfer.moved);
    finish(transfer);
    return true;
  });
}

void Round::finish(Transfer& transfer) {
  transfer.link = nullptr;
  --linked_;
}

void Round::count(Traffic& traffic) const {
  traffic.rounds += sends_.empty() && receives_.empty() ? 0 : 1;
  traffic.messages += std::ssize(sends_);
  for (const Transfer& transfer : sends_) traffic.bytes += transfer.chunk.bytes;
}

Round& add_round(Schedule& schedule, Contents contents) {
  Round& round = schedule.make<Round>(schedule.arena(), contents);
  schedule.add(round);
  return round;
}

}  // namespace dtpack::detail
