#include "gpu_setup.hpp"

#include <stdexcept>

#include "device/cuda_check.hpp"
#include "dtpack/dtpack.hpp"
#include "gpu_floor.hpp"

namespace dtpack::bench {
namespace {

/// A grown layout has the same traffic for each byte, and far more blocks to count.
double traffic_of(const cli::Workload& workload) {
  const Footprint sectors = footprint(workload.type());
  return sectors.total() / (2 * sectors.packed);
}

}  // namespace

Job device_copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
  return [=] {
    device::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, race_stream()),
                  "cudaMemcpyAsync");
  };
}

GpuSetup::GpuSetup(const cli::Workload& workload, Type type)
    : type_(std::move(type)),
      traffic_(traffic_of(workload)),
      data_(type_, Memory::device),
      packed_(contiguous(type_.size(), byte), Memory::device),
      data_view_(data_.view()),
      packed_view_(bytes(packed_.base(), type_.size(), {.memory = Memory::device})),
      expected_(data_.packed_pattern()) {
  prepare(data_view_);
  for (const Direction direction : {Direction::pack, Direction::unpack})
    verify("dtpack", direction, race(direction).move, type_.size());
  if (data_.bytes_written() != type_.size()) throw std::runtime_error("unpack writes to gaps");
}

void GpuSetup::move(Direction direction, std::int64_t first) const {
  const MoveOptions options{.stream = race_stream(), .window = {.offset = first}};
  const View rest = bytes(packed() + first, type_.size() - first, {.memory = Memory::device});
  direction == Direction::pack ? pack(data_view_, rest, options)
                               : unpack(rest, data_view_, options);
}

GpuRace GpuSetup::race(Direction direction) const {
  const Job job = [this, direction, options = MoveOptions{.stream = race_stream()}] {
    direction == Direction::pack ? pack(data_view_, packed_view_, options)
                                 : unpack(packed_view_, data_view_, options);
  };
  return {type_.size(), job, device_copy(packed(), data_.storage().data(), type_.size()), traffic_};
}

void GpuSetup::verify(const std::string& name, Direction direction, const Job& job,
                      std::int64_t bytes) {
  data_.fill_with_pattern();
  if (direction == Direction::unpack) {
    // The layout may span more than the host can hold, so the pack that is proved reads it back.
    move(Direction::pack, 0);
    data_.blank();
    job();
    move(Direction::unpack, bytes);
    packed_.blank();
    move(Direction::pack, 0);
  } else {
    packed_.blank();
    job();
    move(Direction::pack, bytes);
  }
  if (!packed_.holds_only(expected_))
    throw std::runtime_error(name + "'s " + name_of(direction) + " gives wrong bytes");
}

}  // namespace dtpack::bench
