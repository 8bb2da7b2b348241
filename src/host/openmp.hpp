#pragma once

#include "dtpack/executor.hpp"

namespace dtpack::host {

/// Null in a build without OpenMP.
[[nodiscard]] Executor* openmp_executor();

/// The cores that this process may use. More threads than that would only wait for each other.
[[nodiscard]] int openmp_cores();

}  // namespace dtpack::host
