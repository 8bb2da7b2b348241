#include "comm/schedule/pipeline.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace dtpack::detail {
namespace {

int slot_of(std::int64_t round) { return static_cast<int>(round % tuning::depth); }

}  // namespace

void Pipeline::arrange(Schedule& schedule) {
  const Placement& placement = schedule.placement();
  Memory staging = staging_memory(placement, schedule.comm());
  if (placement.gpu && (std::ranges::any_of(sends(), &PeerData::is_pageable) ||
                        std::ranges::any_of(receives(), &PeerData::is_pageable))) {
    staging = Memory::pinned;
  }
  schedule.reserve_chunks(
      inward_.arrange(placement, staging, outward_.arrange(placement, staging, 0)), staging);
  rounds_ = std::max(outward_.rounds(), inward_.rounds());
}

void Pipeline::begin(Schedule& schedule) {
  const Placement& placement = schedule.placement();
  outward_.begin(schedule.chunk_memory(), placement.stream);
  inward_.begin(schedule.chunk_memory(), placement.stream);
  posted_ = 0;
  completed_ = 0;
  refusing_peer_.reset();
  schedule.channel().begin(placement.kernels(), rounds_);
  while (posted_ < std::min<std::int64_t>(rounds_, tuning::depth)) post_next(schedule.channel());
  if (meanwhile) meanwhile();
}

bool Pipeline::advance(Schedule& schedule) {
  if (!std::exchange(is_running_, true)) begin(schedule);
  Channel& channel = schedule.channel();
  while (completed_ < rounds_) {
    const int slot = slot_of(completed_);
    if (!channel.complete(slot)) return false;
    look_at_sizes(schedule, slot);
    inward_.unpack_next(slot);
    ++completed_;
    if (posted_ < rounds_) post_next(channel);
  }
  is_running_ = false;
  if (!refusing_peer_) return true;
  schedule.end_in_step(std::make_exception_ptr(
      Error(ErrorCode::mismatch, std::string(schedule.call()) + ": rank " +
                                     std::to_string(*refusing_peer_) +
                                     " has refused its arguments, and sent no data")));
}

void Pipeline::post_next(Channel& channel) {
  const int slot = slot_of(posted_++);
  channel.post(slot, outward_.next_chunks(slot), inward_.next_chunks(slot));
}

void Pipeline::look_at_sizes(Schedule& schedule, int slot) {
  const std::span<const Chunk> expected = inward_.chunks_in(slot);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const std::int64_t bytes = schedule.channel().received_bytes(slot, i);
    if (bytes > 0) {
      require_size(schedule.call(), expected[i], bytes);
    } else {
      inward_.leave_out(expected[i].peer);
      refusing_peer_ = refusing_peer_.value_or(expected[i].peer);
    }
  }
}

void Pipeline::count(Traffic& traffic) const {
  traffic.rounds += rounds_ > 0 ? 1 : 0;
  traffic.messages += std::ssize(outward_.peers);
  for (const PeerData& data : outward_.peers) traffic.bytes += data.chunking.bytes;
}

Pipeline& add_pipeline(Schedule& schedule, std::vector<PeerData> sends,
                       std::vector<PeerData> receives) {
  auto& pipeline = schedule.make<Pipeline>();
  pipeline.sends() = std::move(sends);
  pipeline.receives() = std::move(receives);
  pipeline.arrange(schedule);
  schedule.add(pipeline);
  return pipeline;
}

}  // namespace dtpack::detail
