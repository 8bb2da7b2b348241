#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "arithmetic/operation.hpp"
#include "base/fail.hpp"
#include "comm/schedule/schedule.hpp"
#include "dtpack/move.hpp"
#include "plan/item_move.hpp"

namespace dtpack::detail {

/// How a stream of bytes is cut into messages, one for each round. Both ends hold the same.
struct Chunking {
  std::int64_t bytes = 0;
  std::int64_t chunk_bytes = 0;
  std::int64_t period_bytes = 0;  ///< No chunk straddles a multiple of this, such as a field's end.
  std::int64_t element_bytes = 1;  ///< No fragment of a chunk ends inside so many.

  [[nodiscard]] std::int64_t rounds() const {
    return bytes / period_bytes * divide_up(period_bytes, chunk_bytes) +
           divide_up(bytes % period_bytes, chunk_bytes);
  }
  /// The chunk that starts at `offset`.
  [[nodiscard]] ByteRange chunk_at(std::int64_t offset) const {
    const std::int64_t in_period = offset < period_bytes ? offset : offset % period_bytes;
    return {offset, std::min({chunk_bytes, period_bytes - in_period, bytes - offset})};
  }
};

/// All that goes to one peer, or comes from it.
struct PeerData {
  int peer;
  /// In the stream's order. None is empty. A rank that has refused its arguments has none at all:
  /// it sends empty messages, and drops those that come.
  std::vector<View> views;
  Chunking chunking;
  arithmetic::Operation operation{};  ///< For what arrives.
  /// With `datatype`, each period is one host view. With `automatic`, dense views go in place.
  Route route = Route::automatic;
  /// Whether it may write what another peer's data does, even without an op, so that they must take
  /// turns.
  bool may_overlap = false;
  /// For this rank's own term of a reduction: its packed bytes, which take no message.
  std::byte* local = nullptr;
  /// Where the stream begins in the views' packed bytes, if it is only some of them.
  std::int64_t first_byte = 0;
  /// For what arrives: whether it takes the place of the send that has its place in the list.
  bool replaces_sent = false;
  /// Whether it goes through shared memory, if the schedule's data to that peer does.
  bool may_share = true;
  /// How it is cut there. Unset, by its size alone, so that whole fragments make up each chunk.
  std::optional<Chunking> fragments{};
  /// If some views convert and others do not: as in `StagingOptions`.
  std::vector<std::optional<Basic>> wire_types{};
  Weights weights{};  ///< For what arrives: as in `StagingOptions`.

  /// Its way, unless that is the channel.
  [[nodiscard]] SharedLink* link_in(const Schedule& schedule) const {
    return may_share ? schedule.link_to(peer) : nullptr;
  }
  [[nodiscard]] Chunking fragments_within(std::int64_t slot_bytes) const;
  /// Whether only the CPU reaches its data, or its run-time indices.
  [[nodiscard]] bool is_pageable() const;
  /// Whether the stream is the views' bytes as they are.
  [[nodiscard]] bool is_plain() const { return operation.is_plain() && wire_types.empty(); }
  /// Whether its bytes may be written at the same time as other peers'.
  [[nodiscard]] bool is_independent() const {
    return operation.is_plain() && !may_overlap && local == nullptr;
  }
};

/// The largest chunk with which so many PeerData fit in `scratch_bytes`; it may be 0.
[[nodiscard]] std::int64_t chunk_limit(std::int64_t scratch_bytes, std::int64_t count);

/// For a stream of so many `bytes` through shared memory, whose layouts are not transposed.
[[nodiscard]] std::int64_t best_fragment_bytes(std::int64_t bytes);

/// Chunks that two ends find alike without asking each other, so they depend on no layout and no
/// memory. No rank has more than `peers` in that step.
[[nodiscard]] Chunking standard_chunking(const CommState& comm, int peers, std::int64_t bytes,
                                         std::int64_t element_bytes = 1);

}  // namespace dtpack::detail
