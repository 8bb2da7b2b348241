#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include "kernels/bin_sort_job.hpp"

namespace dtpack::kernels {

/// As CUB's own calls do, it only sets `scratch_bytes` if `scratch` is null.
cudaError_t launch_bin_sort(const BinSort& job, std::byte* scratch, std::size_t& scratch_bytes,
                            cudaStream_t stream);

}  // namespace dtpack::kernels
