// The only file that is compiled with OpenMP.
#include "host/openmp.hpp"

#include <omp.h>
#include <pthread.h>

namespace dtpack::host {
namespace {

class OpenMpExecutor final : public Executor {
 public:
  /// A forked child has none of its parent's threads, but GCC's runtime would wait for them.
  OpenMpExecutor() {
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  }

  void run(int parts, const std::function<void(int)>& part) override {
#pragma omp parallel for num_threads(parts) schedule(static)
    for (int i = 0; i < parts; ++i) part(i);
  }
};

}  // namespace

Executor* openmp_executor() {
  static auto* const executor = new OpenMpExecutor;  // It outlives the caller's static objects.
  return executor;
}

int openmp_cores() { return omp_get_num_procs(); }

}  // namespace dtpack::host
