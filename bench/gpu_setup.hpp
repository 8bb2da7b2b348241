#pragma once

#include <cstdint>
#include <string>

#include "cli/sample.hpp"
#include "cli/workloads.hpp"
#include "gpu_races.hpp"
#include "plan/transfer.hpp"

namespace dtpack::bench {

using detail::Direction;

/// One layout's device buffers.
class GpuSetup {
 public:
  /// Throws unless pack and unpack give the right bytes on these very buffers.
  GpuSetup(const cli::Workload& workload, Type type);

  [[nodiscard]] const Type& type() const { return type_; }
  [[nodiscard]] std::byte* data() const { return data_.base(); }
  [[nodiscard]] std::byte* packed() const { return packed_.base(); }

  /// dtpack beside the copy and the floor. The setup must outlive it.
  [[nodiscard]] GpuRace race(Direction direction) const;
  /// Throws unless `job` moves the first `bytes` as dtpack does.
  void verify(const std::string& name, Direction direction, const Job& job, std::int64_t bytes);

 private:
  /// Moves the packed bytes from `first` on.
  void move(Direction direction, std::int64_t first) const;

  Type type_;
  double traffic_;
  cli::Sample data_;
  cli::Sample packed_;
  View data_view_;
  View packed_view_;
  cli::Bytes expected_;
};

[[nodiscard]] inline const char* name_of(Direction direction) {
  return direction == Direction::pack ? "pack" : "unpack";
}

[[nodiscard]] Job device_copy(std::byte* to, const std::byte* from, std::int64_t bytes);

}  // namespace dtpack::bench
