// The peers that need nvcc.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace dtpack::bench {

cudaError_t launch_empty_kernel(cudaStream_t stream);

/// Words of 4 or 16 bytes, and for each packed one, which word of `data` it is.
struct WordMap {
  std::byte* data;
  std::byte* packed;
  const std::uint32_t* indices;
  std::int64_t count;
  std::int64_t word_bytes;
};

/// Queues thrust::gather if it packs, and thrust::scatter if not.
void move_with_thrust(const WordMap& map, bool packs, cudaStream_t stream);

}  // namespace dtpack::bench
