#pragma once

#include <vector>

#include "gpu_setup.hpp"

namespace dtpack::bench {

/// The ways of CUDA and Thrust that can express the layout, each verified on the setup's buffers.
[[nodiscard]] std::vector<Contender> peers_of(GpuSetup& setup, Direction direction);

/// A copy in device memory.
[[nodiscard]] std::shared_ptr<cli::Sample> to_device(std::span<const std::byte> bytes);

}  // namespace dtpack::bench
