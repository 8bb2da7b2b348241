#pragma once

#include <cstdint>
#include <functional>
#include <memory_resource>
#include <vector>

#include "comm/schedule/chunk_stager.hpp"
#include "comm/schedule/schedule.hpp"

namespace dtpack::detail {

/// The step that moves views of any layout and size. Each of its rounds has a chunk for every peer
/// that is not yet done, and while one round travels, the next is packed and the one before it
/// unpacked. What arrives is applied by round, and within a round in the order of `receives`.
/// Data that goes through shared memory keeps to the rounds only where that order matters.
class Pipeline final : public Step {
 public:
  explicit Pipeline(std::pmr::memory_resource* memory)
      : outward_(Direction::pack, memory), inward_(Direction::unpack, memory) {}

  [[nodiscard]] std::vector<PeerData>& sends() { return outward_.peers; }
  [[nodiscard]] std::vector<PeerData>& receives() { return inward_.peers; }

  /// Takes note of the data as it now is, and reserves the scratch memory that it needs.
  void arrange(Schedule& schedule);

  bool advance(Schedule& schedule) override;
  void count(Traffic& traffic) const override;

  /// Local work for the time in which the first rounds travel.
  std::function<void()> meanwhile;

 private:
  void begin(Schedule& schedule);
  ChunkStager::Progress advance_round(Schedule& schedule);
  void post_next(Channel& channel);
  void look_at_sizes(Schedule& schedule, int slot);

  ChunkStager outward_;
  ChunkStager inward_;
  std::int64_t rounds_ = 0;
  std::int64_t posted_ = 0;
  std::int64_t arrived_ = 0;
  std::int64_t completed_ = 0;
  bool has_channel_ = false;
  bool is_running_ = false;
};

/// Adds an arranged pipeline to the schedule.
Pipeline& add_pipeline(Schedule& schedule, std::vector<PeerData> sends,
                       std::vector<PeerData> receives);

}  // namespace dtpack::detail
