// How origins tell their targets of an epoch's accesses. A type goes as text, once to each target.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "mpi/sparse_all_to_all.hpp"
#include "mpi/window/access.hpp"

namespace dtpack::detail {

/// For each target, its accesses in order.
[[nodiscard]] mpi::BytesByRank describe_accesses(std::span<const Access> accesses);

class DescriptionReader {
 public:
  /// `window` is this rank's own bytes.
  explicit DescriptionReader(View window) : window_(std::move(window)) {}

  /// By origin, and each origin's in order.
  [[nodiscard]] std::vector<IncomingAccess> read(const mpi::BytesByRank& descriptions);

 private:
  [[nodiscard]] const Type& parse(std::string_view text);

  View window_;
  std::map<std::string, Type, std::less<>> known_types_;  ///< So that their plans are kept.
};

}  // namespace dtpack::detail
