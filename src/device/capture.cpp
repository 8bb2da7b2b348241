#include "device/capture.hpp"

#include "device/cuda_check.hpp"

namespace dtpack::device {

Capture::Capture(Stream stream) {
  check(cudaStreamGetCaptureInfo(stream.handle(), &status_, nullptr, &graph_),
        "cudaStreamGetCaptureInfo");
}

void Capture::keep_alive(const std::shared_ptr<const void>& object) const {
  if (status_ != cudaStreamCaptureStatusActive) return;
  using Reference = std::shared_ptr<const void>;
  auto reference = std::make_unique<Reference>(object);
  cudaUserObject_t owner = nullptr;
  check(cudaUserObjectCreate(
            &owner, reference.get(), [](void* held) { delete static_cast<Reference*>(held); }, 1,
            cudaUserObjectNoDestructorSync),
        "cudaUserObjectCreate");
  [[maybe_unused]] const Reference* const held_by_owner = reference.release();
  const cudaError_t status = cudaGraphRetainUserObject(graph_, owner, 1, cudaGraphUserObjectMove);
  if (status != cudaSuccess) succeeded(cudaUserObjectRelease(owner, 1));
  check(status, "cudaGraphRetainUserObject");
}

RelaxedCapture::RelaxedCapture() noexcept
    : is_on_(succeeded(cudaThreadExchangeStreamCaptureMode(&mode_))) {}

RelaxedCapture::~RelaxedCapture() {
  if (is_on_) succeeded(cudaThreadExchangeStreamCaptureMode(&mode_));
}

}  // namespace dtpack::device
