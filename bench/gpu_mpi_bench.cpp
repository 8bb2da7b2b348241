// Each workload on the GPU, beside a CUDA-aware MPI's own datatype path: a message to itself,
// between the datatype and plain bytes. Start it as one rank.
#include <mpi.h>

#include <chrono>
#include <cstdio>
#include <memory>

#include "cli/gpu.hpp"
#include "dtpack/mpi.hpp"
#include "gpu_setup.hpp"
#include "native_datatype.hpp"

namespace dtpack::bench {
namespace {

/// MPI may copy block by block, and then takes minutes over a large layout.
constexpr double cap_seconds = 0.02;

/// A receive may be short, so an unpack can stop after any number of bytes. A pack cannot.
class SelfMessage {
 public:
  explicit SelfMessage(const cli::Workload& workload)
      : setup(workload, workload.type()), datatype_(setup.type()) {}

  double seconds_of(Direction direction, std::int64_t bytes) const {
    cli::gpu::synchronize();
    const auto start = std::chrono::steady_clock::now();
    const auto count = static_cast<int>(bytes);
    if (direction == Direction::pack) {
      MPI_Sendrecv(setup.data(), 1, datatype_.handle(), 0, 0, setup.packed(), count, MPI_PACKED, 0,
                   0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    } else {
      MPI_Sendrecv(setup.packed(), count, MPI_PACKED, 0, 0, setup.data(), 1, datatype_.handle(), 0,
                   0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    }
    cli::gpu::synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  /// How many bytes MPI unpacks in about the cap.
  [[nodiscard]] std::int64_t bytes_within_cap() const {
    const std::int64_t size = setup.type().size();
    std::int64_t bytes = std::min<std::int64_t>(size, 1024);
    seconds_of(Direction::unpack, bytes);
    while (bytes < size && seconds_of(Direction::unpack, bytes) < cap_seconds / 2)
      bytes = std::min(2 * bytes, size);
    return bytes;
  }

  GpuSetup setup;

 private:
  NativeDatatype datatype_;
};

GpuRace race_against_mpi(const cli::Workload& workload, Direction direction) {
  const auto message = std::make_shared<SelfMessage>(workload);
  GpuRace race = message->setup.race(direction);
  race.move = [message, move = race.move] { move(); };
  const std::int64_t bytes = message->bytes_within_cap();
  const bool is_whole = bytes == race.payload_bytes;
  if (!is_whole && direction == Direction::pack) return race;

  const std::string name = is_whole ? "MPI" : "MPI, a part";
  message->setup.verify(name, direction, [&] { message->seconds_of(direction, bytes); }, bytes);
  const double parts = static_cast<double>(race.payload_bytes) / static_cast<double>(bytes);
  race.others.push_back({name, [=, known = 0.0](std::int64_t calls) mutable {
                           if (is_whole || known == 0)
                             known = message->seconds_of(direction, bytes);
                           return known * parts * static_cast<double>(calls);
                         }});
  race.targets.push_back({name, 1});
  return race;
}

int race_all(int argc, char** argv) {
  if (device_count() > 0 && !mpi_is_cuda_aware()) {
    std::puts("Skipped, because this MPI is not CUDA-aware");
    return 0;
  }
  GpuRaces races;
  for (const cli::Workload& workload : cli::workloads()) {
    for (const Direction direction : {Direction::pack, Direction::unpack}) {
      races.add("mpi/" + std::string(workload.name) + '/' + name_of(direction),
                [&workload, direction] { return race_against_mpi(workload, direction); });
    }
  }
  return races.run(argc, argv);
}

}  // namespace
}  // namespace dtpack::bench

int main(int argc, char** argv) {
  // Open MPI wants the GPU chosen before it starts.
  if (dtpack::device_count() > 0) dtpack::cli::gpu::select(0);
  MPI_Init(&argc, &argv);
  const int status = dtpack::bench::race_all(argc, argv);
  MPI_Finalize();
  return status;
}
