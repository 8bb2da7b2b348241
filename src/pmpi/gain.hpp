// Whether staging a host buffer is faster than leaving it to MPI.
//
// MPI packs into its own transport piece by piece, so its packing, the transfer and its unpacking
// overlap. Staging adds a pass over the data on each side, and overlaps nothing. It gains only
// where MPI's engine spends much on each block. So both are estimated, as the bytes that staging
// would move in the same time. A doubtful case goes to MPI.
#pragma once

#include <cstdint>

#include "dtpack/type.hpp"

namespace dtpack::pmpi {

enum class Access : std::uint8_t { read, write };

/// The kinds of call, which differ in what dtpack's part costs.
enum class CallKind : std::uint8_t { pack, blocking, request, collective, allgather };

struct Use {
  Access access;
  CallKind kind;
  /// Of all the blocks together, on this side of a collective.
  std::int64_t total_count = 0;
};

/// What the estimate needs to know of a type.
struct Profile {
  Profile() = default;
  explicit Profile(const Type& type);

  std::int64_t size = 0;
  std::int64_t blocks = 0;
  /// The items of MPI's description that it has to interpret. One is a block, or a loop over
  /// blocks.
  std::int64_t steps = 0;
  std::int64_t inner_stride = 0;  ///< Of the innermost loop, if there is one.
  bool is_dense = false;          ///< However often it is repeated.
  bool is_transpose = false;
  bool is_column = false;  ///< Several of it, side by side, make a transpose.
  bool needs_signature = false;
};

/// For `count` repetitions, which is more than 0.
[[nodiscard]] bool staging_gains(const Profile& profile, std::int64_t count, const Use& use);

/// The same for a copy within one rank, which adds no pass.
[[nodiscard]] bool copying_gains(const Profile& profile, std::int64_t count);

/// A count up to which no use of that kind gains, for the calls that are too short to ask each
/// time.
[[nodiscard]] std::int64_t max_count_without_gain(const Profile& profile, CallKind kind);

}  // namespace dtpack::pmpi
