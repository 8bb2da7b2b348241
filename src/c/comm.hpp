#pragma once

#include "c/values.hpp"
#include "dtpack/c/comm.h"
#include "dtpack/comm.hpp"

struct dtpack_comm {
  dtpack::Comm value;
};

namespace dtpack::c {

inline Route route_of(dtpack_route route) { return enumerator(route, Route::datatype, "route"); }

inline void require_unset(std::int32_t reserved) {
  if (reserved == 0) return;
  refuse("a reserved option is set, which this version does not know", ErrorCode::unsupported);
}

}  // namespace dtpack::c
