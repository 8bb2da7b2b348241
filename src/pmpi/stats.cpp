#include "pmpi/stats.hpp"

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>
#include <numeric>
#include <sstream>
#include <string_view>

#include "base/process_wide.hpp"
#include "base/quietly.hpp"
#include "pmpi/datatypes.hpp"

namespace dtpack::pmpi {
namespace {

constexpr std::array outcome_names{"handled",     "erroneous", "unsupported", "ambiguous_type",
                                   "mpi_as_fast", "new_type",  "dense",       "predefined",
                                   "no_data",     "other_call"};
static_assert(outcome_names.size() == std::tuple_size_v<CallsByOutcome>);

struct FunctionStats {
  CallsByOutcome calls{};
  Traffic traffic;
};

struct Functions {
  std::mutex mutex;
  std::map<std::string_view, FunctionStats> by_name;
};

/// If there is no memory to note a function, its call is left out.
template <class Update>
void update_stats(const char* function, const Update& update) {
  detail::quietly([&] {
    auto& functions = detail::process_wide<Functions>();
    const std::lock_guard lock(functions.mutex);
    update(functions.by_name[function]);
  });
}

void print_summary(std::ostream& out) {
  constexpr auto reasons_end = static_cast<std::size_t>(Outcome::other_call);
  std::int64_t passed = 0;
  for (std::size_t i = 1; i < reasons_end; ++i) passed += total_calls[i];
  out << "handled=" << total_calls[0] << " passed=" << passed;
  for (std::size_t i = 1; i < reasons_end; ++i) {
    if (total_calls[i] > 0) out << ' ' << outcome_names[i] << '=' << total_calls[i];
  }
}

void print_function(std::ostream& out, std::string_view name, const FunctionStats& stats) {
  out << "call=" << name
      << " calls=" << std::accumulate(stats.calls.begin(), stats.calls.end(), std::int64_t{0})
      << " bytes=" << stats.traffic.bytes << " derived_bytes=" << stats.traffic.derived_bytes
      << " handled_calls=" << stats.calls[0] << " handled_bytes=" << stats.traffic.handled_bytes;
  const char* separator = " why=";
  for (std::size_t i = 1; i < stats.calls.size(); ++i) {
    if (stats.calls[i] > 0)
      out << std::exchange(separator, ",") << outcome_names[i] << ':' << stats.calls[i];
  }
}

}  // namespace

Traffic::Traffic(std::int64_t count, MPI_Datatype datatype, bool is_handled) {
  if (count <= 0) return;
  bytes = count * size_of(datatype);
  derived_bytes = is_enrolled(datatype) ? bytes : 0;
  handled_bytes = is_handled ? derived_bytes : 0;
}

Traffic Traffic::operator+(const Traffic& other) const {
  Traffic sum = other;
  sum.bytes += bytes;
  sum.derived_bytes += derived_bytes;
  sum.handled_bytes += handled_bytes;
  return sum;
}

[[gnu::noinline]] void count_call(const char* function, Outcome outcome,
                                  const Traffic& traffic) noexcept {
  ++total_calls[static_cast<int>(outcome)];
  update_stats(function, [&](FunctionStats& stats) {
    ++stats.calls[static_cast<int>(outcome)];
    stats.traffic = stats.traffic + traffic;
  });
}

void count_start(const char* function, const Traffic& traffic) noexcept {
  update_stats(function, [&](FunctionStats& stats) { stats.traffic = stats.traffic + traffic; });
}

void print_stats(int rank) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  const auto end_line = [&] {
    // One write for each, so that the ranks' lines do not mix.
    std::fprintf(stderr, "dtpack: %s rank=%d\n", out.str().c_str(), rank);
    out.str("");
  };
  print_summary(out);
  end_line();
  for (const auto& [name, stats] : detail::process_wide<Functions>().by_name) {
    print_function(out, name, stats);
    end_line();
  }
}

}  // namespace dtpack::pmpi
