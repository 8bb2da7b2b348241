#include "pmpi/settings.hpp"

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "dtpack/mpi.hpp"

namespace dtpack::pmpi {
namespace {

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  const std::string_view text = value != nullptr ? value : "";
  if (!text.empty() && text != "0" && text != "1") {
    std::fprintf(stderr, "dtpack: %s is \"%s\" and is ignored; it must be 0 or 1\n", variable,
                 value);
  }
  return text == "1";
}

}  // namespace

Settings read_settings() {
  may_count = is_set("DTPACK_STATS");
  return {.stats = may_count, .force = is_set("DTPACK_FORCE")};
}

bool mpi_takes_device_memory() {
  static const bool is_aware = [] {
    try {
      return mpi_is_cuda_aware();
    } catch (const Error& error) {  // A bad DTPACK_CUDA_AWARE, which no MPI call can report.
      std::fprintf(stderr, "dtpack: %s; it counts as 0\n", error.what());
      return false;
    }
  }();
  return is_aware;
}

}  // namespace dtpack::pmpi
