#include "pmpi/outcome.hpp"

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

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

void print_stats(int rank) {
  constexpr std::array names{"handled",     "erroneous", "unsupported", "ambiguous_type",
                             "mpi_as_fast", "dense",     "predefined",  "no_data"};
  static_assert(names.size() == calls_with.size());
  std::int64_t passed = 0;
  std::string reasons;
  for (std::size_t i = 1; i < names.size(); ++i) {
    const std::int64_t calls = calls_with[i];
    passed += calls;
    if (calls > 0) reasons += std::string(" ") + names[i] + "=" + std::to_string(calls);
  }
  // One write, so that the ranks' lines do not mix.
  const std::string line = "dtpack: handled=" + std::to_string(calls_with[0]) +
                           " passed=" + std::to_string(passed) + reasons +
                           " rank=" + std::to_string(rank) + "\n";
  std::fputs(line.c_str(), stderr);
}

}  // namespace dtpack::pmpi
