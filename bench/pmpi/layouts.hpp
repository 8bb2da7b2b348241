// The sweep's layouts, built with the constructors that a program would use for them.
#pragma once

#include <span>
#include <string_view>

#include "bench/pmpi/mpi_calls.hpp"

namespace dtpack::bench {

/// How many variants of a layout there are: more than a cache of types would keep.
inline constexpr int layout_variants = 4096;

struct Shape {
  int bytes;        ///< Of one message, a power of two. A layout may round it down.
  int blocks = 1;   ///< How many such messages the buffer holds, as a collective's does.
  int variant = 0;  ///< Each gives other arguments to the constructors, and about the same size.
};

/// A message. Its type is derived, and not yet committed.
struct Items {
  int count;
  MPI_Datatype type;
};

struct Layout {
  std::string_view name;
  Items (*build)(const MpiCalls&, const Shape&);
  /// The predefined type by which a contiguous array matches it.
  MPI_Datatype element;
  int min_bytes = 0;
};

std::span<const Layout> layouts();

}  // namespace dtpack::bench
