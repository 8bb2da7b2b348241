#include "move/paths.hpp"

#include <hwy/targets.h>

#include <algorithm>
#include <limits>

#include "device/transfer.hpp"
#include "host/transfer.hpp"
#include "support/expect.hpp"
#include "support/steering.hpp"
#include "view/view_access.hpp"

namespace dtpack::test {
namespace {

using detail::Direction;
using detail::ViewAccess;

constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

std::vector<Path> host_paths() {
  constexpr host::Tuning eager{.streaming_min_bytes = 0,
                               .shuffle_min_count = 1,
                               .transpose_min_count = 2,
                               .fields_min_count = 2,
                               .cached_transpose_bytes = 0,
                               .cached_bytes = 0,
                               .streams_anywhere = true};
  constexpr host::Tuning plain{.streaming_min_bytes = never,
                               .shuffle_min_count = never,
                               .transpose_min_count = never,
                               .fields_min_count = never};
  std::vector<Path> paths;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    const std::string name = hwy::TargetName(target);
    // A kernel that is not compiled for this target takes the next best.
    const std::int64_t up_to = hwy::SupportedTargets() & ~(target - 1);
    paths.push_back({.name = name, .simd_target = up_to});
    paths.push_back({.name = name + "_eager", .simd_target = up_to, .host_tuning = eager});
  }
  paths.push_back({.name = "plain", .host_tuning = plain});
  return paths;
}

Path on_device(const char* name, std::optional<device::Tuning> tuning, bool stresses_barriers) {
  return {.name = name,
          .layout_memory = Memory::device,
          .packed_memory = Memory::device,
          .device_tuning = tuning,
          .stresses_barriers = stresses_barriers};
}

std::vector<Path> kernel_paths() {
  return {
      on_device("chosen", std::nullopt, false),
      on_device("eager", device::Tuning{.realign_min_block_bytes = 1, .transpose_min_bytes = 0},
                true),
      on_device("staged", device::Tuning{.transpose_min_bytes = 0, .staging_min_bytes = 0}, false),
      on_device("words",
                device::Tuning{.realign_min_block_bytes = never,
                               .transpose_min_bytes = never,
                               .staging_min_bytes = never},
                true),
      on_device("wide", device::Tuning{.always_wide = true}, false),
      on_device("wide_list",
                device::Tuning{.transpose_min_bytes = 0, .always_list = true, .always_wide = true},
                false),
      on_device("list",
                device::Tuning{
                    .realign_min_block_bytes = 8, .transpose_min_bytes = 0, .always_list = true},
                true)};
}

std::vector<Path> memory_paths() {
  return {{.name = "managed_to_pinned",
           .layout_memory = Memory::managed,
           .packed_memory = Memory::pinned},
          {.name = "pinned_to_device",
           .layout_memory = Memory::pinned,
           .packed_memory = Memory::device}};
}

std::vector<Path> without_tuning(std::vector<Path> paths) {
  std::erase_if(paths, [](const Path& path) { return path.host_tuning.has_value(); });
  return paths;
}

void move_on(const Path& path, Direction direction, const View& view, const View& packed,
             ByteRange window) {
  if (!path.host_tuning && !path.device_tuning) {
    const std::int64_t moved = direction == Direction::pack
                                   ? pack(view, packed, {.window = window})
                                   : unpack(packed, view, {.window = window});
    EXPECT_EQ(moved, window.length);
    return;
  }
  if (window.length == 0) return;
  const detail::ViewLayout layout(view);
  const detail::Transfer transfer{direction,
                                  layout.nest(),
                                  ViewAccess::pointer(view, layout.nest().offset),
                                  ViewAccess::lowest_pointer(packed),
                                  window.offset,
                                  window.offset + window.length};
  if (path.host_tuning) return host::run(transfer, *path.host_tuning);
  device::enqueue(transfer, detail::node_of(ViewAccess::element(view)), {},
                  path.device_tuning.value());
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Path& path) { return out << path.name; }

void MoveTest::SetUp() {
  if (GetParam().layout_memory != Memory::host) {
    DTPACK_SKIP_WITHOUT_GPU();
  }
  hwy::SetSupportedTargetsForTest(GetParam().simd_target);
  stress_barriers(GetParam().stresses_barriers);
}

void MoveTest::TearDown() {
  hwy::SetSupportedTargetsForTest(0);
  stress_barriers(false);
}

void MoveTest::check(const Sample& sample, std::int64_t count, ByteRange window,
                     Placement layout_placement, Placement packed_placement) {
  const auto describe = [&] {
    return ::testing::Message() << sample.type.to_string().substr(0, 2000) << " x" << count
                                << ", window " << window.offset << "+" << window.length
                                << ", margins " << layout_placement.margin << " and "
                                << packed_placement.margin;
  };
  const Path& path = GetParam();
  const Block span = sample.model.span(count);
  Bytes contents = random_bytes(span.length, random_());
  const Buffer memory(contents, path.layout_memory, layout_placement);
  const View view(memory.base(span.offset), sample.type, count);

  const Bytes whole = sample.model.pack(contents, count);
  const Bytes expected(whole.begin() + window.offset,
                       whole.begin() + window.offset + window.length);
  const Buffer packed(random_bytes(window.length, random_()), path.packed_memory, packed_placement);
  move_on(path, Direction::pack, view, bytes(packed.data(), packed.size()), window);
  ASSERT_TRUE(same_bytes(packed.read(), expected)) << "packing " << describe();

  if (sample.model.overlaps(count)) return;
  const Bytes incoming = random_bytes(window.length, random_());
  const Buffer source(incoming, path.packed_memory, packed_placement);
  move_on(path, Direction::unpack, view, bytes(source.data(), source.size()), window);
  sample.model.unpack(incoming, contents, count, window.offset);
  ASSERT_TRUE(same_bytes(memory.read(), contents)) << "unpacking " << describe();
}

void MoveTest::check_variously(const Sample& sample, std::int64_t count) {
  if (HasFailure()) return;
  const std::int64_t size = sample.model.size() * count;
  const Placement at_start{.at_end = false};
  check(sample, count, {0, size}, at_start, at_start);
  check(sample, count, {0, size}, {}, {});

  // Windows and margins at a coarse grain keep the wide words and the tiles in play.
  const std::int64_t grain = std::int64_t{1} << between(0, 4);
  const auto anywhere = [&] { return Placement{.at_end = false, .margin = grain * between(0, 7)}; };
  const std::int64_t begin = between(0, size / grain) * grain;
  const std::int64_t length = between(0, (size - begin) / grain) * grain;
  check(sample, count, {begin, length}, anywhere(), anywhere());
}

INSTANTIATE_TEST_SUITE_P(Host, MoveTest, ::testing::ValuesIn(host_paths()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(DeviceKernels, MoveTest, ::testing::ValuesIn(kernel_paths()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(DeviceMemories, MoveTest, ::testing::ValuesIn(memory_paths()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Host, ElementTest, ::testing::ValuesIn(without_tuning(host_paths())),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(DeviceKernels, ElementTest,
                         ::testing::Values(on_device("chosen", std::nullopt, true)),
                         ::testing::PrintToStringParamName());

}  // namespace dtpack::test
