#include "comm/schedule/chunk_stager.hpp"

#include <utility>

#include "dtpack/inspect.hpp"

namespace dtpack::detail {
namespace {

/// Each period goes in messages of its own, so each may lie anywhere.
bool goes_in_place(const PeerData& data, Memory staging) {
  if (data.route != Route::automatic) return data.route == Route::datatype;
  return data.is_independent() && std::ranges::all_of(data.views, [&](const View& view) {
           return view.size() == data.chunking.period_bytes && is_one_array(view, staging);
         });
}

}  // namespace

std::int64_t ChunkStager::arrange(const Placement& placement, Memory staging, std::int64_t offset) {
  progress_.clear();
  progress_.reserve(peers.size());
  together_.reset();
  together_views_.clear();
  rounds_ = 0;
  for (const PeerData& data : peers) {
    Progress& progress = progress_.emplace_back();
    rounds_ = std::max(rounds_, data.chunking.rounds());
    if (goes_in_place(data, staging)) continue;
    progress.staged.emplace(data.views, data.is_pageable() ? Placement() : placement,
                            StagingOptions{.memory = staging,
                                           .must_stage = true,
                                           .operation = data.operation,
                                           .in_order = data.operation.op != Op::replace});
  }

  const bool is_one_launch = suits_one_launch();
  const std::int64_t alignment = is_one_launch ? 1 : tuning::chunk_alignment;
  together_offset_ = offset;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    if (!progress_[i].staged || peers[i].local != nullptr) continue;
    const Chunking& chunking = peers[i].chunking;
    for (int slot = 0; slot < std::min<std::int64_t>(tuning::depth, chunking.rounds()); ++slot) {
      progress_[i].slot_offsets[slot] = offset;
      offset += divide_up(chunking.chunk_bytes, alignment) * alignment;
    }
    if (is_one_launch)
      together_views_.insert(together_views_.end(), peers[i].views.begin(), peers[i].views.end());
  }
  if (is_one_launch) {
    together_.emplace(together_views_, placement,
                      StagingOptions{.memory = staging, .must_stage = true});
  }
  return divide_up(offset, tuning::chunk_alignment) * tuning::chunk_alignment;
}

bool ChunkStager::suits_one_launch() const {
  std::int64_t staged_peers = 0;
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    if (!progress_[i].staged) continue;
    const PeerData& data = peers[i];
    if (!progress_[i].staged->placement().gpu || !data.is_independent() ||
        data.chunking.chunk_bytes != data.chunking.bytes)
      return false;
    ++staged_peers;
    bytes += data.chunking.bytes;
  }
  return staged_peers > 1 && bytes <= staged_peers * tuning::one_launch_max_peer_bytes;
}

void ChunkStager::begin(std::byte* scratch, Stream stream) {
  scratch_ = scratch;
  is_together_moved_ = false;
  leaves_any_out_ = false;
  if (together_) together_->set_stream(stream);
  for (Progress& progress : progress_) {
    if (progress.staged) progress.staged->set_stream(stream);
    progress.posted = 0;
    progress.moved = 0;
  }
}

std::span<const Chunk> ChunkStager::next_chunks(int slot) {
  if (direction_ == Direction::pack) move_next(slot);
  std::vector<Chunk>& chunks = chunks_[slot];
  chunks.clear();
  slices_.clear();
  for (std::size_t i = 0; i < peers.size(); ++i) {
    const PeerData& data = peers[i];
    Progress& progress = progress_[i];
    if (progress.posted == data.chunking.bytes || data.local != nullptr) continue;
    const ByteRange chunk = data.chunking.chunk_at(progress.posted);
    chunks.push_back(progress.staged
                         ? Chunk{data.peer, chunk.length, scratch_ + progress.slot_offsets[slot]}
                         : chunk_in_place(data, chunk));
    progress.posted += chunk.length;
  }
  return chunks;
}

void ChunkStager::leave_out(int peer) {
  leaves_any_out_ = true;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    if (peers[i].peer == peer) progress_[i].moved = peers[i].chunking.bytes;
  }
}

void ChunkStager::unpack_next(int slot) { move_next(slot); }

Chunk ChunkStager::chunk_in_place(const PeerData& data, ByteRange chunk) {
  const std::int64_t period_bytes = data.views.front().size();
  const View& view = data.views[chunk.offset / period_bytes];
  const std::int64_t offset = chunk.offset % period_bytes;
  if (data.route != Route::datatype)
    return {data.peer, chunk.length, ViewAccess::lowest_pointer(view) + offset};
  if (chunk.length == view.size()) return {data.peer, chunk.length, nullptr, &view};
  slices_.emplace_front(view.data(), slice(view.type(), offset, chunk.length), 1,
                        ViewOptions{.memory = view.memory()});
  return {data.peer, chunk.length, nullptr, &slices_.front()};
}

void ChunkStager::move_next(int slot) {
  if (together_ && !leaves_any_out_) {
    if (std::exchange(is_together_moved_, true)) return;
    return together_->move(direction_, {0, together_->size()}, scratch_ + together_offset_);
  }
  for (std::size_t i = 0; i < peers.size(); ++i) {
    Progress& progress = progress_[i];
    if (!progress.staged || progress.moved == peers[i].chunking.bytes) continue;
    const ByteRange chunk = peers[i].chunking.chunk_at(progress.moved);
    progress.moved += chunk.length;
    std::byte* const local = peers[i].local;
    progress.staged->move(
        direction_, chunk,
        local != nullptr ? local + chunk.offset : scratch_ + progress.slot_offsets[slot]);
  }
}

}  // namespace dtpack::detail
