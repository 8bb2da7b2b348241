#pragma once

#include "c/values.hpp"
#include "dtpack/c/comm.h"
#include "dtpack/comm.hpp"

struct dtpack_comm {
  dtpack::Comm value;
};

namespace dtpack::c {

inline Route route_of(dtpack_route route) { return enumerator(route, Route::datatype, "route"); }

}  // namespace dtpack::c
