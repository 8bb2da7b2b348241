#pragma once

#include <cuda_runtime_api.h>

#include "type/fail.hpp"

namespace dtpack::cli {

inline void check_cuda(cudaError_t status, const char* call) {
  if (status != cudaSuccess) detail::fail(ErrorCode::cuda, call, ": ", cudaGetErrorString(status));
}

}  // namespace dtpack::cli
