// Whether two of a nest's packed bytes share one byte of memory.
#pragma once

#include "plan/plan.hpp"

namespace dtpack::detail {

/// True only if they do. It looks at the loops alone, in O(rank²).
[[nodiscard]] bool loops_prove_overlap(const Nest& nest);

/// True only if they do. It also compares neighbours in each table, so it suits a check per type.
[[nodiscard]] bool plan_proves_overlap(const Plan& plan);

/// The exact answer. Unless the loops settle it, it sorts all the blocks.
[[nodiscard]] bool overlaps(const Nest& nest);

/// Refuses more blocks than an exact check may sort.
void require_sortable(std::int64_t blocks);

}  // namespace dtpack::detail
