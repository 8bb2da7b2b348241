#pragma once

#include <gtest/gtest.h>
#include <mpi.h>

#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "dtpack/comm.hpp"
#include "dtpack/dtpack.hpp"
#include "support/expect.hpp"
#include "tensor.hpp"

namespace dtpack::test {

/// Where the ranks keep their data, and what carries it.
struct Setting {
  enum class Carrier { mpi, cuda_aware_mpi, nccl };

  const char* name;
  Memory even_ranks;
  Memory odd_ranks = even_ranks;
  Carrier carrier = Carrier::mpi;
};

std::ostream& operator<<(std::ostream& out, const Setting& setting);

inline constexpr Setting on_host{"host", Memory::host};
inline constexpr Setting on_nccl{"nccl", Memory::device, Memory::device, Setting::Carrier::nccl};
[[nodiscard]] std::vector<Setting> gpu_settings_over_mpi();

/// A test on any number of ranks, which is skipped where this machine lacks its setting.
class OnRanks : public testing::TestWithParam<Setting> {
 protected:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] static bool is_nccl() { return GetParam().carrier == Setting::Carrier::nccl; }
  /// With other strides on each rank, and again others for each `variant`.
  [[nodiscard]] Tensor make(Basic type, const Shape& shape, const Bytes& values = {},
                            int variant = 0) const;
  /// Lengths that differ, of which the second is 0.
  [[nodiscard]] Shape uneven_sizes(std::int64_t scale = 1) const;
  [[nodiscard]] std::int64_t start_of(const Shape& sizes, int shard) const;

  const Comm world{MPI_COMM_WORLD};
  Comm comm = world;
  const int rank = world.rank();
  const int ranks = world.size();
  const int next = (rank + 1) % ranks;
  const int previous = (rank + ranks - 1) % ranks;
  const int last = ranks - 1;
  const Memory memory = rank % 2 == 0 ? GetParam().even_ranks : GetParam().odd_ranks;
  /// One that no other stream waits for, unless the data is in pageable memory.
  Stream stream;

 private:
  std::shared_ptr<const void> stream_owner_;
  std::shared_ptr<const void> device_access_;
};

#define DTPACK_IN_SETTINGS(prefix, suite, settings) \
  INSTANTIATE_TEST_SUITE_P(prefix, suite, settings, testing::PrintToStringParamName())
#define DTPACK_OVER_MPI(suite)                               \
  DTPACK_IN_SETTINGS(Host, suite, testing::Values(on_host)); \
  DTPACK_IN_SETTINGS(Gpu, suite, testing::ValuesIn(gpu_settings_over_mpi()))
#define DTPACK_OVER_NCCL(suite) DTPACK_IN_SETTINGS(Nccl, suite, testing::Values(on_nccl))

/// While one lives, it measures the scratch memory that dtpack holds.
class ScratchMeter {
 public:
  ScratchMeter();
  ScratchMeter(const ScratchMeter&) = delete;
  ScratchMeter& operator=(const ScratchMeter&) = delete;
  ~ScratchMeter();

  [[nodiscard]] std::int64_t peak(Memory memory) const;
  [[nodiscard]] std::int64_t peak() const;

 private:
  class Counting;
  std::shared_ptr<Counting> counting_;
};

}  // namespace dtpack::test
