#pragma once

#include <cstdint>
#include <string_view>

namespace dtpack {

/// How an arriving element is combined with the one that is there. The numbers never change.
enum class Op : std::uint8_t {
  replace,
  no_op,
  sum,
  prod,
  min,
  max,
  land,
  lor,
  lxor,
  band,
  bor,
  bxor,
  minloc,
  maxloc,
  avg,  ///< The sum divided by the number of ranks; only for `Comm`'s reductions of floating point.
};

[[nodiscard]] std::string_view name(Op op);

}  // namespace dtpack
