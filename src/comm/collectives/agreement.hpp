// How the ranks of a collective agree before anything is written. Each states a Claim, and they add
// up its Vote. Only if that is not unanimous do they compare their claims in full, which names the
// difference, and then all throw at the same step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "comm/collectives/small_reduction.hpp"
#include "comm/signature_hash.hpp"

namespace dtpack::detail {

/// The Window that a call fences or drops, by a number that its ranks share. 0 stands for none.
struct WindowClaim {
  std::uint64_t number = 0;
  bool is_dropped = false;
};

/// A rank's arguments, as far as the other ranks' must fit them. It borrows its views.
struct Claim {
  /// Data that goes to one peer, or comes from it, and must match that peer's claim.
  struct Part {
    int peer;
    const View* view;
  };
  /// The dimension along which a tensor of so many is cut.
  struct Cut {
    std::size_t dimensions;
    std::int64_t dimension;
  };
  /// Arguments that only one call has. `describe` runs only if the ranks disagree.
  struct Arguments {
    std::uint64_t hash = 0;
    std::function<std::string()> describe{};
  };

  explicit Claim(std::pmr::memory_resource* memory)
      : cuts(memory), sends(memory), receives(memory) {}

  [[nodiscard]] Vote vote(std::string_view call, int rank, int ranks) const;

  /// Which of the Comm's calls this rank votes in.
  enum class Voting : std::uint8_t { by_option, by_environment, only_if_checked };

  // All ranks must have these alike.
  bool changes_route = false;  ///< The vote is a RouteChange's, and comes before the call's own.
  Voting voting = Voting::by_option;
  std::optional<Op> op;
  std::optional<int> root;
  bool reproducible = false;
  bool converts = false;  ///< Its parts then give every floating-point type as float64.
  Views data{};
  std::optional<Basic> wire;  ///< If set, `data` counts as so many elements of this type.
  bool is_sharded = false;    ///< Whether `data` is a shard for each rank, whose sizes count too.
  std::pmr::vector<Cut> cuts;
  WindowClaim window;
  Arguments others;

  /// Whether the call has parts. With a root, they go only to it and from it.
  bool has_parts = false;
  std::pmr::vector<Part> sends;
  std::pmr::vector<Part> receives;

  /// If not 0, a hash of the order in which the rank means to move `data`, in place of its own.
  std::uint64_t order = 0;
  /// The ranks do not compare these. They add them up, as their votes' `orders`.
  std::uint64_t tally = 0;
  /// A vote from before an abort may be one that its rank has abandoned. So where these differ, the
  /// ranks compare in full, which takes a live peer.
  std::uint64_t aborts = 0;
  std::exception_ptr refusal;  ///< If set, nothing else counts.
  Tags* tags = nullptr;        ///< If set, they are told when the ranks differ in an option.
};

/// Adds the steps by which the ranks agree, with the vote in the messages of `carrier`. The
/// schedule owns the carrier, and the claim lasts as long.
void add_agreement(Schedule& schedule, const Claim& claim, SmallReduction& carrier);
/// The same with a vote of its own. @returns what will be the sum of the votes.
const ShortVote& add_agreement(Schedule& schedule, const Claim& claim);
/// What follows a vote that has left doubt.
void add_comparison(Schedule& schedule, const Claim& claim);

/// Adds the steps that fill `all` with each rank's `own` bytes, in log2(ranks) rounds. Unless
/// they are equally many, `starts` says where each rank's go, and none is without any.
void add_all_gather_of_records(Schedule& schedule, std::span<const std::byte> own,
                               std::span<std::byte> all, std::span<const std::int64_t> starts = {});

/// An exception as another rank needs it, to throw its like.
struct Refusal {
  int code = 0;  ///< An ErrorCode, or 0 if the rank has refused nothing.
  ShortText<512> message{};

  Refusal() = default;
  explicit Refusal(const std::exception_ptr& exception);

  [[noreturn]] void throw_as_found_by(std::size_t rank) const;
};

}  // namespace dtpack::detail
