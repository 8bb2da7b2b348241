target_sources(dtpack_core PRIVATE memory_block.cpp scratch.cpp)
target_sources(dtpack_core PRIVATE without_cuda.cpp)
