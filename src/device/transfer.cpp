// Chooses the kernel for a transfer, and launches it.
#include "device/transfer.hpp"

#include <limits>
#include <mutex>
#include <set>

#include "device/cuda_check.hpp"
#include "device/runtime.hpp"
#include "device/table_cache.hpp"
#include "device/transpose_job.hpp"
#include "kernels/launchers.hpp"

namespace dtpack::device {
namespace {

using detail::Nest;
using kernels::Address;
using kernels::Ends;
using kernels::LaunchOptions;

Ends ends_of(const detail::Transfer& transfer, detail::AddressRange bounds) {
  const auto packed = reinterpret_cast<Address>(transfer.packed);
  const auto begin = static_cast<std::uint64_t>(transfer.begin);
  const auto end = static_cast<std::uint64_t>(transfer.end);
  if (transfer.direction == detail::Direction::unpack) bounds = {packed, packed + (end - begin)};
  return {reinterpret_cast<Address>(transfer.memory),
          packed - begin,
          begin,
          end,
          bounds.begin,
          bounds.end};
}

cudaError_t launch_runs(const Nest& nest, const Ends& ends, const DevicePlan& plan,
                        const LaunchOptions& options, const Tuning& tuning) {
  kernels::RunsJob job{};
  job.ends = ends;
  job.realign_min_block_bytes = static_cast<std::uint64_t>(tuning.realign_min_block_bytes);
  plan.translate(nest, job.repetitions);
  plan.translate(*nest.leaf.runs, job);
  return kernels::launch_runs(job, options);
}

template <class KernelNest>
cudaError_t launch_nest(const Nest& nest, const Ends& ends, const DevicePlan& plan,
                        const LaunchOptions& options) {
  kernels::NestJob<KernelNest> job{.ends = ends, .nest = {}};
  plan.translate(nest, job.nest);
  return kernels::launch_nest(job, options);
}

cudaError_t launch(const Nest& nest, const Ends& ends, const DevicePlan& plan,
                   LaunchOptions options, const Tuning& tuning) {
  if (nest.leaf.runs != nullptr) return launch_runs(nest, ends, plan, options, tuning);
  if (const auto job = transpose_job(nest, ends, plan, tuning)) {
    options.word_bytes = static_cast<std::uint32_t>(nest.leaf.bytes);
    return kernels::launch_transpose(*job, options);
  }
  // A wide access is legal only if it divides both addresses and every offset and length.
  const std::uint64_t bits = alignment_bits(nest) | ends.memory | ends.packed | ends.begin |
                             ends.end | kernels::vector_bytes;
  options.word_bytes = 1U << std::countr_zero(bits);
  options.realigns = options.word_bytes < kernels::vector_bytes &&
                     nest.bytes / block_count(nest) >= tuning.realign_min_block_bytes;
  const bool is_small = nest.axes.size() <= kernels::SmallNest::capacity &&
                        nest.bytes <= std::numeric_limits<std::int32_t>::max() &&
                        !tuning.always_general;
  return is_small ? launch_nest<kernels::SmallNest>(nest, ends, plan, options)
                  : launch_nest<kernels::GeneralNest>(nest, ends, plan, options);
}

void load_kernels() {
  static std::mutex mutex;
  static auto* const loaded_devices = new std::set<int>;
  const int device = current_device();
  const std::lock_guard lock(mutex);
  if (loaded_devices->contains(device)) return;
  for (const auto preload : {kernels::preload_nest_kernels, kernels::preload_runs_kernels,
                             kernels::preload_transpose_kernels}) {
    check(preload(), "loading dtpack's kernels");
  }
  loaded_devices->insert(device);
}

}  // namespace

void enqueue(const detail::Transfer& transfer, const detail::Node& type,
             detail::AddressRange bounds, Stream stream, const Tuning& tuning) {
  const LaunchOptions options{.packs = transfer.direction == detail::Direction::pack,
                              .stream = stream.handle()};
  check(launch(transfer.nest, ends_of(transfer, bounds), device_plan_for_launch(type, stream),
               options, tuning),
        "launching dtpack's kernel");
}

void prepare(const detail::Node& type) {
  load_kernels();
  upload_tables(type);
}

}  // namespace dtpack::device
