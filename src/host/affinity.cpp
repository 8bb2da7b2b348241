#include "host/affinity.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/quietly.hpp"

namespace dtpack::host {
namespace {

/// Those that are loaded, such as libgomp, libomp and libiomp5. They are found by name, since
/// Python keeps a package's libraries out of the global scope.
std::vector<std::string> openmp_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
        const std::string_view path = library->dlpi_name;
        if (path.find("omp", path.rfind('/') + 1) != std::string_view::npos)
          detail::quietly([&] { static_cast<decltype(paths)*>(found)->emplace_back(path); });
        return 0;
      },
      &paths);
  return paths;
}

}  // namespace

Affinity Affinity::for_children() {
  Affinity affinity;
  sched_getaffinity(0, sizeof affinity.sets_, affinity.sets_.data());
  for (const std::string& path : openmp_libraries()) {
    const std::unique_ptr<void, int (*)(void*)> library(
        dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
    if (library) affinity.add_places_of(library.get());
  }
  return affinity;
}

void Affinity::add_places_of(void* openmp) {
  const auto places = reinterpret_cast<int (*)()>(dlsym(openmp, "omp_get_num_places"));
  const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(openmp, "omp_get_place_num_procs"));
  const auto read = reinterpret_cast<void (*)(int, int*)>(dlsym(openmp, "omp_get_place_proc_ids"));
  if (places == nullptr || size_of == nullptr || read == nullptr) return;
  const auto add_all = [&] {
    for (int place = 0; place < places(); ++place) {
      std::vector<int> cores(size_of(place));
      read(place, cores.data());
      for (const int core : cores) CPU_SET_S(core, sizeof sets_, sets_.data());
    }
  };
  // LLVM's runtime binds the thread that asks, so that must not be the caller's.
  detail::quietly([&] { std::async(std::launch::async, add_all).get(); });
}

int Affinity::cores() const { return std::max(CPU_COUNT_S(sizeof sets_, sets_.data()), 1); }

void Affinity::apply_to(pthread_t thread) const {
  pthread_setaffinity_np(thread, sizeof sets_, sets_.data());
}

}  // namespace dtpack::host
