#include "gpu_peer_kernels.hpp"
#include "kernels/seam.cuh"

#ifdef __CUDACC__
#include <thrust/system/cuda/execution_policy.h>
#else
#include "emulator/thrust.hpp"
#endif

#include <thrust/gather.h>
#include <thrust/scatter.h>

namespace dtpack::bench {
namespace {

#ifdef __CUDACC__
template <class Work>
void with_thrust(cudaStream_t stream, const Work& work) {
  work(thrust::cuda::par_nosync.on(stream));
}
#else
using kernels::with_thrust;
#endif

DTPACK_KERNEL(32) do_nothing(int /*unused*/) {}

template <class Word>
void move_words(const WordMap& map, bool packs, cudaStream_t stream) {
  auto* const data = reinterpret_cast<Word*>(map.data);
  auto* const packed = reinterpret_cast<Word*>(map.packed);
  with_thrust(stream, [&](auto policy) {
    if (packs) {
      thrust::gather(policy, map.indices, map.indices + map.count, data, packed);
    } else {
      thrust::scatter(policy, packed, packed + map.count, map.indices, data);
    }
  });
}

}  // namespace

cudaError_t launch_empty_kernel(cudaStream_t stream) {
  return kernels::launch(do_nothing, {1, 32}, stream, 0);
}

void move_with_thrust(const WordMap& map, bool packs, cudaStream_t stream) {
  map.word_bytes == sizeof(uint4) ? move_words<uint4>(map, packs, stream)
                                  : move_words<std::uint32_t>(map, packs, stream);
}

}  // namespace dtpack::bench
