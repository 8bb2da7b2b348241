// A type's sizes in external32, and seeking by them. Nothing is unrolled.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dtpack/type.hpp"

namespace dtpack::external32 {

/// A place between two elements of a packed stream, by what comes before it.
struct Position {
  std::int64_t elements = 0;
  std::int64_t native_bytes = 0;
  std::int64_t external_bytes = 0;  ///< Never more than `native_bytes`, so it cannot overflow.

  void advance(const Position& step, std::int64_t times = 1) {
    elements += times * step.elements;
    native_bytes += times * step.native_bytes;
    external_bytes += times * step.external_bytes;
  }
};

struct Outline {
  Position end{};
  std::vector<Position> block_starts{};  ///< Only for a struct of several members.
  std::optional<Basic> host_only{};      ///< The first basic type that takes more than a swap.
};

/// It is made at first use, and lives as long as the type.
[[nodiscard]] const Outline& outline_of(const Type& type);

/// The start of the element that holds this external byte. The type must hold data, and is repeated
/// as often as it takes.
[[nodiscard]] Position position_at(const Type& type, std::int64_t external_byte);

}  // namespace dtpack::external32
