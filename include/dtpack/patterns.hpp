// Exchanges that are planned from what each rank has and wants, not from who sends what.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dtpack/exchange.hpp"

namespace dtpack {

/// A part of a global array. The view's shape is the box's, and a type and count has one dimension.
/// It may be `indexed`, but without a count.
struct Box {
  View view;
  std::vector<std::int64_t> origin;  ///< The global index of the view's first element.
  std::string array{};               ///< Which global array, if the plan has several.
};

struct RedistributeOptions {
  /// Any other than `replace` combines every holder's value into the destination.
  Op op = Op::replace;
  /// Each dimension's global length where it wraps, and 0 where it does not. Without any, none
  /// does.
  std::vector<std::int64_t> periods{};
  /// Lets an array's boxes have different floating-point types. The narrower one travels.
  bool convert = false;
  /// These are as in `ExchangeOptions`, and alone may differ between the ranks.
  std::int64_t max_scratch_bytes = ExchangeOptions().max_scratch_bytes;
  bool checked = false;
};

/// Plans the Exchange that fills each rank's `wanted` boxes from the boxes that the ranks hold.
/// Where several hold an element, this rank serves it, or else one on its machine, or else any,
/// with the load spread. It is collective, and what any rank gets wrong is thrown on all of them.
/// @throws Error `out_of_range` for a wanted element that nobody holds, and `mismatch` for boxes of
/// one array whose numbers of dimensions or whose types differ.
[[nodiscard]] Exchange redistribute(const Comm& comm, List<Box> held, List<Box> wanted,
                                    const RedistributeOptions& options = {});

struct HaloOptions {
  /// The number of ranks along each of the fields' leading dimensions, in row-major order.
  /// Without it, the Comm must be Cartesian.
  std::vector<std::int64_t> grid{};
  /// The ghost cells on each side: one value for each dimension of the grid, or one for all.
  std::vector<std::int64_t> width{1};
  /// Likewise. Without any, a Cartesian Comm's periods count, and otherwise nothing wraps.
  std::vector<bool> periodic{};
  /// Without corners, only the ghost cells across a face are filled.
  bool corners = true;
  /// These are as in `ExchangeOptions`, and alone may differ between the ranks.
  std::int64_t max_scratch_bytes = ExchangeOptions().max_scratch_bytes;
  bool checked = false;
};

/// Plans the Exchange that fills the ghost cells of `fields`, which include them. The fields may
/// differ in type, strides, interior size and trailing dimensions. Ghost cells beyond a wall are
/// not written. It is collective, and what any rank gets wrong is thrown on all of them.
[[nodiscard]] Exchange halo(const Comm& comm, Views fields, const HaloOptions& options = {});

}  // namespace dtpack
