// Layouts whose few bytes lie far apart: offsets past 32 bits, and pages that must not be touched.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "dtpack/dtpack.hpp"
#include "model/model.hpp"
#include "support/expect.hpp"

namespace dtpack::test {
namespace {

constexpr std::int64_t far = (std::int64_t{1} << 32) + 4096;

std::vector<Sample> far_layouts() {
  const Sample word = twin::basic(Basic::int32);
  const Sample line = twin::vector(200, 1, 2, word);
  return {twin::hvector(3, 5, far / 2, word), twin::hindexed_block(2, {far, 0, 64, far / 2}, word),
          twin::hindexed({1, 300, 7}, {far, 0, far / 2}, word),
          twin::hvector(32, 1, 4, twin::hvector(33, 1, far / 32, word)),
          twin::structure({1, 1}, {far, 0}, {line, twin::vector(150, 3, 4, word)})};
}

/// Only the pages that hold the layout's bytes may be touched at all.
TEST(Sparse, HostMovesTouchOnlyThePagesThatHoldData) {
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  for (const Sample& sample : far_layouts()) {
    const std::int64_t span = sample.model.true_extent();
    void* mapping =
        mmap(nullptr, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ASSERT_NE(mapping, MAP_FAILED);
    auto* base = static_cast<std::byte*>(mapping);
    for (const auto [offset, length] : sample.model.iov()) {
      ASSERT_EQ(
          mprotect(base + offset / page * page, offset % page + length, PROT_READ | PROT_WRITE), 0);
    }
    const Bytes data = random_bytes(sample.model.size(), 1);
    unpack(data, View(base, sample.type));
    Bytes landed;
    for (const auto [offset, length] : sample.model.iov())
      landed.insert(landed.end(), base + offset, base + offset + length);
    EXPECT_EQ(landed, data) << sample.type;
    Bytes packed(data.size());
    pack(View(base, sample.type), packed);
    EXPECT_EQ(packed, data) << sample.type;
    munmap(mapping, span);
  }
}

class FarWindow : public ::testing::TestWithParam<Memory> {};

/// A broadcast makes a packed size of any length from a few bytes.
TEST_P(FarWindow, SeeksPastThirtyTwoBits) {
  if (GetParam() != Memory::host) {
    DTPACK_SKIP_WITHOUT_GPU();
  }
  const Bytes data = random_bytes(1000, 3);
  const Buffer memory(data, GetParam());
  const View view = tensor(memory.data(), byte, {1LL << 50, 331}, {0, 3});
  for (const std::int64_t begin : {(1LL << 31) - 500, (1LL << 32) - 500, (1LL << 58) + 12345}) {
    const Buffer packed(Bytes(5000), GetParam());
    pack(view, bytes(packed.data(), packed.size()), {.window = {begin, packed.size()}});
    Bytes expected(packed.size());
    for (std::int64_t i = 0; i < packed.size(); ++i) expected[i] = data[(begin + i) % 331 * 3];
    EXPECT_EQ(packed.read(), expected) << begin;
  }
}

INSTANTIATE_TEST_SUITE_P(Host, FarWindow, ::testing::Values(Memory::host));
INSTANTIATE_TEST_SUITE_P(DeviceKernels, FarWindow, ::testing::Values(Memory::device));

}  // namespace
}  // namespace dtpack::test
