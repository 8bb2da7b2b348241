#pragma once

#include <cstdint>

namespace dtpack::detail {

/// What one rank says of a collective call, in words that add up over the ranks, modulo 2^64. Each
/// hash is added by one rank and subtracted by another that must have the same. So the sum is zero
/// if the ranks agree, and it can be taken in any order, or over many calls.
struct Vote {
  std::uint64_t refusals = 0;  ///< 1 on a rank that has refused its arguments.
  std::uint64_t calls = 0;     ///< The call, its op and root, and the signatures.
  std::uint64_t forms = 0;     ///< The tensors' numbers of dimensions, which may differ.
  std::uint64_t shapes = 0;    ///< Their shapes, which must not differ unless the forms do.
  std::uint64_t orders = 0;    ///< The order in which the rank means to move its elements.

  Vote& operator+=(const Vote& other) {
    refusals += other.refusals;
    calls += other.calls;
    forms += other.forms;
    shapes += other.shapes;
    orders += other.orders;
    return *this;
  }

  /// For a sum over all ranks. If it is not zero and proves nothing, only a comparison in full can
  /// tell.
  [[nodiscard]] bool proves_mismatch() const { return calls != 0 || (forms == 0 && shapes != 0); }
};

/// A vote for ranks that can compare in full if it is not zero, and so need not know why. It is
/// short enough to share a cache line with a message's header and a few numbers.
struct ShortVote {
  std::uint64_t doubt = 0;
  std::uint64_t orders = 0;
  std::uint64_t gpus = 0;  ///< The ranks whose data kernels move.
  std::uint64_t padding = 0;

  ShortVote() = default;
  ShortVote(const Vote& vote, bool on_gpu)
      : doubt(vote.refusals + vote.calls + 3 * vote.forms + 5 * vote.shapes),
        orders(vote.orders),
        gpus(on_gpu ? 1 : 0) {}

  ShortVote& operator+=(const ShortVote& other) {
    doubt += other.doubt;
    orders += other.orders;
    gpus += other.gpus;
    return *this;
  }
};

}  // namespace dtpack::detail
