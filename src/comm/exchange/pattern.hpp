// What an Exchange is set up from: a caller's regions, or those that a planner has worked out.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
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
  bool are_fields = false;  ///< A halo's: the two lists are one, and its views share no bytes.

  /// Refuses views that cannot take the place of these in a run with `op`.
  void require_fit(Views other_sources, Views other_destinations, Op op) const;
  [[nodiscard]] bool has_indices() const;
};

/// What keeps `view` from taking the place of `planned`, such as "shape"; or null.
[[nodiscard]] const char* difference_between(const View& view, const View& planned);

/// What a rank sends itself: pairs of a source and a destination.
using OwnMoves = std::vector<std::pair<Placed, Placed>>;

struct Pattern {
  /// With `arrays`, each stream's regions have a partner of their shape at the other end.
  std::vector<PeerRegion> sends;
  std::vector<PeerRegion> receives;
  std::optional<PlannedArrays> arrays{};

  /// A halo's sweeps: copies within the fields, which may read what an earlier step has written.
  OwnMoves before_transfers{};
  OwnMoves after_transfers{};
  /// With sweeps: the regions that do the same in one step, and so can be reversed.
  std::shared_ptr<const Pattern> without_sweeps{};

  [[nodiscard]] Pattern reversed() const;
};

/// What `make` throws on one rank is thrown on all.
using MakePattern = std::function<Pattern()>;

}  // namespace dtpack::detail
