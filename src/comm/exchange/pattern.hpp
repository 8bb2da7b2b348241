// What an Exchange is set up from: a caller's regions, or those that a planner has worked out.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "comm/exchange/region_set.hpp"

namespace dtpack::detail {

/// The views that a planner was given. Together they are the Exchange's one field.
struct PlannedArrays {
  /// Some of a destination is left out, because that is where it lies in a source.
  struct InPlace {
    std::size_t source;
    std::size_t destination;
  };

  std::vector<View> sources;
  std::vector<View> destinations;
  std::vector<InPlace> in_place{};

  /// Refuses views that cannot take the place of these in a run with `op`.
  void require_fit(Views other_sources, Views other_destinations, Op op) const;
  [[nodiscard]] bool has_indices() const;
};

struct Pattern {
  /// With `arrays`, each stream's regions have a partner of their shape at the other end.
  std::vector<PeerRegion> sends;
  std::vector<PeerRegion> receives;
  std::optional<PlannedArrays> arrays{};

  [[nodiscard]] Pattern reversed() const;
};

/// What `make` throws on one rank is thrown on all.
using MakePattern = std::function<Pattern()>;

}  // namespace dtpack::detail
