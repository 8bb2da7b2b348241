#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "comm/placement.hpp"
#include "comm/schedule/fragment_stream.hpp"
#include "comm/schedule/peer_data.hpp"
#include "comm/tuning.hpp"
#include "move/staged_view.hpp"

namespace dtpack::detail {

/// The data of one direction on its way between the views and a round's chunks, or the slots of
/// shared memory. What goes through those moves at its own pace, unless it must be applied in
/// order.
class ChunkStager {
 public:
  enum class Progress : std::uint8_t { none, some, done };

  ChunkStager(Direction direction, std::pmr::memory_resource* memory)
      : direction_(direction), states_(memory) {}

  std::vector<PeerData> peers;

  /// Decides whose data goes in place, and lays the others' chunks out in scratch memory from
  /// `offset` on. Data that is known to go through shared memory takes none.
  /// @returns where they end.
  std::int64_t arrange(const Schedule& schedule, Memory staging, std::int64_t offset);

  /// Finds each peer's way for this run, and says whether any is the channel.
  bool begin(const Schedule& schedule);
  /// The rounds of this run. Without a channel, a round has one fragment of each peer.
  [[nodiscard]] std::int64_t count_rounds(const Schedule& schedule, bool has_channel);

  /// The chunks of the next round, packed if they are to be sent.
  std::span<const Chunk> next_chunks(int slot);
  /// Those of a round that `next_chunks` has given, until its slot is used again.
  [[nodiscard]] std::span<const Chunk> chunks_in(int slot) const { return chunks_[slot]; }
  /// Unpacks nothing more from `peer` in this run.
  void leave_out(int peer);
  /// Goes on putting the oldest round, whose chunks have arrived, in its place.
  Progress unpack_next(int slot);

  /// Moves a fragment of each stream that keeps its own pace. `outward` has the sends.
  Progress move_fragments(const ChunkStager& outward);
  /// One that has sent empty messages in this run, as a rank does that has refused its arguments.
  [[nodiscard]] std::optional<int> refusing_peer() const;

 private:
  struct PeerState {
    std::optional<StagedView> staged;
    bool is_in_place = false;  ///< On the channel.
    std::array<std::int64_t, tuning::depth> slot_offsets{};

    std::optional<FragmentStream> shared;
    bool has_own_pace = false;
    bool is_left_out = false;
    Chunking rounds;
    std::int64_t posted = 0;
    std::int64_t moved = 0;
  };

  [[nodiscard]] Chunk chunk_in_place(const PeerData& data, ByteRange chunk);
  [[nodiscard]] bool suits_one_launch(const Schedule& schedule) const;
  bool move_together();
  void move_chunk(std::size_t index, int slot);

  Direction direction_;
  std::pmr::vector<PeerState> states_;  ///< One for each of `peers`.
  std::size_t turn_ = 0;                ///< The stream that the oldest round has reached.
  /// If one launch moves all the staged data: its views, and their place in scratch memory.
  std::vector<View> together_views_;
  std::optional<StagedView> together_;
  std::int64_t together_offset_ = 0;
  bool is_together_moved_ = false;
  bool leaves_any_out_ = false;

  std::byte* scratch_ = nullptr;
  std::array<std::vector<Chunk>, tuning::depth> chunks_;
  std::forward_list<View> slices_;  ///< What the latest chunks point to.
};

}  // namespace dtpack::detail
