#include "comm/schedule/pipeline.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

namespace dtpack::detail {
namespace {

using Progress = ChunkStager::Progress;

int slot_of(std::int64_t round) { return static_cast<int>(round % tuning::depth); }

}  // namespace

void Pipeline::arrange(Schedule& schedule) {
  const Placement& placement = schedule.placement();
  Memory staging = staging_memory(placement, schedule.comm());
  const auto needs_cpu = [&](const PeerData& data) {
    return data.is_pageable() || data.link_in(schedule) != nullptr;
  };
  if (placement.gpu &&
      (std::ranges::any_of(sends(), needs_cpu) || std::ranges::any_of(receives(), needs_cpu))) {
    staging = Memory::pinned;
  }
  schedule.reserve_chunks(
      inward_.arrange(schedule, staging, outward_.arrange(schedule, staging, 0)), staging);
}

void Pipeline::begin(Schedule& schedule) {
  has_channel_ = outward_.begin(schedule);
  has_channel_ |= inward_.begin(schedule);
  rounds_ = std::max(outward_.count_rounds(schedule, has_channel_),
                     inward_.count_rounds(schedule, has_channel_));
  posted_ = 0;
  arrived_ = 0;
  completed_ = 0;
  if (has_channel_) {
    schedule.channel().begin(schedule.placement().kernels(), rounds_);
    while (posted_ < std::min<std::int64_t>(rounds_, tuning::depth)) post_next(schedule.channel());
  }
  if (!meanwhile) return;
  while (outward_.move_fragments(outward_) == Progress::some) {
  }
  meanwhile();
}

bool Pipeline::advance(Schedule& schedule) {
  if (!std::exchange(is_running_, true)) begin(schedule);
  // Sends and receives take turns, so that a slot is filled again while it is in the cache.
  for (;;) {
    const std::array steps{outward_.move_fragments(outward_), inward_.move_fragments(outward_),
                           advance_round(schedule)};
    if (std::ranges::count(steps, Progress::done) == std::ssize(steps)) break;
    if (std::ranges::count(steps, Progress::some) == 0) return false;
  }
  is_running_ = false;
  const std::optional<int> refusing_peer = inward_.refusing_peer();
  if (!refusing_peer) return true;
  schedule.end_in_step(std::make_exception_ptr(
      Error(ErrorCode::mismatch, std::string(schedule.call()) + ": rank " +
                                     std::to_string(*refusing_peer) +
                                     " has refused its arguments, and sent no data")));
}

Progress Pipeline::advance_round(Schedule& schedule) {
  if (completed_ == rounds_) return Progress::done;
  const int slot = slot_of(completed_);
  if (has_channel_ && arrived_ == completed_) {
    if (!schedule.channel().complete(slot)) return Progress::none;
    look_at_sizes(schedule, slot);
    ++arrived_;
  }
  if (const Progress progress = inward_.unpack_next(slot); progress != Progress::done)
    return progress;
  ++completed_;
  if (has_channel_ && posted_ < rounds_) post_next(schedule.channel());
  return Progress::some;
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
    }
  }
}

void Pipeline::count(Traffic& traffic) const {
  traffic.rounds += outward_.peers.empty() && inward_.peers.empty() ? 0 : 1;
  traffic.messages += std::ssize(outward_.peers);
  for (const PeerData& data : outward_.peers) traffic.bytes += data.chunking.bytes;
}

Pipeline& add_pipeline(Schedule& schedule, std::vector<PeerData> sends,
                       std::vector<PeerData> receives) {
  auto& pipeline = schedule.make<Pipeline>(schedule.arena());
  pipeline.sends() = std::move(sends);
  pipeline.receives() = std::move(receives);
  pipeline.arrange(schedule);
  schedule.add(pipeline);
  return pipeline;
}

}  // namespace dtpack::detail
