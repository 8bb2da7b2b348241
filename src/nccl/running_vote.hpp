#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "comm/collectives/vote.hpp"
#include "device/queued_scratch.hpp"
#include "device/streams.hpp"
#include "nccl/channel.hpp"

namespace dtpack::nccl {

/// Finds ranks whose calls differ, without making the host wait. Each collective's vote is
/// added to a running one. Now and then the ranks' running votes are summed on the stream, ahead of
/// the call's own work, which may never end if they differ. A later call reads the sum.
///
/// Which calls queue a sum depends only on the sequence of calls, so all ranks choose alike.
class RunningVote {
 public:
  /// So many calls from the first have a sum each, since a mistake usually shows at once.
  static constexpr std::int64_t first_calls = 4;
  /// After those, there is one for so many calls.
  static constexpr std::int64_t calls_per_sum = 16;
  /// The most sums that may be unread. A rank that is further ahead of its GPU abstains.
  static constexpr std::size_t slots = 64;

  /// On the current GPU. It gets here all the memory that it needs outside a capture.
  RunningVote(const Link& link, int rank, int ranks);
  RunningVote(const RunningVote&) = delete;
  RunningVote& operator=(const RunningVote&) = delete;
  ~RunningVote();

  /// With `at_once` an all-reduce is queued even under capture, but nothing reads its result.
  void add(std::string_view call, const detail::Vote& vote, Stream stream, bool at_once);
  /// A refused call has no number, and is compared with the next sum.
  void add_refusal(const detail::Vote& vote) noexcept;
  /// Notes the caller's own messages, whose sizes a sum compares if all have both their ends by
  /// then.
  void add_messages(std::span<const detail::Chunk> sends, std::span<const detail::Chunk> receives);
  /// Ends the communicator if a sum that the stream has passed proves a mismatch.
  void read_finished_sums();

 private:
  /// Hashes that a message's sender adds and its receiver subtracts.
  struct Messages {
    std::uint64_t places = 0;  ///< Of the two ranks, and the message's number between them.
    std::uint64_t sizes = 0;   ///< Of that and the size.
  };
  /// What is summed. A rank that abstains gives zeros.
  struct Ballot {
    detail::Vote vote;
    Messages messages;
    std::uint64_t voters;
    std::uint64_t stamp;  ///< A hash of the call's number, which tells a sum from other data.
  };
  struct Slot {
    std::int64_t last_call = 0;
    std::string_view name;
    std::optional<device::Event> summed;
  };

  [[nodiscard]] std::byte* pinned_ballot(std::size_t slot) const;
  void queue_sum(std::string_view call, Stream stream);
  void all_reduce(std::string_view call, std::byte* ballot, Stream stream) const;
  void read(std::size_t index);

  Link link_;
  std::uint64_t rank_;
  std::uint64_t ranks_;
  device::QueuedScratch pinned_;  ///< A ballot for each slot.
  device::QueuedScratch on_gpu_;  ///< One ballot, which the sums use in turn on any streams.
  device::Event last_use_;        ///< Of both.

  std::mutex mutex_;
  detail::Vote running_;
  Messages messages_;
  std::vector<std::uint64_t> sent_to_;  ///< These two count the messages of each peer.
  std::vector<std::uint64_t> received_from_;
  // Calls are numbered from 1.
  std::int64_t last_call_ = 0;
  std::int64_t last_summed_ = 0;
  std::int64_t last_agreed_ = 0;
  std::array<Slot, slots> ring_;
  std::size_t oldest_ = 0;
  std::size_t unread_ = 0;
};

}  // namespace dtpack::nccl
