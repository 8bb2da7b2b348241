#include "fixture.hpp"

#include <algorithm>
#include <ostream>

#include "gpu.hpp"

namespace dtpack::test {
namespace {

void expect_same(const Bytes& actual, const Bytes& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  const auto difference = std::ranges::mismatch(actual, expected).in1;
  EXPECT_TRUE(difference == actual.end())
      << "byte " << difference - actual.begin() << " of " << actual.size() << " is wrong";
}

}  // namespace

Data::Data(const Sample& sample, Memory memory, std::uint64_t seed, std::int64_t count)
    : sample_(sample),
      count_(count),
      original_(random_bytes(sample.model.span(count).length, seed)),
      buffer_(original_, memory) {}

View Data::view() const {
  return {buffer_.base(sample_.model.span(count_).offset), sample_.type, count_};
}

Bytes Data::after(std::span<const std::byte> message) const {
  Bytes memory = original_;
  sample_.model.unpack(message, memory, count_);
  return memory;
}

void Data::expect_received(std::span<const std::byte> message) const {
  expect_same(buffer_.read(), after(message));
}

void Data::expect_gaps_untouched() const {
  expect_received(sample_.model.pack(buffer_.read(), count_));
}

TwoRanks::~TwoRanks() {
  barrier();
  MPI_Comm_free(&raw);
}

void TwoRanks::send_bytes(std::span<const std::byte> message, int tag) const {
  MPI_Send(message.data(), static_cast<int>(message.size()), MPI_BYTE, peer, tag, raw);
}

Bytes TwoRanks::receive_bytes(int tag) const {
  MPI_Status status;
  int size = 0;
  MPI_Probe(peer, tag, raw, &status);
  MPI_Get_count(&status, MPI_BYTE, &size);
  Bytes message(size);
  MPI_Recv(message.data(), size, MPI_BYTE, peer, tag, raw, MPI_STATUS_IGNORE);
  return message;
}

std::ostream& operator<<(std::ostream& out, const Path& path) { return out << path.name; }

std::vector<Path> host_paths() {
  return {{"automatic", Memory::host},
          {"packed", Memory::host, Route::packed},
          {"datatype", Memory::host, Route::datatype}};
}

std::vector<Path> gpu_paths() {
  return {{"pinned", Memory::pinned},
          {"pinned_packed", Memory::pinned, Route::packed},
          {"device_staged", Memory::device},
          {"device_aware", Memory::device, Route::automatic, true},
          {"managed_staged", Memory::managed},
          {"managed_aware", Memory::managed, Route::automatic, true}};
}

void OnPath::SetUp() {
  TwoRanks::SetUp();
  const Path& path = GetParam();
  comm = Comm(raw, {.cuda_aware = path.cuda_aware});
  if (path.memory == Memory::host) return;
  DTPACK_SKIP_WITHOUT_GPU();
  if (!path.cuda_aware) return;
  device_access_ = let_mpi_reach_device();
  if (!device_access_) GTEST_SKIP() << "this MPI is not CUDA-aware";
}

Sample dense(std::int64_t size) { return twin::contiguous(size / 8, twin::basic(Basic::float64)); }

Sample short_blocks(std::int64_t size) {
  return twin::vector(size / 8, 1, 3, twin::basic(Basic::float64));
}

Sample long_blocks(std::int64_t size) {
  return twin::vector(size / 128, 16, 19, twin::basic(Basic::float64));
}

}  // namespace dtpack::test
