#include "gpu_peers.hpp"

#include <algorithm>
#include <cstdio>
#include <memory>

#include "cli/gpu.hpp"
#include "device/cuda_check.hpp"
#include "dtpack/constructors.hpp"
#include "gpu_peer_kernels.hpp"
#include "plan/blocks.hpp"
#include "plan/compile.hpp"

namespace dtpack::bench {
namespace {

using detail::Nest;

// The copy engines take their time over each block, so past these one call would take seconds.
constexpr std::int64_t max_pitched_blocks = 1 << 24;
constexpr std::int64_t max_batched_blocks = 1 << 17;

// Each of these gives no job if its peer cannot express the layout.

Job memcpy_3d(const GpuSetup& setup, const Nest& nest, bool packs) {
  if (!nest.leaf.is_block() || nest.axes.empty() || nest.axes.size() > 2 ||
      block_count(nest) > max_pitched_blocks)
    return {};
  const detail::Axis rows = nest.axes.back();
  const detail::Axis planes = nest.axes.size() == 2
                                  ? nest.axes[0]
                                  : detail::Axis{1, rows.count * rows.stride_bytes, nullptr};
  // A gather has stride 0.
  if (rows.stride_bytes < nest.leaf.bytes || planes.stride_bytes % rows.stride_bytes != 0 ||
      planes.stride_bytes / rows.stride_bytes < rows.count)
    return {};
  const auto size = [](std::int64_t value) { return static_cast<std::size_t>(value); };
  const std::size_t width = size(nest.leaf.bytes);
  const cudaPitchedPtr data{setup.data() + nest.offset, size(rows.stride_bytes), width,
                            size(planes.stride_bytes / rows.stride_bytes)};
  const cudaPitchedPtr packed{setup.packed(), width, width, size(rows.count)};
  cudaMemcpy3DParms copy{};
  copy.srcPtr = packs ? data : packed;
  copy.dstPtr = packs ? packed : data;
  copy.extent = {width, size(rows.count), size(planes.count)};
  copy.kind = cudaMemcpyDeviceToDevice;
  return [copy] { device::check(cudaMemcpy3DAsync(&copy, race_stream()), "cudaMemcpy3DAsync"); };
}

#if CUDART_VERSION >= 13000
Job memcpy_batch(const GpuSetup& setup, const Nest& nest, bool packs) {
  if (block_count(nest) > max_batched_blocks) return {};
  std::vector<void*> to;
  std::vector<void*> from;
  std::vector<std::size_t> sizes;
  std::byte* packed = setup.packed();
  for_each_block(nest, 0, nest.bytes, [&](std::int64_t offset, std::int64_t length) {
    (packs ? from : to).push_back(setup.data() + offset);
    (packs ? to : from).push_back(packed);
    sizes.push_back(length);
    packed += length;
    return true;
  });
  return [to, from, sizes] {
    cudaMemcpyAttributes attributes{};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    std::size_t first = 0;
    device::check(cudaMemcpyBatchAsync(to.data(), from.data(), sizes.data(), sizes.size(),
                                       &attributes, &first, 1, race_stream()),
                  "cudaMemcpyBatchAsync");
  };
}
#else
Job memcpy_batch(const GpuSetup& /*setup*/, const Nest& /*nest*/, bool /*packs*/) { return {}; }
#endif

/// For the layouts that are lists, as an index for each word.
Job thrust_gather(const GpuSetup& setup, const Nest& nest, bool packs) {
  const std::uint64_t bits = alignment_bits(nest) | nest.offset;
  const std::int64_t word_bytes = bits % 16 == 0 ? 16 : 4;
  const Type& type = setup.type();
  if (!plan_of(detail::node_of(type)).has_tables() || bits % word_bytes != 0 ||
      type.true_lb() < 0 || (type.true_lb() + type.true_extent()) / word_bytes > UINT32_MAX)
    return {};
  std::vector<std::uint32_t> indices;
  indices.reserve(nest.bytes / word_bytes);
  for_each_block(nest, 0, nest.bytes, [&](std::int64_t offset, std::int64_t length) {
    for (std::int64_t at = offset; at < offset + length; at += word_bytes)
      indices.push_back(static_cast<std::uint32_t>(at / word_bytes));
    return true;
  });
  const auto on_device = to_device(std::as_bytes(std::span(indices)));
  const WordMap map{setup.data(), setup.packed(),
                    reinterpret_cast<const std::uint32_t*>(on_device->base()), std::ssize(indices),
                    word_bytes};
  return [on_device, map, packs] { move_with_thrust(map, packs, race_stream()); };
}

}  // namespace

std::shared_ptr<cli::Sample> to_device(std::span<const std::byte> bytes) {
  auto sample = std::make_shared<cli::Sample>(contiguous(std::ssize(bytes), byte), Memory::device);
  cli::gpu::copy(sample->base(), bytes.data(), std::ssize(bytes));
  return sample;
}

std::vector<Contender> peers_of(GpuSetup& setup, Direction direction) {
  const Nest nest = plan_of(detail::node_of(setup.type())).root.nest();
  std::vector<Contender> peers;
  for (const auto& [name, make] :
       {std::pair{"memcpy3D", &memcpy_3d}, std::pair{"memcpyBatch", &memcpy_batch},
        std::pair{"thrust", &thrust_gather}}) {
    const Job job = make(setup, nest, direction == Direction::pack);
    if (!job) continue;
    try {
      job();
    } catch (const Error& refusal) {
      // CUDA documents no limit on a pitched copy's height, and an older driver lacks batches.
      std::printf("%s is left out: %s\n", name, refusal.what());
      static_cast<void>(cudaGetLastError());
      continue;
    }
    setup.verify(name, direction, job, nest.bytes);
    peers.push_back(on_gpu(name, job));
  }
  return peers;
}

}  // namespace dtpack::bench
