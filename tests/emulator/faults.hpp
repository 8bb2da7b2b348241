// Making the emulator's runtime calls fail.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

namespace dtpack::emulator {

struct Verdict {
  cudaError_t error = cudaSuccess;
  /// As when CUDA does what was asked, and then reports the failure of earlier work.
  bool takes_effect = true;
};

/// `judge` gets the signature of each later call that is not made backstage. Null ends that.
void intercept_calls(Verdict (*judge)(std::string_view function));

/// While one lives, this thread works for a test or a stand-in, and not for dtpack. Nothing that it
/// calls or allocates is made to fail. They nest, and each runtime call holds one.
class Backstage {
 public:
  Backstage();
  ~Backstage();
  Backstage(const Backstage&) = delete;
  Backstage& operator=(const Backstage&) = delete;

  [[nodiscard]] static bool is_on();
};

}  // namespace dtpack::emulator
