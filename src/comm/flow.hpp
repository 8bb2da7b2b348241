#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "comm/lane.hpp"
#include "comm/site.hpp"
#include "comm/tuning.hpp"
#include "plan/transfer.hpp"

namespace dtpack::detail {

/// The lanes of one direction on their way between the views and a round's parcels.
class Flow {
 public:
  explicit Flow(Direction direction) : direction_(direction) {}

  std::vector<Lane> lanes;

  /// Decides which lanes go in place, and lays the others' chunks out in scratch memory from
  /// `offset` on. @returns where they end.
  std::int64_t arrange(const Site& site, Memory staging, std::int64_t offset);
  [[nodiscard]] std::int64_t rounds() const { return rounds_; }

  void begin(std::byte* scratch, std::optional<Stream> kernels);
  /// The parcels of the next round, packed if they are to be sent. They last until the next call.
  std::span<const Parcel> next_parcels(int slot);
  /// Puts the oldest round that has arrived in its place.
  void unpack_next(int slot);

 private:
  /// A place in a lane's stream, which only moves forward.
  struct Cursor {
    std::int64_t offset = 0;
    std::size_t view = 0;
    std::int64_t view_start = 0;
  };
  struct Progress {
    bool is_staged;
    bool on_gpu;
    std::array<std::int64_t, tuning::depth> slot_offsets{};
    std::int64_t posted = 0;
    Cursor moved{};
  };
  struct Part {
    std::span<const View> views;
    ByteRange window;
  };

  [[nodiscard]] static Part next_part(const Lane& lane, Cursor& cursor);
  [[nodiscard]] Parcel parcel_in_place(const Lane& lane, Progress& progress);
  [[nodiscard]] bool suits_one_launch() const;
  void move_next(int slot);

  Direction direction_;
  std::vector<Progress> progress_;
  std::int64_t rounds_ = 0;
  /// If one launch moves all the staged lanes: their views, and their place in scratch memory.
  std::vector<View> together_;
  ByteRange together_at_;
  bool is_together_moved_ = false;

  std::byte* scratch_ = nullptr;
  std::optional<Stream> kernels_;
  std::vector<Parcel> parcels_;
  std::deque<View> slices_;  ///< What `parcels_` point to.
};

}  // namespace dtpack::detail
