// The tests are a plain MPI program. What they call as PMPI_* bypasses the interposer, and so
// stands for a rank without it or gives MPI's own answer. Only completing a request does not.
#pragma once

#include <gtest/gtest.h>
#include <mpi.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/buffer.hpp"

namespace dtpack::test {

/// How many calls the interposer has handled, where it is linked in and not preloaded.
[[nodiscard]] std::optional<std::int64_t> handled_so_far();
/// Makes an MPI without CUDA support pass for one with it, and says whether that is possible.
bool make_mpi_cuda_aware();

/// Adds a call to the line that MPI_Finalize must print. `outcome` is a name from that line.
void tally(const std::string& outcome, int calls = 1);
/// The same for a call that has just returned `code`, checked at once where that is possible.
testing::AssertionResult ended_as(const std::string& outcome, int code);

#define EXPECT_HANDLED(call) EXPECT_TRUE(::dtpack::test::ended_as("handled", call))
#define EXPECT_PASSED(reason, call) EXPECT_TRUE(::dtpack::test::ended_as(reason, call))

[[nodiscard]] int rank(MPI_Comm comm = MPI_COMM_WORLD);
[[nodiscard]] int ranks(MPI_Comm comm = MPI_COMM_WORLD);
[[nodiscard]] int class_of(int code);

/// Commits a datatype, and frees it at the end of its scope.
class Committed {
 public:
  explicit Committed(MPI_Datatype datatype) : datatype_(datatype) { MPI_Type_commit(&datatype_); }
  Committed(const Committed&) = delete;
  Committed& operator=(const Committed&) = delete;
  ~Committed() { MPI_Type_free(&datatype_); }

  operator MPI_Datatype() const { return datatype_; }

 private:
  MPI_Datatype datatype_;
};

/// Every second of 2 * `length` ints. It is not committed.
[[nodiscard]] MPI_Datatype every_second(int length);

using Ints = std::vector<int>;
inline constexpr int gap = -1;

[[nodiscard]] Ints counting(int first, int length);
/// `values` with a gap after each, and further gaps up to twice `length`.
[[nodiscard]] Ints spread(const Ints& values, int length = 0);
[[nodiscard]] Ints blank(int length);

/// Ints in any kind of memory, with guards around them.
class Array {
 public:
  Array(const Ints& values, Memory memory);

  [[nodiscard]] int* data() const { return reinterpret_cast<int*>(buffer_.data()); }
  [[nodiscard]] Ints read() const;
  void write(const Ints& values) const;

 private:
  Buffer buffer_;
};

/// Runs in each kind of memory, on a communicator that returns its errors.
class InMemory : public testing::TestWithParam<Memory> {
 protected:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] static Array array(const Ints& values) { return {values, GetParam()}; }

  MPI_Comm comm = MPI_COMM_NULL;
};

#define DTPACK_IN_ALL_MEMORIES(suite)                                   \
  INSTANTIATE_TEST_SUITE_P(Host, suite, testing::Values(Memory::host)); \
  INSTANTIATE_TEST_SUITE_P(Gpu, suite, testing::Values(Memory::device))

}  // namespace dtpack::test
