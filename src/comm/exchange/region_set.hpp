#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "dtpack/exchange.hpp"
#include "view/view_access.hpp"

namespace dtpack::detail {

/// A part of one of a field's arrays. A field that the caller describes by regions is one array.
struct Placed {
  View layout;  ///< At `somewhere`, with the run-time indices of the array that was planned for.
  std::int64_t offset_bytes = 0;
  std::size_t array = 0;
  std::int64_t first_index = 0;  ///< Where its own run-time indices begin among the array's.
  std::optional<Basic> wire{};   ///< The type in which it travels, unless that is its own.

  /// In the array at `pointer`, and through that array's `indices` if they are given.
  [[nodiscard]] View at(const void* pointer, device::Location location,
                        const Selection* indices = nullptr) const;
  /// Its size in a message.
  [[nodiscard]] std::int64_t bytes() const;
  [[nodiscard]] bool has_indices() const;
  /// Whether one type can stand for both.
  [[nodiscard]] bool can_join(const Placed& next) const;
};

/// One type for parts that `can_join`.
[[nodiscard]] Placed joined(std::span<const Placed> parts);

struct PeerRegion {
  int peer;
  Placed region;
};

/// Those of a caller's regions that move data. `role` names the list in messages.
[[nodiscard]] std::vector<PeerRegion> place_regions(const char* role,
                                                    std::span<const Region> regions, int ranks);

/// The regions that go to one peer, or come from it.
struct PeerRegions {
  int peer;
  std::vector<Placed> regions;  ///< None is empty.
  std::vector<Placed> runs{};   ///< The same with neighbours joined; so one, if there is one array.

  /// Their size in a message.
  [[nodiscard]] std::int64_t bytes() const;
};

/// An Exchange's sends, or its receives.
class RegionSet {
 public:
  RegionSet() = default;
  RegionSet(RegionSet&&) = default;
  RegionSet& operator=(RegionSet&&) = default;
  RegionSet(std::span<const PeerRegion> regions, std::size_t arrays);

  /// In the order of the peers.
  [[nodiscard]] const std::vector<PeerRegions>& peers() const { return peers_; }
  [[nodiscard]] const PeerRegions* find(int peer) const;
  [[nodiscard]] bool empty() const { return peers_.empty(); }
  /// Makes all of a peer's regions travel as `wire`.
  void convert(int peer, Basic wire);

  /// How many each field has.
  [[nodiscard]] std::size_t arrays() const { return arrays_.size(); }
  [[nodiscard]] bool uses(std::size_t array) const { return !arrays_[array].regions.empty(); }
  /// From the lowest byte of any region in an array to the highest, if the array is at `pointer`.
  [[nodiscard]] AddressRange bounds_at(std::size_t array, const void* pointer) const;
  /// The same as a view, for a field of one array. It finds the memory unless that is told.
  [[nodiscard]] View span_at(const void* field, const ViewOptions& options) const {
    return {field, *span_, 1, options};
  }
  /// Every region of an array at `address`, for comparing and never for moving.
  [[nodiscard]] std::vector<View> unbound_views_at(std::size_t array, std::uintptr_t address) const;

 private:
  struct Array {
    std::vector<const Placed*> regions;
    std::int64_t lowest = 0;
    std::int64_t end = 0;
  };

  std::vector<PeerRegions> peers_;
  std::vector<Array> arrays_;
  std::optional<Type> span_;
};

}  // namespace dtpack::detail
