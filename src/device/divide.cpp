#include "device/divide.hpp"

#include "device/cuda_check.hpp"
#include "kernels/divide.hpp"

namespace dtpack::device {

void divide(std::span<float> values, int divisor, Stream stream) {
  check(kernels::launch_divide(values.data(), values.size(), static_cast<float>(divisor),
                               stream.handle()),
        "launching dtpack's kernel");
}

void divide(std::span<double> values, int divisor, Stream stream) {
  check(kernels::launch_divide(values.data(), values.size(), divisor, stream.handle()),
        "launching dtpack's kernel");
}

}  // namespace dtpack::device
