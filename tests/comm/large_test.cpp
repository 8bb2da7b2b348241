// Messages past 2 GiB. The two ranks together need about 7 GiB of memory.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "dtpack/comm.hpp"
#include "dtpack/dtpack.hpp"
#include "dtpack/exchange.hpp"
#include "dtpack/file.hpp"
#include "dtpack/mpi.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

constexpr std::int64_t rows = 2050;
constexpr std::int64_t row_bytes = (1 << 20) + 1;
constexpr std::int64_t message_bytes = rows * row_bytes;
static_assert(message_bytes > std::int64_t{1} << 31);

/// Row i of the message is the pattern from byte i on, so the source takes little memory.
const std::vector<std::uint8_t>& pattern() {
  static const auto bytes = [] {
    std::vector<std::uint8_t> values(row_bytes + rows);
    std::ranges::generate(values,
                          [random = std::mt19937(1)]() mutable { return 1 + random() % 255; });
    return values;
  }();
  return bytes;
}

View sliding_rows(std::int64_t count = rows) {
  return tensor(pattern().data(), uint8, {count, row_bytes}, {1, 1});
}

/// Zeroed rows, `gap` bytes apart.
class Matrix {
 public:
  explicit Matrix(std::int64_t gap) : pitch_(row_bytes + gap), bytes_(rows * pitch_) {}

  std::uint8_t* data() { return bytes_.data(); }
  View view(std::int64_t count = rows) {
    return tensor(data(), uint8, {count, row_bytes}, {pitch_, 1});
  }

  /// Whether the first `count` rows hold the message, and all other bytes are still zero.
  [[nodiscard]] bool holds(std::int64_t count = rows) const {
    for (std::int64_t i = 0; i < rows; ++i) {
      const std::uint8_t* row = &bytes_[i * pitch_];
      const std::int64_t filled = i < count ? row_bytes : 0;
      if (std::memcmp(row, &pattern()[i], filled) != 0) return false;
      if (std::any_of(row + filled, row + pitch_, [](auto value) { return value != 0; })) {
        return false;
      }
    }
    return true;
  }

 private:
  std::int64_t pitch_;
  std::vector<std::uint8_t> bytes_;
};

class Large : public testing::Test {
 protected:
  void TearDown() override {
    release_cached_memory();
    MPI_Barrier(MPI_COMM_WORLD);
  }

  const Comm comm{MPI_COMM_WORLD};
};

TEST_F(Large, PackedOnBothSidesAndShort) {
  if (comm.rank() == 0) return comm.send(sliding_rows(rows - 1), 1, {.route = Route::packed});
  Matrix matrix(7);
  EXPECT_EQ(comm.recv(matrix.view(), 0, {.route = Route::packed}).bytes, message_bytes - row_bytes);
  EXPECT_TRUE(matrix.holds(rows - 1));
}

TEST_F(Large, DatatypeOnBothSides) {
  if (comm.rank() == 0) return comm.send(sliding_rows(), 1, {.route = Route::datatype});
  Matrix matrix(7);
  EXPECT_EQ(comm.recv(matrix.view(), 0, {.route = Route::datatype}).bytes, message_bytes);
  EXPECT_TRUE(matrix.holds());
}

TEST_F(Large, DenseAndNonblockingWithAPlainMpiPeer) {
  Matrix matrix(0);
  if (comm.rank() == 0) {
    comm.send(sliding_rows(), 1, {.route = Route::datatype});
    EXPECT_EQ(comm.irecv(matrix.view(), 1).wait().bytes, message_bytes);
    EXPECT_EQ(comm.isend(matrix.view(), 1).wait().bytes, message_bytes);
  } else {
    MPI_Datatype all = to_mpi(contiguous(message_bytes, uint8));
    MPI_Recv(matrix.data(), 1, all, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(matrix.data(), 1, all, 0, 0, MPI_COMM_WORLD);
    std::memset(matrix.data(), 0, message_bytes);
    MPI_Recv(matrix.data(), 1, all, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&all);
  }
  EXPECT_TRUE(matrix.holds());
}

TEST_F(Large, BroadcastAndAnExchangeInPlace) {
  Matrix matrix(0);
  if (comm.rank() == 0) copy(sliding_rows(), matrix.view());
  comm.broadcast(matrix.view(), 0);
  EXPECT_TRUE(matrix.holds());

  const bool sends = comm.rank() == 1;
  if (!sends) std::memset(matrix.data(), 0, message_bytes);
  const Type all = matrix.view().type();
  Exchange exchange(comm, {{sends ? 0 : no_peer, all}}, {{sends ? no_peer : 1, all}},
                    {.memory = Memory::host});
  exchange.start({matrix.data()});
  exchange.wait();
  EXPECT_TRUE(matrix.holds());
}

TEST_F(Large, AFileOfWhichOneRankHasAll) {
  int process = getpid();
  MPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD);
  const auto path =
      std::filesystem::temp_directory_path() / ("dtpack-test-" + std::to_string(process));
  const auto share_of = [&](int rank) { return comm.rank() == rank ? rows : 0; };
  write_all(comm, sliding_rows(share_of(0)), path, contiguous(share_of(0) * row_bytes, uint8));
  Matrix matrix(7);
  read_all(comm, path, contiguous(share_of(1) * row_bytes, uint8), matrix.view(share_of(1)));
  if (comm.rank() == 0) std::filesystem::remove(path);
  EXPECT_TRUE(matrix.holds(share_of(1)));
}

TEST_F(Large, Truncated) {
  if (comm.rank() == 0) return comm.send(sliding_rows(), 1, {.route = Route::packed});
  Matrix matrix(0);
  expect_error([&] { return comm.irecv(matrix.view(rows - 1), 0).wait(); }, ErrorCode::truncated,
               {"longer"});
  EXPECT_EQ(matrix.data()[message_bytes - row_bytes], 0);
}

}  // namespace
}  // namespace dtpack::test
