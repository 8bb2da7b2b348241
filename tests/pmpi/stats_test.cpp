// What DTPACK_STATS prints for one rank's calls.
#include <gtest/gtest.h>
#include <mpi.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <iostream>
#include <string>

#include "support/mpi_program.hpp"

namespace {

std::array<int, 64> source{};
std::array<int, 64> destination{};

void exchange(MPI_Datatype strided) {
  for (MPI_Datatype type : {strided, strided, MPI_INT}) {
    MPI_Sendrecv(source.data(), 1, type, 0, 0, destination.data(), 4, MPI_INT, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
  }
  std::array<MPI_Request, 2> requests{};
  MPI_Recv_init(destination.data(), 4, MPI_INT, 0, 0, MPI_COMM_SELF, requests.data());
  MPI_Send_init(source.data(), 1, strided, 0, 0, MPI_COMM_SELF, &requests[1]);
  for (int round = 0; round < 3; ++round) {
    MPI_Startall(2, requests.data());
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
  MPI_Allgather(source.data(), 2, strided, destination.data(), 8, MPI_INT, MPI_COMM_SELF);
  MPI_Gather(source.data(), 2, strided, destination.data(), 2, strided, 0, MPI_COMM_SELF);
  MPI_Allreduce(source.data(), destination.data(), 5, MPI_INT, MPI_SUM, MPI_COMM_SELF);
}

void use_a_window(MPI_Datatype strided) {
  MPI_Win window = MPI_WIN_NULL;
  void* exposed = nullptr;
  MPI_Win_allocate(sizeof(source), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
  for (const bool is_strided : {false, true}) {
    MPI_Win_fence(0, window);
    MPI_Put(source.data(), 4, MPI_INT, 0, 0, is_strided ? 1 : 4, is_strided ? strided : MPI_INT,
            window);
  }
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}

void use_a_file(MPI_Datatype strided) {
  const std::string path =
      std::filesystem::temp_directory_path() / ("dtpack-stats-" + std::to_string(getpid()));
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(MPI_COMM_SELF, path.c_str(),
                MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
  MPI_File_write(file, source.data(), 3, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_write(file, source.data(), 1, strided, MPI_STATUS_IGNORE);
  MPI_File_set_view(file, 0, MPI_INT, strided, "native", MPI_INFO_NULL);
  MPI_File_write_all(file, source.data(), 8, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

constexpr const char* expected =
    "dtpack: handled=5 passed=2 predefined=2 rank=0\n"
    "dtpack: call=MPI_Allgather calls=1 bytes=64 derived_bytes=32 handled_calls=1 "
    "handled_bytes=32 rank=0\n"
    "dtpack: call=MPI_Allreduce calls=1 bytes=20 derived_bytes=0 handled_calls=0 "
    "handled_bytes=0 why=other_call:1 rank=0\n"
    "dtpack: call=MPI_File_write calls=2 bytes=28 derived_bytes=16 handled_calls=0 "
    "handled_bytes=0 why=other_call:2 rank=0\n"
    "dtpack: call=MPI_File_write_all calls=1 bytes=32 derived_bytes=32 handled_calls=0 "
    "handled_bytes=0 why=other_call:1 rank=0\n"
    "dtpack: call=MPI_Gather calls=1 bytes=64 derived_bytes=64 handled_calls=1 "
    "handled_bytes=64 rank=0\n"
    "dtpack: call=MPI_Put calls=2 bytes=32 derived_bytes=16 handled_calls=0 "
    "handled_bytes=0 why=other_call:2 rank=0\n"
    "dtpack: call=MPI_Recv_init calls=1 bytes=48 derived_bytes=0 handled_calls=0 "
    "handled_bytes=0 why=predefined:1 rank=0\n"
    "dtpack: call=MPI_Send_init calls=1 bytes=48 derived_bytes=48 handled_calls=1 "
    "handled_bytes=48 rank=0\n"
    "dtpack: call=MPI_Sendrecv calls=3 bytes=84 derived_bytes=32 handled_calls=2 "
    "handled_bytes=32 why=predefined:1 rank=0\n";

}  // namespace

int main(int argc, char** argv) {
  dtpack::test::start_mpi(argc, argv);
  MPI_Datatype strided = MPI_DATATYPE_NULL;
  MPI_Type_vector(4, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  exchange(strided);
  use_a_window(strided);
  use_a_file(strided);
  MPI_Type_free(&strided);

  testing::internal::CaptureStderr();
  MPI_Finalize();
  const std::string printed = testing::internal::GetCapturedStderr();
  const bool is_right = printed.find(expected) != std::string::npos;
  if (!is_right) std::cerr << "printed:\n" << printed << "expected:\n" << expected;
  return dtpack::test::report(is_right);
}
