target_sources(dtpack_core PRIVATE executor.cpp pack.cpp tensor.cpp validate.cpp view.cpp)
