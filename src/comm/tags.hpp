#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string_view>

namespace dtpack::detail {

/// The tags of one communicator's channels. Each operation has its own, so that operations may be
/// in flight together and complete in any order. Collectives take the even tags in turn, and so all
/// ranks choose alike without a message. An Exchange keeps an odd one for its life.
class Tags {
 public:
  /// One odd tag, which is free again when the last copy of this has gone.
  using Lease = std::shared_ptr<const int>;

  explicit Tags(int largest) : pairs_(largest / 2) {}

  /// Both refuse the call if an earlier collective was abandoned.
  void require_in_step(std::string_view call) const;
  [[nodiscard]] int next_for_collective(std::string_view call);
  /// Notes that this rank has left a collective halfway. It cannot tell whether the others have
  /// made that call, so a later one might take its messages.
  void note_abandoned() noexcept { is_out_of_step_ = true; }
  [[nodiscard]] bool is_out_of_step() const noexcept { return is_out_of_step_; }
  /// Counts the Comms on this communicator that this rank has aborted.
  void note_abort() noexcept { ++aborts_; }
  [[nodiscard]] std::uint64_t aborts() const noexcept { return aborts_; }

  /// Whether the ranks have voted in a call with `agree` off, and so shown that all have it off.
  [[nodiscard]] bool has_compared_options() const noexcept { return has_compared_options_; }
  void set_compared_options(bool has_compared) noexcept { has_compared_options_ = has_compared; }

  /// The odd tag after the latest collective's. It is null if the tags have come full circle and an
  /// Exchange still has that one, so the ranks must compare their answers.
  [[nodiscard]] Lease try_lease(std::string_view call);

 private:
  struct InUse {
    std::mutex mutex;
    std::set<int> tags;
  };

  int pairs_;
  int latest_ = 0;
  std::atomic<bool> is_out_of_step_ = false;
  std::atomic<bool> has_compared_options_ = false;
  std::atomic<std::uint64_t> aborts_ = 0;
  std::shared_ptr<InUse> in_use_;
};

}  // namespace dtpack::detail
