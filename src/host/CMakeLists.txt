target_sources(dtpack_core PRIVATE lockstep.cpp pieces.cpp strategies.cpp transfer.cpp)

# Highway compiles these once for each target, by having them include themselves.
set(kernels
  dense_arithmetic.cpp fields.cpp gather.cpp segments.cpp shuffle.cpp strided.cpp transpose.cpp)
target_sources(dtpack_core PRIVATE ${kernels} combiner.cpp)
set_source_files_properties(${kernels} combiner.cpp TARGET_DIRECTORY dtpack_core PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)

target_sources(dtpack_core PRIVATE cuts.cpp threads.cpp)
if(DTPACK_HAS_OPENMP)
  target_sources(dtpack_core PRIVATE openmp.cpp)
  set_source_files_properties(openmp.cpp TARGET_DIRECTORY dtpack_core PROPERTIES
    COMPILE_FLAGS ${OpenMP_CXX_FLAGS})
else()
  target_sources(dtpack_core PRIVATE without_openmp.cpp)
  # Apart, as the other is, so that the rest compiles the same either way.
  set_source_files_properties(without_openmp.cpp TARGET_DIRECTORY dtpack_core PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON)
endif()
