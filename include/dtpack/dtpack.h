// The C API, for C99 and later. Its functions do what their C++ namesakes do, and its ABI is
// stable.
//
// A function that can fail returns a dtpack_error_code, and writes its outputs only on success.
// A pointer may be null only where a comment says so, for options, and for an empty list.
// Each handle is freed once, by its own function, which takes null too. Handles may be freed in any
// order, because each keeps what it needs of those that it was made from.
#pragma once

#include "dtpack/c/base.h"
#include "dtpack/c/collectives.h"
#include "dtpack/c/comm.h"
#include "dtpack/c/dispatch.h"
#include "dtpack/c/inspect.h"
#include "dtpack/c/move.h"
#include "dtpack/c/patterns.h"
#include "dtpack/c/type.h"
#include "dtpack/c/view.h"
#include "dtpack/config.h"

// These need another library's header. Include that first, or include them by name.
#ifdef MPI_VERSION
#include "dtpack/c/mpi.h"
#endif
#ifdef DLPACK_DLPACK_H_
#include "dtpack/c/dlpack.h"
#endif
