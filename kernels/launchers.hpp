// The kernels, as plain C++ sees them. Each call is one launch, and returns CUDA's status.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <span>

#include "kernels/jobs.hpp"
#include "kernels/pieces_job.hpp"

namespace dtpack::kernels {

struct LaunchOptions {
  bool packs = true;  ///< Or else it unpacks.
  /// The widest access that divides both addresses, every offset and length, and the window.
  std::uint32_t word_bytes = 1;
  cudaStream_t stream = nullptr;
};

/// A kernel loops over its tiles, so the grid need not be larger than this.
inline constexpr std::uint64_t max_grid_blocks = std::uint64_t{1} << 20;

cudaError_t launch_nest(const NestJob<SmallNest>& job, const LaunchOptions& options);
cudaError_t launch_nest(const NestJob<LargeNest>& job, const LaunchOptions& options);
/// The word is the element.
cudaError_t launch_transpose(const TransposeJob& job, const LaunchOptions& options);
/// `words` must fit in a LargePiecesJob.
cudaError_t launch_pieces(const PiecesHeader& header, std::span<const std::uint64_t> words,
                          cudaStream_t stream);

// These load kernels on the current device.
cudaError_t preload_nest_kernels();
cudaError_t preload_pieces_kernels();
cudaError_t preload_transpose_kernels();

}  // namespace dtpack::kernels
