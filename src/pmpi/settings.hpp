// The interposer's environment variables.
#pragma once

#include <atomic>

namespace dtpack::pmpi {

struct Settings {
  bool stats;
  bool force;
};

[[nodiscard]] Settings read_settings();

[[nodiscard]] inline const Settings& settings() {
  static const Settings read = read_settings();
  return read;
}

/// Cleared once the settings have been read, unless they ask for counts.
inline std::atomic<bool> may_count = true;

/// `mpi_is_cuda_aware`, asked once.
[[nodiscard]] bool mpi_takes_device_memory();

}  // namespace dtpack::pmpi
