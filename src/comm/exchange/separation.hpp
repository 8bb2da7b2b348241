#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "comm/exchange/region_set.hpp"

namespace dtpack::detail {

/// Refuses arrays that lie so that what an Exchange receives is also sent, or is received twice.
/// It remembers the distances that have passed, so that buffers which take turns are tested once.
class Separation {
 public:
  /// With `combines`, destinations may share bytes.
  Separation(const RegionSet& outward, const RegionSet& inward, bool combines)
      : outward_(outward), inward_(inward), combines_(combines) {}

  /// The part that holds wherever the arrays lie.
  void require_within_arrays() const;
  /// The rest. Each list has the pointers of one field after another.
  void require_between(std::span<const void* const> sources, std::span<void* const> destinations);

 private:
  struct Array {
    std::size_t index;  ///< Within its field.
    std::uintptr_t address;
    AddressRange bounds;  ///< Of all its regions.
    bool is_written;
  };
  struct Pair {
    std::size_t written;
    std::size_t other;
    bool is_other_written;
    std::uintptr_t distance;

    bool operator==(const Pair&) const = default;
  };

  void require_pairs_apart(std::span<const Array> arrays);
  void require_all_apart(std::span<const Array> arrays) const;

  const RegionSet& outward_;
  const RegionSet& inward_;
  bool combines_;
  std::vector<Pair> passed_;
};

}  // namespace dtpack::detail
