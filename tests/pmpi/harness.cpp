#include "harness.hpp"

#include <cstdlib>
#include <cstring>
#include <iostream>
#include <map>
#include <numeric>
#include <string_view>

#if DTPACK_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

#include "support/mpi_program.hpp"

namespace dtpack::test {
namespace {

std::map<std::string, int> tallies;

std::string expected_stats(int own_rank) {
  int passed = 0;
  std::string reasons;
  for (const char* reason : {"erroneous", "unsupported", "ambiguous_type", "mpi_as_fast",
                             "new_type", "dense", "predefined", "no_data"}) {
    passed += tallies[reason];
    if (tallies[reason] == 0) continue;
    reasons += std::string(" ") + reason + "=" + std::to_string(tallies[reason]);
  }
  return "dtpack: handled=" + std::to_string(tallies["handled"]) +
         " passed=" + std::to_string(passed) + reasons + " rank=" + std::to_string(own_rank) + "\n";
}

bool finalize_prints_the_tallies() {
  check_for_leaks();
  const std::string expected = expected_stats(rank());
  testing::internal::CaptureStderr();
  MPI_Finalize();
  const std::string printed = testing::internal::GetCapturedStderr();
  std::cerr << printed;
  const char* stats = std::getenv("DTPACK_STATS");
  if (stats == nullptr || *stats != '1') return printed.find("dtpack") == std::string::npos;
  if (printed.find(expected) != std::string::npos) return true;
  std::cerr << "expected " << expected;
  return false;
}

}  // namespace

void tally(const std::string& outcome, int calls) { tallies[outcome] += calls; }

testing::AssertionResult ended_as(const std::string& outcome, int code) {
  tally(outcome);
  if ((code == MPI_SUCCESS) == (outcome == "erroneous")) {
    return testing::AssertionFailure() << "it returned " << code;
  }
  const int expected = tallies["handled"];
  const std::int64_t handled = handled_so_far().value_or(expected);
  if (handled == expected) return testing::AssertionSuccess();
  tallies["handled"] = static_cast<int>(handled);
  return testing::AssertionFailure() << handled << " calls have been handled, not " << expected;
}

int rank(MPI_Comm comm) {
  int answer = 0;
  MPI_Comm_rank(comm, &answer);
  return answer;
}

int ranks(MPI_Comm comm) {
  int answer = 0;
  MPI_Comm_size(comm, &answer);
  return answer;
}

int class_of(int code) {
  int answer = 0;
  MPI_Error_class(code, &answer);
  return answer;
}

MPI_Datatype every_second(int length) {
  MPI_Datatype vector = MPI_DATATYPE_NULL;
  MPI_Datatype resized = MPI_DATATYPE_NULL;
  MPI_Type_vector(length, 1, 2, MPI_INT, &vector);
  MPI_Type_create_resized(vector, 0, MPI_Aint{8} * length, &resized);
  MPI_Type_free(&vector);
  return resized;
}

Ints counting(int first, int length) {
  Ints values(length);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Ints spread(const Ints& values, int length) {
  Ints result(2 * std::max<std::size_t>(values.size(), length), gap);
  for (std::size_t i = 0; i < values.size(); ++i) result[2 * i] = values[i];
  return result;
}

Ints blank(int length) { return spread({}, length); }

Array::Array(const Ints& values, Memory memory)
    : buffer_(std::as_bytes(std::span(values)), memory) {}

Ints Array::read() const {
  const Bytes bytes = buffer_.read();
  Ints values(bytes.size() / sizeof(int));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

void Array::write(const Ints& values) const {
#if DTPACK_HAS_CUDA
  if (device_count() > 0) {
    ASSERT_EQ(cudaMemcpy(data(), values.data(), buffer_.size(), cudaMemcpyDefault), cudaSuccess);
    return;
  }
#endif
  std::memcpy(data(), values.data(), buffer_.size());
}

void InMemory::SetUp() {
  if (GetParam() != Memory::host && device_count() == 0) GTEST_SKIP() << "no GPU";
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
}

void InMemory::TearDown() {
  if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
}

}  // namespace dtpack::test

int main(int argc, char** argv) {
  using namespace dtpack::test;
  testing::InitGoogleTest(&argc, argv);
  if (argc > 1 && argv[1] == std::string_view("--cuda-aware") && !make_mpi_cuda_aware()) return 2;
  start_mpi(argc, argv);
  const bool tests_passed = RUN_ALL_TESTS() == 0;
  return report(finalize_prints_the_tallies() && tests_passed);
}
