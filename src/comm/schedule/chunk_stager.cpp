#include "comm/schedule/chunk_stager.hpp"

#include <utility>

#include "comm/schedule/schedule.hpp"
#include "dtpack/inspect.hpp"

namespace dtpack::detail {
namespace {

/// Each period goes in messages of its own, so each may lie anywhere.
bool goes_in_place(const PeerData& data, Memory staging) {
  if (data.views.empty()) return false;
  if (data.route != Route::automatic) return data.route == Route::datatype;
  return data.is_plain() && data.is_independent() &&
         std::ranges::all_of(data.views, [&](const View& view) {
           return view.size() == data.chunking.period_bytes && is_one_array(view, staging);
         });
}

}  // namespace

std::int64_t ChunkStager::arrange(const Schedule& schedule, Memory staging, std::int64_t offset) {
  const Placement& placement = schedule.placement();
  states_.clear();
  states_.reserve(peers.size());
  together_.reset();
  together_views_.clear();
  for (const PeerData& data : peers) {
    PeerState& state = states_.emplace_back();
    state.is_in_place = data.link_in(schedule) == nullptr && goes_in_place(data, staging);
    if (data.views.empty() || (state.is_in_place && placement.gpu)) continue;
    state.staged.emplace(data.views, data.is_pageable() ? Placement() : placement,
                         StagingOptions{.memory = staging,
                                        .must_stage = true,
                                        .operation = data.operation,
                                        .in_order = data.operation.op != Op::replace,
                                        .wire_types = data.wire_types,
                                        .weights = data.weights});
  }

  const bool is_one_launch = placement.gpu && suits_one_launch(schedule);
  const std::int64_t alignment = is_one_launch ? 1 : tuning::chunk_alignment;
  together_offset_ = offset;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    const PeerData& data = peers[i];
    const bool sends_nothing = data.views.empty() && direction_ == Direction::pack;
    const bool is_shared = data.link_in(schedule) != nullptr;
    if (states_[i].is_in_place || data.local != nullptr || sends_nothing ||
        (is_shared && !placement.gpu))
      continue;
    const Chunking& chunking = is_shared ? data.fragments.value() : data.chunking;
    for (int slot = 0; slot < std::min<std::int64_t>(tuning::depth, chunking.rounds()); ++slot) {
      states_[i].slot_offsets[slot] = offset;
      offset += divide_up(chunking.chunk_bytes, alignment) * alignment;
    }
    if (is_one_launch)
      together_views_.insert(together_views_.end(), data.views.begin(), data.views.end());
  }
  if (is_one_launch) {
    together_.emplace(together_views_, placement,
                      StagingOptions{.memory = staging, .must_stage = true});
  }
  return divide_up(offset, tuning::chunk_alignment) * tuning::chunk_alignment;
}

bool ChunkStager::suits_one_launch(const Schedule& schedule) const {
  std::int64_t staged_peers = 0;
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    if (!states_[i].staged) continue;
    const PeerData& data = peers[i];
    if (!states_[i].staged->placement().gpu || !data.is_plain() || !data.is_independent() ||
        data.link_in(schedule) != nullptr || data.chunking.chunk_bytes != data.chunking.bytes)
      return false;
    ++staged_peers;
    bytes += data.chunking.bytes;
  }
  return staged_peers > 1 && bytes <= staged_peers * tuning::one_launch_max_peer_bytes;
}

bool ChunkStager::begin(const Schedule& schedule) {
  scratch_ = schedule.chunk_memory();
  is_together_moved_ = false;
  leaves_any_out_ = false;
  turn_ = 0;
  const Stream stream = schedule.placement().stream;
  if (together_) together_->set_stream(stream);
  // The first term of a reduction only replaces, but the others must wait for it.
  const bool keeps_order =
      direction_ == Direction::unpack && !std::ranges::all_of(peers, &PeerData::is_independent);
  bool has_channel = false;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    const PeerData& data = peers[i];
    PeerState& state = states_[i];
    if (state.staged) state.staged->set_stream(stream);
    state.shared.reset();
    if (SharedLink* const link = data.link_in(schedule)) {
      state.shared.emplace(schedule, *link, data, state.staged ? &*state.staged : nullptr,
                           schedule.placement().gpu ? scratch_ + state.slot_offsets[0] : nullptr);
    }
    state.has_own_pace = state.shared && !keeps_order;
    state.is_left_out = false;
    state.posted = 0;
    state.moved = 0;
    has_channel = has_channel || (!state.shared && data.local == nullptr);
  }
  return has_channel;
}

std::int64_t ChunkStager::count_rounds(const Schedule& schedule, bool has_channel) {
  // Otherwise all ranks of a reduction would wait for the first to send its whole chunk to each.
  const NodePeers* const node = has_channel ? nullptr : schedule.node_peers();
  std::int64_t rounds = 0;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    if (states_[i].has_own_pace) continue;
    states_[i].rounds = node != nullptr && !node->empty()
                            ? peers[i].fragments_within(node->slot_bytes())
                            : peers[i].chunking;
    rounds = std::max(rounds, states_[i].rounds.rounds());
  }
  return rounds;
}

std::span<const Chunk> ChunkStager::next_chunks(int slot) {
  const bool packs = direction_ == Direction::pack && !move_together();
  std::vector<Chunk>& chunks = chunks_[slot];
  chunks.clear();
  slices_.clear();
  for (std::size_t i = 0; i < peers.size(); ++i) {
    const PeerData& data = peers[i];
    PeerState& state = states_[i];
    if (state.shared || state.posted == data.chunking.bytes || data.local != nullptr) continue;
    const ByteRange chunk = data.chunking.chunk_at(state.posted);
    state.posted += chunk.length;
    if (state.is_in_place) {
      chunks.push_back(chunk_in_place(data, chunk));
    } else if (data.views.empty() && direction_ == Direction::pack) {
      chunks.push_back({data.peer, 0});
    } else {
      if (packs) move_chunk(i, slot);
      chunks.push_back({data.peer, chunk.length, scratch_ + state.slot_offsets[slot]});
    }
  }
  return chunks;
}

void ChunkStager::leave_out(int peer) {
  leaves_any_out_ = true;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    if (peers[i].peer == peer) states_[i].is_left_out = true;
  }
}

ChunkStager::Progress ChunkStager::unpack_next(int slot) {
  if (move_together()) return Progress::done;
  Progress progress = Progress::none;
  for (; turn_ < peers.size(); ++turn_) {
    PeerState& state = states_[turn_];
    if (state.has_own_pace || state.moved == state.rounds.bytes) continue;
    if (state.shared) {
      const std::int64_t end = state.moved + state.rounds.chunk_at(state.moved).length;
      if (state.shared->moved() < end && state.shared->receive_next(state.rounds.bytes))
        progress = Progress::some;
      if (state.shared->moved() < end) return progress;
      state.moved = end;
    } else if (!state.is_in_place && !state.is_left_out && state.staged) {
      move_chunk(turn_, slot);
    }
  }
  turn_ = 0;
  return Progress::done;
}

ChunkStager::Progress ChunkStager::move_fragments(const ChunkStager& outward) {
  bool has_moved = false;
  bool is_done = true;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    if (!states_[i].has_own_pace || states_[i].shared->is_done()) continue;
    FragmentStream& stream = *states_[i].shared;
    const PeerData& data = peers[i];
    has_moved |= direction_ == Direction::pack
                     ? stream.send_next()
                     : stream.receive_next(data.replaces_sent ? outward.states_[i].shared->moved()
                                                              : data.chunking.bytes);
    is_done = is_done && stream.is_done();
  }
  if (is_done) return Progress::done;
  return has_moved ? Progress::some : Progress::none;
}

std::optional<int> ChunkStager::refusing_peer() const {
  for (std::size_t i = 0; i < peers.size(); ++i) {
    const PeerState& state = states_[i];
    if (state.staged || state.is_in_place) {
      if (state.is_left_out || (state.shared && state.shared->was_refused())) return peers[i].peer;
    }
  }
  return std::nullopt;
}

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

bool ChunkStager::move_together() {
  if (!together_ || leaves_any_out_) return false;
  if (!std::exchange(is_together_moved_, true))
    together_->move(direction_, {0, together_->size()}, scratch_ + together_offset_);
  return true;
}

void ChunkStager::move_chunk(std::size_t index, int slot) {
  const PeerData& data = peers[index];
  PeerState& state = states_[index];
  const ByteRange chunk = state.rounds.chunk_at(state.moved);
  state.moved += chunk.length;
  state.staged->move(
      direction_, {data.first_byte + chunk.offset, chunk.length},
      data.local != nullptr ? data.local + chunk.offset : scratch_ + state.slot_offsets[slot]);
}

}  // namespace dtpack::detail
