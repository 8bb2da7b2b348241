// How each basic type is written in external32.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "dtpack/basic.hpp"
#include "plan/transfer.hpp"

namespace dtpack::external32 {

/// An element whose value the other representation cannot hold.
struct Misfit {
  std::int64_t index;
  std::string value;
};

/// One direction of a codec. It works on arrays of parts, at any alignment.
struct Conversion {
  void (*convert)(const std::byte* from, std::byte* to, std::int64_t parts) = nullptr;
  /// Null if every value fits.
  std::optional<Misfit> (*find_misfit)(const std::byte* from, std::int64_t parts) = nullptr;
};

struct Codec {
  std::int64_t parts = 1;  ///< Numbers in an element: two if it is complex.
  std::int64_t native_bytes = 0;
  std::int64_t external_bytes = 0;
  bool only_swaps = false;  ///< Whether reversing the bytes of each part is all it takes.
  Conversion encode{};
  Conversion decode{};

  [[nodiscard]] const Conversion& conversion(detail::Direction direction) const {
    return direction == detail::Direction::pack ? encode : decode;
  }
};

/// Not for a pair, whose members tell.
[[nodiscard]] const Codec& codec_of(Basic basic);

}  // namespace dtpack::external32
