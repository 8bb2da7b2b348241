// Objects that outlive the CUDA runtime or MPI, as static ones and a garbage collector's do.
#include "dtpack/batch.hpp"
#include "dtpack/exchange.hpp"
#include "dtpack/window.hpp"
#include "emulator/control.hpp"
#include "emulator/faults.hpp"
#include "injector.hpp"
#include "mpi_calls.hpp"
#include "ranks/nccl_double.hpp"
#include "support/expect.hpp"
#include "support/mpi_program.hpp"
#include "sweep.hpp"

namespace dtpack::test {
namespace {

/// One of each kind of object, with its caches filled and, where it can have one, a transfer begun.
struct Survivors {
  Survivors(const Stage& on_host, const Stage& on_gpu)
      : batch({View(on_gpu.first(), type)}),
        over_nccl(nccl_with_mirror()),
        exchange(comm, {{1, type}}, {{1, type, 100}}),
        queued_exchange(over_nccl, {{1, type}}, {{1, type, 100}}) {
    const View gapped(on_host.first(), type);
    comm.sendrecv(gapped, 1, View(on_host.second(), type), 1, {.route = Route::datatype});
    send = comm.isend(gapped, 1);
    receive = comm.irecv(View(on_gpu.second(), type), 1);
    exchange.start({on_gpu.first()});
    has_mirror_rank = false;
    host_window.emplace(Comm(MPI_COMM_WORLD), bytes(on_host.second(), 32));
    device_window.emplace(Comm(MPI_COMM_WORLD), bytes(on_gpu.second(), 32));
    device_window->put(gapped, {0, int32, 8});
  }

  Type type = ragged();
  Batch batch;
  Comm comm = (has_mirror_rank = true, Comm(MPI_COMM_WORLD, {.shared_memory = false}));
  Comm over_nccl;
  Exchange exchange;
  Exchange queued_exchange;
  Request send;
  Request receive;
  std::optional<Window> host_window;
  std::optional<Window> device_window;
};

class Shutdown : public testing::Test {
 protected:
  const Stage on_host{Place::host};
  const Stage on_gpu{Place::device};
  std::optional<Survivors> survivors{std::in_place, on_host, on_gpu};
};

TEST_F(Shutdown, ObjectsEndQuietlyAfterTheCudaRuntime) {
  EXPECT_GT(live_mpi_handles()["requests"], 0);
  const int communicators = nccl_double::live_communicators;
  const View view(on_gpu.first(), int32);
  emulator::intercept_calls(
      [](std::string_view) { return emulator::Verdict{cudaErrorCudartUnloading, false}; });
  expect_error([&] { survivors->comm.send(view, 1); }, ErrorCode::cuda, {"Unloading"});
  survivors.reset();
  install_injector();

  EXPECT_EQ(live_mpi_handles()["requests"], 0);
  EXPECT_FALSE(has_open_window());
  // NCCL would call CUDA.
  EXPECT_EQ(nccl_double::live_communicators, communicators);
  ncclCommDestroy(nccl_double::newest_communicator);
}

// MPI ends the process at any call after MPI_Finalize.
TEST_F(Shutdown, ObjectsEndQuietlyAfterMpiFinalize) {
  check_for_leaks();
  MPI_Finalize();
  const auto expect_refused = [](const auto& call) {
    expect_error(call, ErrorCode::mpi, {"after MPI_Finalize"});
  };
  expect_refused([&] { return survivors->send.wait(); });
  expect_refused([&] { survivors->host_window->fence(); });
  expect_refused([&] { survivors->comm.broadcast(bytes(on_host.first(), 4), 0); });
  const std::size_t before = on_gpu.digest();
  pack(survivors->batch, bytes(on_gpu.second(), 32));
  EXPECT_NE(on_gpu.digest(), before);

  const int communicators = nccl_double::live_communicators;
  survivors.reset();
  EXPECT_EQ(nccl_double::live_communicators, communicators - 1);
}

}  // namespace
}  // namespace dtpack::test
