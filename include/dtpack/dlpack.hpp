#pragma once

#include <dlpack/dlpack.h>

#include "dtpack/view.hpp"

namespace dtpack {

/// The view of a DLPack tensor, whose `byte_offset`, type and device it follows.
/// The shape and strides are copied; the data must outlive the view's use.
[[nodiscard]] View tensor(const DLTensor& source);

}  // namespace dtpack
