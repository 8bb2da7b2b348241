// Faults in windows and files.
#include <unistd.h>

#include <filesystem>

#include "dtpack/file.hpp"
#include "dtpack/window.hpp"
#include "injector.hpp"
#include "mpi_calls.hpp"
#include "support/expect.hpp"
#include "sweep.hpp"

namespace dtpack::test {
namespace {

TEST(Faults, AWindow) {
  sweep({Place::host, Place::device}, [](Trial& trial) {
    const Stage& stage = trial.stage;
    std::optional<Comm> comm;
    std::optional<Window> window;
    trial.connect(comm);
    trial.step([&] {
      window.emplace(*comm, bytes(stage.second(), 400), WindowOptions{.stream = stage.stream});
    });
    const auto pair_at = [&](int first) { return tensor(stage.first() + first, int32, {2}, {3}); };
    // MPI takes no negative stride, so even on the host this one waits for the fence.
    trial.step([&] { window->put(pair_at(0), {0, vector(2, 1, -2, int32), 1, 8}); });
    trial.step([&] { window->accumulate(pair_at(0), {0, int32, 2, 40}, Op::sum); });
    trial.step([&] { window->get({0, vector(2, 1, 2, int32), 1, 80}, pair_at(10)); });
    trial.step([&] { window->fence(), trial.note_data(); }, Aftermath::spoilt);
    trial.step([&] { window.reset(); }, Aftermath::lost);
  });
}

TEST(Faults, AGetThatHasFailedWritesNothingAtTheFence) {
  const Stage stage(Place::host);
  const std::size_t untouched = stage.digest();
  Window window(Comm(MPI_COMM_WORLD), bytes(stage.second(), 8));
  if (!has_open_window()) GTEST_SKIP() << "this MPI makes no window on one rank";
  injector = {.fault = Fault::mpi, .countdown = 1, .only = "MPI_Get"};
  window.get({0, int32, 2}, tensor(stage.first(), int32, {2}, {2}));
  expect_error([&] { window.fence(); }, ErrorCode::mpi, {"MPI_Get"});
  EXPECT_EQ(stage.digest(), untouched);
}

class FaultsWithAFile : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path); }

  const std::filesystem::path path =
      testing::TempDir() + "dtpack-faults-" + std::to_string(getpid());
  const Type layout = vector(4, 2, 3, int32);
};

TEST_F(FaultsWithAFile, WritingByItsNameAndReadingByItsHandle) {
  MPI_File file = MPI_FILE_NULL;
  ASSERT_EQ(MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_RDWR | MPI_MODE_CREATE,
                          MPI_INFO_NULL, &file),
            MPI_SUCCESS);
  sweep({Place::host, Place::device}, [&](Trial& trial) {
    const Stage& stage = trial.stage;
    const FileOptions options{.stream = stage.stream, .max_scratch_bytes = 32};
    const auto every_second = [](int* first) { return tensor(first, int32, {8}, {2}); };
    std::optional<Comm> comm;
    trial.connect(comm);
    std::filesystem::resize_file(path, 0);
    trial.step([&] { write_all(*comm, every_second(stage.first()), path, layout, options); });
    trial.move([&] { read_all(*comm, file, layout, every_second(stage.second()), options); });
  });
  MPI_File_close(&file);
}

}  // namespace
}  // namespace dtpack::test
