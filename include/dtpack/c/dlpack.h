// Views of DLPack tensors.
#pragma once

#include <dlpack/dlpack.h>

#include "dtpack/c/view.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The shape and strides are copied; the data must outlive the view's use.
dtpack_error_code dtpack_view_from_dlpack(const DLTensor* tensor, dtpack_view** result);

#ifdef __cplusplus
}
#endif
