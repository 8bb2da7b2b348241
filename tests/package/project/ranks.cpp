// What must work across the libraries: one allocator serves them all, and exceptions pass through.
#include <cstdio>
#include <dtpack/comm.hpp>
#include <dtpack/dispatch.hpp>
#include <dtpack/dtpack.hpp>
#include <dtpack/mpi.hpp>
#include <dtpack/patterns.hpp>
#include <vector>

#include "dtpack/dtpack.h"

namespace dt = dtpack;

namespace {

struct Exhausted {};

struct ThrowingAllocator final : dt::Allocator {
  void* allocate(std::size_t /*bytes*/, dt::Memory /*memory*/) override { throw Exhausted(); }
  void deallocate(void* /*block*/, std::size_t /*bytes*/, dt::Memory /*memory*/) noexcept override {
  }
};

template <class Exception, class Call>
bool throws(const Call& call) {
  try {
    call();
  } catch (const Exception&) {
    return true;
  }
  return false;
}

void require(bool holds, const char* what) {
  if (holds) return;
  std::printf("wrong: %s\n", what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

/// The user's own exception stops at a C function.
dtpack_error_code send_from_c(std::vector<int>& data, int peer) {
  dtpack_comm* comm = nullptr;
  dtpack_view* view = nullptr;
  const std::int64_t half = std::ssize(data) / 2;
  const std::int64_t stride = 2;
  dtpack_message_options options{};
  options.struct_size = sizeof options;
  options.route = DTPACK_ROUTE_PACKED;
  dtpack_comm_from_mpi(MPI_COMM_WORLD, nullptr, &comm);
  dtpack_view_tensor(data.data(), dtpack_basic_type(DTPACK_INT32), 1, &half, &stride, nullptr,
                     &view);
  const dtpack_error_code code = dtpack_send(comm, view, peer, &options);
  dtpack_view_free(view);
  dtpack_comm_free(comm);
  return code;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const dt::Comm comm(MPI_COMM_WORLD);
  const int peer = 1 - comm.rank();
  std::vector<int> data(1 << 16, comm.rank());
  MPI_Datatype evens = dt::to_mpi(dt::vector(1 << 15, 1, 2, dt::int32));
  const dt::View view(data.data(), dt::from_mpi(evens));
  MPI_Type_free(&evens);

  dt::set_allocator(std::make_shared<ThrowingAllocator>());
  require(throws<Exhausted>([&] { comm.send(view, peer, {.route = dt::Route::packed}); }),
          "the allocator");
  require(send_from_c(data, peer) == DTPACK_ERROR_UNEXPECTED, "the C error code");
  dt::set_allocator(nullptr);
  require(throws<dt::Error>([&] { comm.send(view, comm.size()); }), "the error");

  comm.sendrecv(view, peer, view, peer);
  require(data[2] == peer && data[3] == comm.rank(), "the data");

  std::vector<int> cells{-1, comm.rank(), -1};
  dt::halo(comm, {dt::View(cells)}, {.grid = {2}, .periodic = {true}}).run();
  require(cells == std::vector{peer, comm.rank(), peer}, "the halo");
  std::vector<int> bins{peer, -1, 0};
  require(dt::Dispatch(comm, bins).rows() == 1 + 2 * peer, "the dispatch");
  MPI_Finalize();
  std::printf("rank %d of 2 passed\n", 1 - peer);
}
