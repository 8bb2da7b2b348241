// Launches the kernel that is chosen for a transfer.
#include "device/transfer.hpp"

#include <mutex>
#include <set>

#include "device/cuda_check.hpp"
#include "device/runtime.hpp"
#include "device/strategy.hpp"
#include "device/table_cache.hpp"
#include "kernels/divide.hpp"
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

cudaError_t launch_transpose(const Nest& nest, kernels::TransposeJob& job, const DevicePlan& plan,
                             const LaunchOptions& options) {
  for (std::uint32_t d = 0; d < job.rank; ++d) {
    if (nest.axes[d].table != nullptr)
      job.axes[d].axis = plan.translate<std::uint64_t>(nest.axes[d]);
  }
  return kernels::launch_transpose(job, options);
}

cudaError_t launch(const Nest& nest, const Ends& ends, const DevicePlan& plan,
                   LaunchOptions options, const Tuning& tuning) {
  Choice choice = choose_strategy(nest, ends, tuning);
  options.word_bytes = choice.word_bytes;
  options.realigns = choice.realigns;
  switch (choice.strategy) {
    case Strategy::small_nest:
      return launch_nest<kernels::SmallNest>(nest, ends, plan, options);
    case Strategy::general_nest:
      return launch_nest<kernels::GeneralNest>(nest, ends, plan, options);
    case Strategy::transpose:
      return launch_transpose(nest, *choice.transpose, plan, options);
    case Strategy::runs:
      break;
  }
  return launch_runs(nest, ends, plan, options, tuning);
}

void load_kernels() {
  static std::mutex mutex;
  static auto* const loaded_devices = new std::set<int>;
  const int device = current_device();
  const std::lock_guard lock(mutex);
  if (loaded_devices->contains(device)) return;
  for (const auto preload : {kernels::preload_divide_kernels, kernels::preload_nest_kernels,
                             kernels::preload_pieces_kernels, kernels::preload_runs_kernels,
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
  LaunchTables tables(stream);
  tables.launched(
      launch(transfer.nest, ends_of(transfer, bounds), tables.plan_for(type), options, tuning));
}

void prepare(const detail::Node& type) {
  load_kernels();
  uploaded_plan(type);
}

}  // namespace dtpack::device
