#pragma once

#include <cuda_runtime_api.h>

#include "type/fail.hpp"

namespace dtpack::device {

/// Throws if a CUDA call failed. The failure is cleared, so the caller's next check is its own.
inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  detail::fail(ErrorCode::cuda, call, " failed: ", cudaGetErrorString(status), " (",
               cudaGetErrorName(status), ")");
}

}  // namespace dtpack::device
