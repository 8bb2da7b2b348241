// Checked mode's look at run-time indices, with Thrust.
#include "kernels/launchers.hpp"
#include "kernels/seam.cuh"

#ifdef __CUDACC__
#include <thrust/system/cuda/execution_policy.h>
#else
#include "emulator/thrust.hpp"
#endif

#include <thrust/copy.h>
#include <thrust/functional.h>
#include <thrust/mismatch.h>
#include <thrust/sort.h>

namespace dtpack::kernels {
namespace {

#ifdef __CUDACC__
template <class Work>
auto with_thrust(cudaStream_t stream, const Work& work) {
  return work(thrust::cuda::par.on(stream));
}
#endif

}  // namespace

std::int64_t sort_indices(Table indices, std::int64_t count, std::int64_t* sorted,
                          cudaStream_t stream) {
  return with_thrust(stream, [&](auto policy) {
    // NOLINTBEGIN(*-no-int-to-ptr)
    if (indices.is_wide) {
      thrust::copy_n(policy, reinterpret_cast<const std::int64_t*>(indices.entries), count, sorted);
    } else {
      thrust::copy_n(policy, reinterpret_cast<const std::int32_t*>(indices.entries), count, sorted);
    }
    // NOLINTEND(*-no-int-to-ptr)
    thrust::sort(policy, sorted, sorted + count);
    return thrust::mismatch(policy, sorted + 1, sorted + count, sorted,
                            ::cuda::std::not_equal_to<>())
               .first -
           sorted;
  });
}

}  // namespace dtpack::kernels
