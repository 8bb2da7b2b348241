#include "gpu_setup.hpp"

#include <stdexcept>

#include "device/cuda_check.hpp"
#include "dtpack/dtpack.hpp"

namespace dtpack::bench {

GpuSetup::GpuSetup(const Type& type)
    : data_(type, Memory::device),
      packed_(contiguous(type.size(), byte), Memory::device),
      data_view_(data_.view()),
      packed_view_(bytes(packed_.base(), type.size(), {.memory = Memory::device})) {
  prepare(data_view_);
  verify();
}

void GpuSetup::pack() const { dtpack::pack(data_view_, packed_view_); }

void GpuSetup::unpack() const { dtpack::unpack(packed_view_, data_view_); }

void GpuSetup::copy_payload() const {
  device::check(cudaMemcpyAsync(packed_.base(), data_.storage().data(), payload_bytes(),
                                cudaMemcpyDeviceToDevice),
                "cudaMemcpyAsync");
}

void GpuSetup::verify() {
  const cli::Bytes expected = data_.packed_pattern();
  data_.fill_with_pattern();
  pack();
  if (!packed_.holds_only(expected)) throw std::runtime_error("pack gives wrong bytes");

  // The layout may span more than the host can hold, so the pack just proved reads it back.
  data_.blank();
  unpack();
  packed_.blank();
  pack();
  if (!packed_.holds_only(expected)) throw std::runtime_error("unpack gives wrong bytes");
  if (data_.bytes_written() != payload_bytes()) throw std::runtime_error("unpack writes to gaps");
}

}  // namespace dtpack::bench
