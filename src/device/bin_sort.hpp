#pragma once

#include "dtpack/memory.hpp"
#include "kernels/bin_sort_job.hpp"

namespace dtpack::device {

/// Queues the sort on the current GPU, with temporary storage from the pool.
void sort_bins(const kernels::BinSort& job, Stream stream);

}  // namespace dtpack::device
