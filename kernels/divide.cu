// The last step of an average. Multiplying by the reciprocal would round twice.
#include <algorithm>

#include "kernels/divide.hpp"
#include "kernels/seam.cuh"

namespace dtpack::kernels {
namespace {

constexpr std::uint32_t threads = 256;
constexpr std::uint64_t max_blocks = 1 << 16;

template <class Real>
struct Division {
  Real* values;
  std::uint64_t count;
  Real divisor;
};

template <class Real>
DTPACK_KERNEL(threads)
divide(Division<Real> job) {
  const std::uint64_t step = std::uint64_t{grid_blocks()} * threads;
  for (std::uint64_t i = std::uint64_t{block_index()} * threads + thread_index(); i < job.count;
       i += step) {
    st<Real>(job.values + i, ld<Real>(job.values + i) / job.divisor);
  }
}

template <class Real>
cudaError_t start(const Division<Real>& job, cudaStream_t stream) {
  const std::uint64_t blocks = std::min((job.count + threads - 1) / threads, max_blocks);
  return launch(divide<Real>, {static_cast<std::uint32_t>(blocks), threads}, stream, job);
}

}  // namespace

cudaError_t launch_divide(float* values, std::uint64_t count, float divisor, cudaStream_t stream) {
  return start<float>({values, count, divisor}, stream);
}

cudaError_t launch_divide(double* values, std::uint64_t count, double divisor,
                          cudaStream_t stream) {
  return start<double>({values, count, divisor}, stream);
}

cudaError_t preload_divide_kernels() {
  const cudaError_t status = preload(divide<float>);
  return status != cudaSuccess ? status : preload(divide<double>);
}

}  // namespace dtpack::kernels
