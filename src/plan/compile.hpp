#pragma once

#include <cstdint>

#include "plan/plan.hpp"
#include "type/node.hpp"

namespace dtpack::detail {

/// The most table entries that compiling one type may make.
inline constexpr std::int64_t max_table_entries = std::int64_t{1} << 28;

[[nodiscard]] Plan compile(const Node& node);

/// The type's plan, which is compiled at first use and lives as long as the type.
[[nodiscard]] inline const Plan& plan_of(const Node& node) {
  return node.attachments.get<Plan>([&] { return compile(node); });
}

}  // namespace dtpack::detail
