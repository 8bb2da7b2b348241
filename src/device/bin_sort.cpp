#include "device/bin_sort.hpp"

#include "device/cuda_check.hpp"
#include "device/queued_scratch.hpp"
#include "kernels/bin_sort.hpp"

namespace dtpack::device {

void sort_bins(const kernels::BinSort& job, Stream stream) {
  std::size_t bytes = 0;
  check(kernels::launch_bin_sort(job, nullptr, bytes, stream.handle()), "sorting the bins");
  const QueuedScratch scratch(bytes, Memory::device, stream);
  check(kernels::launch_bin_sort(job, scratch.data(), bytes, stream.handle()), "sorting the bins");
}

}  // namespace dtpack::device
