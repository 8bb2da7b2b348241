// The interposer beside the library and MPI itself: MPI_Pack on one rank, a ping-pong on two.
#include <mpi.h>

#include <algorithm>
#include <stdexcept>

#include "bench/harness/native_datatype.hpp"
#include "bench/harness/race.hpp"
#include "bench/harness/two_ranks.hpp"
#include "bench/pmpi/mpi_calls.hpp"
#include "dtpack/comm.hpp"
#include "dtpack/dtpack.hpp"
#include "workloads/catalogue.hpp"
#include "workloads/mpi_version.hpp"
#include "workloads/sample.hpp"

namespace dtpack::bench {
namespace {

void require(bool condition, const std::string& otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

struct Setup {
  explicit Setup(const Type& layout) : type(layout) {
    if (!native) return;
    datatype = native->handle();
    pmpi.Type_dup(datatype, &interposed_datatype);
    pmpi.Type_commit(&interposed_datatype);
  }
  Setup(const Setup&) = delete;
  Setup& operator=(const Setup&) = delete;
  ~Setup() {
    if (native) pmpi.Type_free(&interposed_datatype);
  }

  const MpiCalls& pmpi = interposed_calls();
  Type type;
  /// The one layout without gaps goes as the predefined type that it is.
  std::optional<NativeDatatype> native = type.elements() > 1
                                             ? std::optional<NativeDatatype>(std::in_place, type)
                                             : std::nullopt;
  MPI_Datatype datatype = MPI_DOUBLE;
  MPI_Datatype interposed_datatype = MPI_DOUBLE;
  int size = static_cast<int>(type.size());
  workloads::Sample data{type, Memory::host};
  View view = data.view();
  workloads::Bytes expected = data.packed_pattern();
};

/// Whoever follows MPI's engine runs slowly for longer than one call, so each round is run twice.
std::vector<Contender> warmed(std::vector<Contender> contenders) {
  for (Contender& contender : contenders) {
    contender.time = [time = contender.time](std::int64_t calls) {
      time(calls + 2);
      return time(calls);
    };
  }
  return contenders;
}

void race_pack(Races& races, benchmark::State& state, const Type& type) {
  Setup setup(type);
  setup.data.fill_with_pattern();
  workloads::Bytes packed(setup.size);
  const View packed_view(packed);
  const auto through = [&, base = setup.data.base()](const MpiCalls& mpi, MPI_Datatype datatype) {
    return on_cpu(mpi.contender, [&, base, datatype] {
      int position = 0;
      mpi.Pack(base, 1, datatype, packed.data(), setup.size, &position, MPI_COMM_SELF);
    });
  };
  const Contender interposed = through(setup.pmpi, setup.interposed_datatype);
  interposed.time(warming_calls(setup.size));
  std::ranges::fill(packed, std::byte{});
  interposed.time(1);
  require(packed == setup.expected, "wrong bytes");
  races.run(state, setup.size,
            warmed({interposed, on_cpu("library", [&] { pack(setup.view, packed_view); }),
                    through(native_calls(), setup.datatype)}));
}

void race_ping_pong(Races& races, benchmark::State& state, const Type& type) {
  const Comm world(MPI_COMM_WORLD);
  Setup setup(type);
  std::byte* const base = setup.data.base();
  const Contender interposed = workloads::mpi_ping_pong("pmpi", base, setup.interposed_datatype,
                                                        setup.pmpi.Send, setup.pmpi.Recv);
  interposed.time(warming_calls(setup.size));
  if (world.rank() == 0) unpack(setup.expected, setup.view);
  interposed.time(1);
  require_right_bytes(setup.data.holds_only(setup.expected), interposed.name);
  races.run(state, 2 * type.size(),
            warmed({interposed, workloads::dtpack_ping_pong("Comm", world, setup.view),
                    workloads::mpi_ping_pong("MPI", base, setup.datatype)}));
}

bool run_benchmarks(Races& races, const Comm& world) {
  const auto race = world.size() == 1 ? race_pack : race_ping_pong;
  const char* const group = world.size() == 1 ? "interposed_pack/" : "interposed_send/";
  for (const workloads::Workload& workload : workloads::catalogue()) {
    races.add(group + std::string(workload.name),
              [&, workload](benchmark::State& state) { race(races, state, workload.type()); });
  }
  if (world.size() == 2) {
    races.add("interposed_dense/double",
              [&](benchmark::State& state) { race(races, state, float64); });
    races.add("interposed_dense/two_floats",
              [&](benchmark::State& state) { race(races, state, contiguous(2, float32)); });
  }
  benchmark::AddCustomContext("MPI", workloads::mpi_version());
  return races.run_all({});
}

}  // namespace
}  // namespace dtpack::bench

int main(int argc, char** argv) {
  dtpack::bench::Races races;
  dtpack::bench::interposed_calls().Init(nullptr, nullptr);
  const dtpack::Comm world(MPI_COMM_WORLD);
  if (world.size() > 2) std::fputs("pmpi_bench runs on one rank or two\n", stderr);
  const bool succeeded = world.size() <= 2 && races.read_options(argc, argv, world.rank()) &&
                         dtpack::bench::run_benchmarks(races, world);
  dtpack::bench::interposed_calls().Finalize();
  return succeeded ? 0 : 1;
}
