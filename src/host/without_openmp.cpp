#include "host/openmp.hpp"

namespace dtpack::host {

Executor* openmp_executor() { return nullptr; }

int openmp_cores() { return 1; }

}  // namespace dtpack::host
