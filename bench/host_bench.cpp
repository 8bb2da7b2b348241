// Each workload on one thread: dtpack beside the plain loop, MPI_Pack and memcpy.
#include <mpi.h>

#include <chrono>
#include <cstring>
#include <stdexcept>

#include "cli/mpi_version.hpp"
#include "cli/sample.hpp"
#include "cli/workloads.hpp"
#include "dtpack/dtpack.hpp"
#include "native_datatype.hpp"
#include "plain_loops.hpp"
#include "race.hpp"

namespace dtpack::bench {
namespace {

template <class Job>
Contender on_cpu(const char* name, Job job) {
  return {name, [job](std::int64_t calls) {
            const auto start = std::chrono::steady_clock::now();
            for (std::int64_t call = 0; call < calls; ++call) {
              job();
              benchmark::ClobberMemory();
            }
            return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
          }};
}

/// One workload's buffers, which all contenders share, and what each prepares ahead of time.
struct Setup {
  explicit Setup(const cli::Workload& workload)
      : type(workload.type()), loop(plain_loop(workload.name)) {}

  Type type;
  PlainLoop loop;
  NativeDatatype datatype{type};
  int size = static_cast<int>(type.size());
  cli::Sample data{type, Memory::host};
  cli::Sample packed{contiguous(size, byte), Memory::host};
  View data_view = data.view();
  View packed_view = bytes(packed.base(), size, {.memory = Memory::host});
};

struct Operation {
  cli::Sample& source;
  cli::Sample& destination;
  Contender ours;
  Contender loop;
  Contender mpi;
};

Operation packing(Setup& setup) {
  std::byte* const data = setup.data.base();
  std::byte* const packed = setup.packed.base();
  return {setup.data, setup.packed,
          on_cpu("dtpack", [&setup] { pack(setup.data_view, setup.packed_view); }),
          on_cpu("loop", [&setup, data, packed] { setup.loop.pack(data, packed); }),
          on_cpu("MPI", [&setup, data, packed] {
            int position = 0;
            MPI_Pack(data, 1, setup.datatype.handle(), packed, setup.size, &position,
                     MPI_COMM_SELF);
          })};
}

Operation unpacking(Setup& setup) {
  std::byte* const data = setup.data.base();
  std::byte* const packed = setup.packed.base();
  return {setup.packed, setup.data,
          on_cpu("dtpack", [&setup] { unpack(setup.packed_view, setup.data_view); }),
          on_cpu("loop", [&setup, data, packed] { setup.loop.unpack(data, packed); }),
          on_cpu("MPI", [&setup, data, packed] {
            int position = 0;
            MPI_Unpack(packed, setup.size, &position, data, 1, setup.datatype.handle(),
                       MPI_COMM_SELF);
          })};
}

/// Compares the whole destination, so gaps and margins too.
void verify(const Operation& operation) {
  const auto outcome_of = [&](const Contender& contender) {
    operation.destination.blank();
    contender.time(1);
    return operation.destination.storage();
  };
  const std::span<const std::byte> outcome = outcome_of(operation.loop);
  const cli::Bytes expected(outcome.begin(), outcome.end());
  for (const Contender& contender : {operation.ours, operation.mpi}) {
    if (std::memcmp(outcome_of(contender).data(), expected.data(), expected.size()) != 0) {
      throw std::runtime_error(contender.name + " and the plain loop give different bytes");
    }
  }
}

void measure(Races& races, benchmark::State& state, const cli::Workload& workload,
             Operation (*make_operation)(Setup&)) {
  Setup setup(workload);
  const Operation operation = make_operation(setup);
  operation.source.fill_with_pattern();
  verify(operation);
  const Contender copy =
      on_cpu("memcpy", [to = operation.destination.storage(), from = operation.source.storage(),
                        size = setup.size] { std::memcpy(to.data(), from.data(), size); });
  races.run(state, setup.size, {operation.ours, operation.loop, operation.mpi, copy});
}

bool run_benchmarks() {
  Races races;
  for (const cli::Workload& workload : cli::workloads()) {
    for (const auto& operation : {std::pair{"/pack", &packing}, std::pair{"/unpack", &unpacking}}) {
      races.add(std::string(workload.name) + operation.first,
                [&races, workload, make = operation.second](benchmark::State& state) {
                  measure(races, state, workload, make);
                });
    }
  }
  benchmark::AddCustomContext("MPI", cli::mpi_version());
  benchmark::RunSpecifiedBenchmarks();
  races.print_table();
  races.print_failures();
  return races.succeeded();
}

}  // namespace
}  // namespace dtpack::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  MPI_Init(&argc, &argv);
  const bool succeeded = dtpack::bench::run_benchmarks();
  MPI_Finalize();
  return succeeded ? 0 : 1;
}
