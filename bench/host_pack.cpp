// Packing and unpacking each workload: dtpack beside the plain loop, MPI_Pack and memcpy.
#include <mpi.h>

#include <cstring>

#include "cli/sample.hpp"
#include "cli/workloads.hpp"
#include "dtpack/dtpack.hpp"
#include "host_races.hpp"
#include "native_datatype.hpp"
#include "plain_loops.hpp"

namespace dtpack::bench {
namespace {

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

void measure(Races& races, benchmark::State& state, const cli::Workload& workload,
             Operation (*make_operation)(Setup&)) {
  Setup setup(workload);
  const Operation operation = make_operation(setup);
  operation.source.fill_with_pattern();
  verify(operation.destination, [&] { operation.destination.blank(); }, operation.loop,
         {operation.ours, operation.mpi});
  const Contender copy =
      on_cpu("memcpy", [to = operation.destination.storage(), from = operation.source.storage(),
                        size = setup.size] { std::memcpy(to.data(), from.data(), size); });
  races.run(state, setup.size, {operation.ours, operation.loop, operation.mpi, copy});
}

}  // namespace

void add_pack_races(Races& races) {
  for (const cli::Workload& workload : cli::workloads()) {
    for (const auto& operation : {std::pair{"/pack", &packing}, std::pair{"/unpack", &unpacking}}) {
      races.add(std::string(workload.name) + operation.first,
                [&races, workload, make = operation.second](benchmark::State& state) {
                  measure(races, state, workload, make);
                });
    }
  }
}

}  // namespace dtpack::bench
