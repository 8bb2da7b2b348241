target_sources(dtpack_core PRIVATE lockstep.cpp pieces.cpp strategies.cpp transfer.cpp)

# Highway compiles these once for each target, by having them include themselves.
set(kernels dense_arithmetic.cpp gather.cpp segments.cpp shuffle.cpp strided.cpp transpose.cpp)
target_sources(dtpack_core PRIVATE ${kernels} combiner.cpp)
set_source_files_properties(${kernels} combiner.cpp TARGET_DIRECTORY dtpack_core PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
