// The cores on which dtpack's own threads run.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <array>

namespace dtpack::host {

class Affinity {
 public:
  /// The calling thread's cores, which a launcher may have narrowed, and those of the program's
  /// OpenMP places. OpenMP binds a thread to one place, which its children would inherit.
  [[nodiscard]] static Affinity for_children();

  [[nodiscard]] int cores() const;
  /// If the system refuses, the thread keeps the cores that it has inherited.
  void apply_to(pthread_t thread) const;

 private:
  void add_places_of(void* openmp);

  std::array<cpu_set_t, 8> sets_{};  ///< One holds only 1,024 cores.
};

}  // namespace dtpack::host
