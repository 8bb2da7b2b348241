#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "dtpack/basic.hpp"

namespace dtpack::detail {

inline constexpr std::size_t basic_count = static_cast<std::size_t>(Basic::two_double) + 1;

struct PairMembers {
  Basic value;
  Basic index;
};

struct BasicInfo {
  Basic basic;
  std::string_view name;
  std::int64_t size = 0;       ///< 0 for a pair, whose members tell.
  std::int64_t alignment = 0;  ///< Likewise.
  std::optional<PairMembers> pair{};
};

[[nodiscard]] const BasicInfo& info(Basic basic);

/// The type that `basic` is when signatures are compared: `long` matches `int64`.
[[nodiscard]] Basic matching_type(Basic basic);

}  // namespace dtpack::detail
