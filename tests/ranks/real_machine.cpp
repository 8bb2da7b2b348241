#include "dtpack/memory.hpp"
#include "machine.hpp"

bool dtpack::test::has_gpu_for_each(int ranks) { return device_count() >= ranks; }
