// dtpack's own threads. They are not OpenMP's, whose runtime may bind the main thread to one core
// as soon as it is loaded.
//
// Each calling thread has a pool of its own, which starts at its first split move and ends with it.
#pragma once

#include <functional>

namespace dtpack::host {

/// The cores that the calling thread's pool may use. More parts would only wait for each other.
[[nodiscard]] int pool_cores();

/// As `Executor::run`. The calling thread takes the first part, and any that no other has begun.
void run_on_pool(int parts, const std::function<void(int)>& part);

}  // namespace dtpack::host
