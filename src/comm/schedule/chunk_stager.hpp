#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <optional>
#include <span>
#include <vector>

#include "comm/placement.hpp"
#include "comm/schedule/peer_data.hpp"
#include "comm/tuning.hpp"
#include "move/staged_view.hpp"

namespace dtpack::detail {

/// The data of one direction on its way between the views and a round's chunks.
class ChunkStager {
 public:
  explicit ChunkStager(Direction direction) : direction_(direction) {}

  std::vector<PeerData> peers;

  /// Decides whose data goes in place, and lays the others' chunks out in scratch memory from
  /// `offset` on. @returns where they end.
  std::int64_t arrange(const Placement& placement, Memory staging, std::int64_t offset);
  [[nodiscard]] std::int64_t rounds() const { return rounds_; }

  void begin(std::byte* scratch, Stream stream);
  /// The chunks of the next round, packed if they are to be sent.
  std::span<const Chunk> next_chunks(int slot);
  /// Those of a round that `next_chunks` has given, until its slot is used again.
  [[nodiscard]] std::span<const Chunk> chunks_in(int slot) const { return chunks_[slot]; }
  /// Unpacks nothing more from `peer` in this run.
  void leave_out(int peer);
  /// Puts the oldest round that has arrived in its place.
  void unpack_next(int slot);

 private:
  struct Progress {
    std::optional<StagedView> staged;  ///< Empty if the data goes in place.
    std::array<std::int64_t, tuning::depth> slot_offsets{};
    std::int64_t posted = 0;
    std::int64_t moved = 0;
  };

  [[nodiscard]] Chunk chunk_in_place(const PeerData& data, ByteRange chunk);
  [[nodiscard]] bool suits_one_launch() const;
  void move_next(int slot);

  Direction direction_;
  std::vector<Progress> progress_;
  std::int64_t rounds_ = 0;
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
