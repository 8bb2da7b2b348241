#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "comm/collectives/partial_results.hpp"
#include "comm/collectives/vote.hpp"
#include "comm/schedule/round.hpp"

namespace dtpack::detail {

/// Gives every rank the sum of the votes, the reduction of a small array, or both in the same
/// messages. Up to eight ranks send theirs to all the others, in one round. More double what they
/// know along the edges of a Hypercube.
///
/// A message with a vote is safe whatever the other ranks have called: all votes take the same
/// rounds, and each receive from a channel has room for the largest array.
class SmallReduction {
 public:
  /// The most bytes of partial results that it takes.
  [[nodiscard]] static std::int64_t capacity(int ranks);

  SmallReduction(Schedule& schedule, bool has_vote, const Reduction& reduction = {},
                 std::int64_t count = 0);

  /// This rank's terms go here, in the wire type, before its steps run.
  [[nodiscard]] std::byte* terms() const { return array_in(own_slot_); }
  [[nodiscard]] Memory memory() const { return memory_; }
  void add_steps(const ShortVote& vote = {});

  // After its steps.
  [[nodiscard]] const ShortVote& votes() const { return votes_; }
  [[nodiscard]] std::byte* result() const { return array_in(0); }

 private:
  [[nodiscard]] std::byte* slot(int index) const { return slots_ + index * slot_bytes_; }
  [[nodiscard]] std::byte* array_in(int index) const { return slot(index) + header_bytes_; }
  [[nodiscard]] Round& add_round();
  void send(Round& round, int peer) const;
  void receive(Round& round, int peer, int into) const;
  void add_vote_in(int index);
  void write_votes() const;

  void add_direct_steps();
  void add_doubling_steps();
  void add_combination(bool is_own_first);

  Schedule& schedule_;
  std::int64_t header_bytes_;
  int own_slot_;
  std::int64_t message_bytes_;
  std::int64_t slot_bytes_;
  Memory memory_ = Memory::host;
  std::byte* slots_;
  std::optional<PartialResults> partial_;
  ShortVote votes_;
};

}  // namespace dtpack::detail
