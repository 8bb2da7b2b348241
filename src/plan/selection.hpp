#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "dtpack/memory.hpp"
#include "plan/table.hpp"

namespace dtpack::detail {

/// Run-time indices along one dimension of a view. In its nest they are a gather through `indices`.
struct Selection {
  Table indices;               ///< As many as there may be.
  std::optional<Table> count;  ///< One entry: how many are in use.
  std::int32_t* status;
  std::size_t dimension;
  std::int64_t bound;  ///< The dimension's own length.
  Memory memory;       ///< Of the indices, count and status.
  int device;
};

/// What checked mode learns of the indices in use.
struct IndexSummary {
  std::int64_t lowest = 0;
  std::int64_t highest = -1;
  std::optional<std::int64_t> repeated{};
};

}  // namespace dtpack::detail
