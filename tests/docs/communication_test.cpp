// The examples of the pages about communication.
#include <chrono>
#include <filesystem>

#include "dtpack/exchange.hpp"
#include "dtpack/file.hpp"
#include "dtpack/patterns.hpp"
#include "dtpack/window.hpp"
#include "fixture.hpp"

namespace manual {
namespace {

/// A cell of a row that is a ghost, two faces and another ghost.
dt::Type cell(std::int64_t index) { return dt::indexed_block(1, {index}, dt::int32); }

TEST_F(Manual, Messages) {
  const std::int64_t rows = 2;
  const std::int64_t columns = 3;
  const OnDevice<float> matrix(counting<float>(6, 10 * rank));
  float* const x = matrix.data();
  // [doc]
  const dt::Comm comm(MPI_COMM_WORLD);
  if (comm.rank() == 0) {
    comm.send(dt::tensor(x, dt::float32, {columns, rows}, {1, columns}), 1, {.stream = stream});
  } else {
    comm.recv(dt::View(x, dt::float32, rows * columns), dt::any_source, {.stream = stream});
  }
  // [/doc]
  EXPECT_EQ(matrix.read(), rank == 0 ? counting<float>(6) : (std::vector<float>{0, 3, 1, 4, 2, 5}));
}

TEST_F(Manual, Collectives) {
  const dt::Comm& comm = world;
  const OnDevice<float> weights(counting<float>(4, 10 * rank));
  const OnDevice<float> a(counting<float>(1, 2 * rank));
  const OnDevice<double> b(counting<double>(2, 4 * rank));
  const dt::View gradient_a = a.view();
  const dt::View gradient_b = b.view();
  const std::vector<int> token = counting<int>(2, 10 * rank);
  std::vector<int> head(2);
  const dt::View by_tokens = dt::tensor(token.data(), dt::int32, {1, 1, 2}, {2, 2, 1});
  const dt::View by_heads = dt::tensor(head.data(), dt::int32, {1, 2, 1}, {2, 1, 1});
  float* const w = weights.data();
  const std::int64_t n = 2;
  // [doc]
  comm.broadcast(dt::tensor(w, dt::float32, {n}, {2}), /*root=*/0);
  comm.all_reduce({gradient_a, gradient_b}, dt::Op::avg,
                  {.stream = stream, .wire_type = dt::bfloat16});
  comm.all_to_all(by_tokens, by_heads, /*split=*/{.dimension = 2}, /*concat=*/{.dimension = 1});
  // [/doc]
  EXPECT_THAT(weights.read(), ElementsAre(0, 10 * rank + 1, 2, 10 * rank + 3));
  EXPECT_THAT(a.read(), ElementsAre(1));
  EXPECT_THAT(b.read(), ElementsAre(2, 3));
  EXPECT_THAT(head, ElementsAre(rank, 10 + rank));
}

TEST_F(Manual, CollectivesWithoutWaiting) {
  const dt::Comm& comm = world;
  const OnDevice<float> a(counting<float>(1, 2 * rank));
  const OnDevice<double> b(counting<double>(2, 4 * rank));
  const dt::View gradient_a = a.view();
  const dt::View gradient_b = b.view();
  // [doc]
  dt::Request first = comm.iall_reduce(gradient_a, dt::Op::sum, {.stream = stream});
  dt::Request second = comm.iall_reduce(gradient_b, dt::Op::sum, {.stream = stream});
  second.wait({.timeout = std::chrono::seconds(30)});
  first.wait();
  // [/doc]
  EXPECT_THAT(a.read(), ElementsAre(2));
  EXPECT_THAT(b.read(), ElementsAre(4, 6));
}

TEST_F(Manual, RanksThatDisagree) {
  std::vector<int> data(6);
  const dt::View view(data.data(), rank == 0 ? dt::float32 : dt::int32, 6);
  EXPECT_EQ(error_of([&] { world.all_reduce(view, dt::Op::sum); }), R"doc(
all_reduce: rank 0 calls all_reduce(sum) on float32 x 6 (24 bytes), but rank 1 calls all_reduce(sum) on int32 x 6 (24 bytes)
)doc");
}

TEST_F(Manual, Exchange) {
  const dt::Comm& comm = world;
  const int left = peer;
  const int right = peer;
  const auto [left_ghost, left_face, right_face, right_ghost] =
      std::array{cell(0), cell(1), cell(2), cell(3)};
  const OnDevice<int> fields(counting<int>(8, 10 * rank));
  int* const u = fields.data();
  int* const v = u + 4;
  // [doc]
  dt::Exchange halo(comm, /*sends=*/{{left, left_face}, {right, right_face}},
                    /*receives=*/{{right, right_ghost}, {left, left_ghost}},
                    {.fields = 2, .memory = dt::Memory::device});
  halo.start({u, v}, {.stream = stream});
  halo.wait();

  dt::Exchange fold = halo.reversed(dt::Op::sum);  // adds ghost cells to their owners
  fold.start({u, v}, {.stream = stream});
  fold.wait();
  // [/doc]
  const int own = 10 * rank;
  const int other = 10 * peer;
  EXPECT_THAT(fields.read(), ElementsAre(other + 2, 2 * (own + 1), 2 * (own + 2), other + 1,  //
                                         other + 6, 2 * (own + 5), 2 * (own + 6), other + 5));
}

TEST_F(Manual, Halo) {
  const dt::Comm& comm = world;
  const std::int64_t n = 1;
  const OnDevice<double> values(std::vector<double>(9, 1 + rank));
  const OnDevice<std::uint8_t> flags(std::vector<std::uint8_t>(9, 1));
  double* const u_data = values.data();
  std::uint8_t* const mask_data = flags.data();
  // [doc]
  const dt::View u = dt::tensor(u_data, dt::float64, {n + 2, n + 2}, {n + 2, 1});
  const dt::View mask = dt::tensor(mask_data, dt::uint8, {n + 2, n + 2}, {n + 2, 1});
  dt::Exchange ghosts = dt::halo(comm, {u, mask}, {.grid = {2, 1}, .periodic = {true}});
  ghosts.run({.stream = stream});
  ghosts.reversed(dt::Op::sum).run({.stream = stream});  // adds ghost cells to their owners
  // [/doc]
  const double own = 1 + rank;
  const double other = 1 + peer;
  EXPECT_THAT(values.read(),
              ElementsAre(other, other, other, own, 9 * own, own, other, other, other));
  EXPECT_THAT(flags.read(), ElementsAre(1, 1, 1, 1, 9, 1, 1, 1, 1));
}

TEST_F(Manual, Redistribute) {
  const dt::Comm& comm = world;
  const std::int64_t n = 1;
  const OnDevice<float> row(counting<float>(2, 2 * rank));
  const OnDevice<float> column(std::vector<float>(2));
  float* const x = row.data();
  float* const y = column.data();
  // [doc]
  const dt::Box rows{dt::tensor(x, dt::float32, {n, 2 * n}, {2 * n, 1}), {n * rank, 0}};
  const dt::Box columns{dt::tensor(y, dt::float32, {2 * n, n}, {n, 1}), {0, n * rank}};
  dt::Exchange plan = dt::redistribute(comm, /*held=*/{rows}, /*wanted=*/{columns});
  plan.run({.stream = stream});
  // [/doc]
  EXPECT_THAT(column.read(), ElementsAre(rank, 2 + rank));

  const std::string error = error_of([&] {
    return dt::redistribute(comm, {{row.view(), {2 * n * rank}, "bias"}},
                            {{column.view(), {3 * n * rank}, "bias"}});
  });
  if (rank == 0) return;
  EXPECT_EQ(error, R"doc(
redistribute: rank 1 wants element (4) of array 'bias', for its box at (3), but no rank holds it
)doc");
}

TEST_F(Manual, Nccl) {
  const int left = peer;
  const int right = peer;
  const OnDevice<int> row(counting<int>(4, 10 * rank));
  const OnDevice<float> gradients(counting<float>(2, rank));
  const dt::View left_ghost(row.data(), cell(0));
  const dt::View left_face(row.data(), cell(1));
  const dt::View right_face(row.data(), cell(2));
  const dt::View right_ghost(row.data(), cell(3));
  const dt::View bucket = gradients.view();
  // [doc]
  const dt::Comm comm = dt::Comm::nccl(dt::Comm(MPI_COMM_WORLD));  // or dt::Comm(your_nccl_comm)
  comm.group(/*sends=*/{{left_face, left}, {right_face, right}},
             /*receives=*/{{right_ghost, right}, {left_ghost, left}}, {.stream = stream});
  comm.all_reduce(bucket, dt::Op::sum, {.stream = stream});
  comm.synchronize(stream);
  // [/doc]
  EXPECT_THAT(row.read(), ElementsAre(10 * peer + 2, 10 * rank + 1, 10 * rank + 2, 10 * peer + 1));
  EXPECT_THAT(gradients.read(), ElementsAre(1, 3));
}

TEST_F(Manual, Window) {
  const dt::Comm& comm = world;
  const int owner = 0;
  const std::int64_t n = 4;
  const OnDevice<float> memory(counting<float>(n));
  const OnDevice<float> own({10, 20});
  const OnDevice<float> copied(counting<float>(n));
  float* const table = memory.data();
  const dt::View updates = own.view();
  const dt::View fetched = copied.view();
  const dt::Type rows = dt::vector(2, 1, 2, dt::float32);
  // [doc]
  dt::Window window(comm, dt::View(table, dt::float32, n), {.stream = stream});
  window.accumulate(updates, {.peer = owner, .layout = rows, .offset_bytes = 4}, dt::Op::sum);
  window.fence();
  window.get({.peer = owner, .layout = dt::float32, .count = n}, fetched);
  window.fence();
  // [/doc]
  EXPECT_THAT(copied.read(), ElementsAre(0, 21, 2, 43));
}

TEST_F(Manual, Files) {
  const dt::Comm& comm = world;
  const std::vector<int> global_shape{2, 2};
  const std::vector<int> own_shape{2, 1};
  const std::vector<int> own_start{0, rank};
  const OnDevice<double> before(counting<double>(2, 10 * rank));
  const OnDevice<double> after({0, 0});
  const dt::View interior = before.view();
  const dt::View restored = after.view();
  // [doc]
  const dt::Type part = dt::subarray(global_shape, own_shape, own_start, dt::float64);
  dt::write_all(comm, interior, "state.bin", part, {.stream = stream, .offset_bytes = 64});
  dt::read_all(comm, "state.bin", part, restored, {.stream = stream, .offset_bytes = 64});
  // [/doc]
  EXPECT_EQ(after.read(), before.read());
  if (rank == 0) {
    EXPECT_EQ(std::filesystem::file_size("state.bin"), 64 + 4 * sizeof(double));
    std::filesystem::remove("state.bin");
  }
}

}  // namespace
}  // namespace manual
