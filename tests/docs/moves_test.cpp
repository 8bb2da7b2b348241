// The examples of the README and moves.md.
#include "fixture.hpp"

namespace manual {
namespace {

TEST_F(Manual, Readme) {
  const std::int64_t n = 8;
  const OnDevice<double> cells(counting<double>(n * n * n));
  const OnDevice<double> packed(counting<double>(n * n * 3));
  const OnDevice<float> matrix(counting<float>(n * n));
  const double* const grid = cells.data();
  double* const buffer = packed.data();
  float* const x = matrix.data();
  // [doc]
  namespace dt = dtpack;
  const dt::Type face = dt::subarray({n, n, n}, {n, n, 3}, {0, 0, 3}, dt::float64);
  dt::pack(dt::View(grid, face), dt::bytes(buffer, face.size()), {.stream = stream});

  const dt::View column = dt::tensor(x, dt::float32, /*shape=*/{n}, /*strides=*/{n});
  dt::Comm(MPI_COMM_WORLD).all_reduce(column, dt::Op::sum, {.stream = stream});
  // [/doc]
  EXPECT_EQ(packed.read()[4], n + 4);
  EXPECT_EQ(matrix.read()[n], 2 * n);
  EXPECT_EQ(matrix.read()[n + 1], n + 1);
}

TEST_F(Manual, Moves) {
  // [doc]
  std::vector<int> matrix{1, 2, 3, 4, 5, 6};  // 2 x 3
  const dt::View transposed = dt::tensor(matrix.data(), dt::int32, {3, 2}, {1, 3});
  std::vector<int> packed(6);
  dt::pack(transposed, packed);                         // packed is 1 4 2 5 3 6
  dt::unpack(packed, transposed, {.op = dt::Op::sum});  // matrix is 2 4 6 8 10 12
  // [/doc]
  EXPECT_THAT(packed, ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(matrix, ElementsAre(2, 4, 6, 8, 10, 12));
}

TEST_F(Manual, Conversion) {
  const OnDevice<float> from({1, 257});
  const OnDevice<float> to({10, 20});
  const OnDevice<std::uint8_t> halves(counting<std::uint8_t>(4));
  const dt::View gradients = from.view();
  const dt::View sums = to.view();
  const dt::View wire = halves.view();
  // [doc]
  dt::pack(gradients, wire, {.stream = stream, .wire_type = dt::bfloat16});
  dt::unpack(wire, sums, {.stream = stream, .op = dt::Op::sum, .wire_type = dt::bfloat16});
  // [/doc]
  EXPECT_THAT(to.read(), ElementsAre(11, 276));
}

TEST_F(Manual, RunTimeIndices) {
  const OnDevice<float> values(counting<float>(8));
  const OnDevice<float> result({-1, -1, -1, -1, -1, -1});
  const OnDevice<int> table({3, 9, 1});
  const OnDevice<int> count_and_status({2, 0});
  const dt::View cache = dt::tensor(values.data(), dt::float32, {2, 4}, {4, 1});
  const dt::View page_table = table.view();
  const dt::View packed = result.view();
  const int* const pages_in_use = count_and_status.data();
  int* const fault = count_and_status.data() + 1;
  // [doc]
  const dt::View pages =
      dt::indexed(cache, page_table, 1, {.count = pages_in_use, .status = fault});
  dt::pack(pages, packed, {.stream = stream});
  // [/doc]
  EXPECT_THAT(result.read(), ElementsAre(3, 0, -1, 7, 0, -1));
  EXPECT_THAT(count_and_status.read(), ElementsAre(2, 1));
}

TEST_F(Manual, Weights) {
  const std::vector<float> outputs{8, 6, 4};
  const std::vector<int> owners{1, 0, 1};
  const std::vector<float> factors{0.25, 1, 0.75};
  const dt::View gates = factors;
  std::vector<float> tokens(2);
  // [doc]
  dt::accumulate(outputs, dt::indexed(tokens, owners), dt::Op::sum, {.weights = &gates});
  // [/doc]
  EXPECT_THAT(tokens, ElementsAre(6, 5));
}

TEST_F(Manual, PagesWithinOneCache) {
  const OnDevice<int> pages(counting<int>(3));
  const OnDevice<int> sources({0, 1});
  const OnDevice<int> destinations({1, 2});
  const dt::View cache = pages.view();
  const dt::View from = sources.view();
  const dt::View to = destinations.view();
  // [doc]
  dt::copy(dt::indexed(cache, from), dt::indexed(cache, to), {.stream = stream});
  // [/doc]
  EXPECT_THAT(pages.read(), ElementsAre(0, 0, 1));
}

TEST_F(Manual, Batches) {
  const OnDevice<int> first(counting<int>(4));
  const OnDevice<int> second(counting<int>(4, 10));
  const OnDevice<int> result(counting<int>(3));
  const int* const u = first.data();
  const int* const v = second.data();
  const dt::Type left = dt::vector(2, 1, 2, dt::int32);
  const dt::Type right = dt::hindexed({1}, {12}, dt::int32);
  const dt::View packed = result.view();
  // [doc]
  const dt::Batch faces({dt::View(u, left), dt::View(u, right)});
  const std::array<const void*, 2> in_v{v, v};
  dt::pack(faces, in_v, packed, {.stream = stream});
  // [/doc]
  EXPECT_THAT(result.read(), ElementsAre(10, 12, 13));
}

struct CountingPool : dt::Executor {
  int parts_run = 0;

  void run(int parts, const std::function<void(int)>& part) override {
    for (int index = 0; index < parts; ++index, ++parts_run) part(index);
  }
};

TEST_F(Manual, Threads) {
  const std::int64_t n = 512;
  const std::vector<float> matrix = counting<float>(n * n);
  std::vector<float> packed(n * n);
  const dt::View transposed = dt::tensor(matrix.data(), dt::float32, {n, n}, {1, n});
  CountingPool pool;
  // [doc]
  dt::pack(transposed, packed, {.threads = 4});                     // on dtpack's threads
  dt::pack(transposed, packed, {.threads = 4, .executor = &pool});  // on your own
  // [/doc]
  EXPECT_EQ(pool.parts_run, 4);
  EXPECT_EQ(packed[1], n);
  EXPECT_EQ(packed[(n - 1) * n], n - 1);
}

}  // namespace
}  // namespace manual
