// Launches the kernel that is chosen for a transfer.
#include "device/transfer.hpp"

#include <mutex>
#include <set>

#include "device/cuda_check.hpp"
#include "device/pieces.hpp"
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

Ends ends_of(const detail::Transfer& transfer) {
  const auto begin = static_cast<std::uint64_t>(transfer.begin);
  return {reinterpret_cast<Address>(transfer.memory),
          reinterpret_cast<Address>(transfer.packed) - begin, begin,
          static_cast<std::uint64_t>(transfer.end)};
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

cudaError_t launch(const Nest& nest, const Ends& ends, Choice& choice, const DevicePlan& plan,
                   const LaunchOptions& options) {
  if (choice.transpose) return launch_transpose(nest, *choice.transpose, plan, options);
  return choice.strategy == Strategy::small_nest
             ? launch_nest<kernels::SmallNest>(nest, ends, plan, options)
             : launch_nest<kernels::LargeNest>(nest, ends, plan, options);
}

void load_kernels() {
  static std::mutex mutex;
  static auto* const loaded_devices = new std::set<int>;
  const int device = current_device();
  const std::lock_guard lock(mutex);
  if (loaded_devices->contains(device)) return;
  for (const auto preload : {kernels::preload_divide_kernels, kernels::preload_nest_kernels,
                             kernels::preload_pieces_kernels, kernels::preload_transpose_kernels}) {
    check(preload(), "loading dtpack's kernels");
  }
  loaded_devices->insert(device);
}

}  // namespace

void enqueue(const detail::Transfer& transfer, const detail::Node& type, Stream stream,
             const Tuning& tuning) {
  const Ends ends = ends_of(transfer);
  Choice choice = choose_strategy(transfer.nest, ends, tuning);
  if (choice.strategy == Strategy::general) return enqueue_as_piece(transfer, type, stream, tuning);
  const LaunchOptions options{transfer.direction == detail::Direction::pack, choice.word_bytes,
                              stream.handle()};
  LaunchTables tables(stream);
  tables.launched(launch(transfer.nest, ends, choice, tables.plan_for(type), options));
}

void prepare(const detail::Node& type) {
  load_kernels();
  uploaded_plan(type);
}

}  // namespace dtpack::device
