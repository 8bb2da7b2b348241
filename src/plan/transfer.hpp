#pragma once

#include <cstddef>
#include <cstdint>

#include "plan/plan.hpp"

namespace dtpack::detail {

enum class Direction : std::uint8_t { pack, unpack };

struct AddressRange {
  std::uintptr_t begin;
  std::uintptr_t end;

  bool operator==(const AddressRange&) const = default;
};

/// A validated pack or unpack, as both executors take it. Neither writes to the source side.
struct Transfer {
  Direction direction;
  const Nest& nest;
  std::byte* memory;   ///< Where the nest's first packed byte lies; its offset is already applied.
  std::byte* packed;   ///< Where packed byte `begin` lies.
  std::int64_t begin;  ///< The window, which is not empty.
  std::int64_t end;
};

}  // namespace dtpack::detail
