// The core API, which needs no CUDA, MPI or DLPack header.
#pragma once

#include "dtpack/batch.hpp"
#include "dtpack/constructors.hpp"
#include "dtpack/error.hpp"
#include "dtpack/executor.hpp"
#include "dtpack/explain.hpp"
#include "dtpack/external32.hpp"
#include "dtpack/inspect.hpp"
#include "dtpack/memory.hpp"
#include "dtpack/move.hpp"
#include "dtpack/type.hpp"
#include "dtpack/view.hpp"
