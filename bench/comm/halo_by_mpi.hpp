// A periodic halo with corners on two ranks, in the ways that users of MPI write it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>
#include <vector>

#include "dtpack/type.hpp"

namespace dtpack::bench {

using Triple = std::array<std::int64_t, 3>;

/// A row-major cube, with its ghost cells.
struct Field {
  std::byte* data;
  Type type;
};

struct HaloFields {
  std::int64_t side;  ///< Of the interior.
  std::int64_t width;
  Triple grid;
  std::vector<Field> fields{};

  [[nodiscard]] std::int64_t padded() const { return side + 2 * width; }
};

enum class Packing : std::uint8_t { datatypes, by_hand };

/// All 26 directions at once, or one dimension after another, which carries the corners along.
enum class Scheme : std::uint8_t { at_once, sweeps };

/// Gives the job that fills the ghost cells. One message for each direction holds all the fields,
/// buffers and datatypes are made once, and what wraps onto the rank itself is copied by loops.
[[nodiscard]] std::function<void()> halo_by_mpi(const HaloFields& halo, Packing packing,
                                                Scheme scheme);

/// Calls `body(bytes)`, with a constant if it is at most `Most`. A program knows its types and its
/// stencil's width when it is compiled, so its short copies are never calls of `memcpy`.
template <std::int64_t Most, std::int64_t Size = 1, class Body>
void with_constant_size(std::int64_t bytes, const Body& body) {
  if (bytes == Size) {
    body(std::integral_constant<std::int64_t, Size>{});
  } else if constexpr (Size < Most) {
    with_constant_size<Most, (Size < 4 ? Size + 1 : Size + 4)>(bytes, body);
  } else {
    body(bytes);
  }
}

}  // namespace dtpack::bench
