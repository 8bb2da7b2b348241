# It links neither dtpack nor the CUDA runtime, so that a test can put the emulator beneath it.
add_library(dtpack_gpu_races STATIC
  gpu_floor.cpp gpu_peers.cpp gpu_races.cpp gpu_setup.cpp gpu_variants.cpp)
target_link_libraries(dtpack_gpu_races PUBLIC dtpack_race dtpack_workloads)

add_library(dtpack_gpu_peer_kernels OBJECT gpu_peer_kernels.cu)
target_link_libraries(dtpack_gpu_peer_kernels PRIVATE dtpack_internal)

add_executable(gpu_bench gpu_bench.cpp)
target_link_libraries(gpu_bench PRIVATE dtpack_gpu_races dtpack_gpu_peer_kernels dtpack_runtime)
add_test(NAME gpu_bench COMMAND gpu_bench --verify_only --benchmark_filter=^as_is)
set_tests_properties(gpu_bench PROPERTIES TIMEOUT 300 SKIP_REGULAR_EXPRESSION "no GPU")

if(DTPACK_HAS_MPI)
  add_executable(gpu_mpi_bench gpu_mpi_bench.cpp)
  target_link_libraries(gpu_mpi_bench PRIVATE
    dtpack_gpu_races dtpack_gpu_peer_kernels dtpack_native_datatype dtpack_mpi dtpack_runtime)
endif()

if(NOT DTPACK_BUILD_TESTS OR NOT DTPACK_HAS_MPI)
  return()
endif()

# Rehearsals in the emulator, at small sizes and with a clock that stands still. A slow test builds
# them, and they verify every contender's bytes.
set(stand_ins ${PROJECT_SOURCE_DIR}/tests/kernels/bench_stand_ins.cpp)
add_executable(gpu_bench_emulated EXCLUDE_FROM_ALL gpu_bench.cpp ${stand_ins})
add_executable(gpu_mpi_bench_emulated EXCLUDE_FROM_ALL gpu_mpi_bench.cpp ${stand_ins})
target_link_libraries(gpu_mpi_bench_emulated PRIVATE dtpack_native_datatype)
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE thrust_dirs)
add_test(NAME gpu_bench_emulated_build COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR}
  --target gpu_bench_emulated gpu_mpi_bench_emulated)
set_tests_properties(gpu_bench_emulated_build PROPERTIES
  LABELS slow RUN_SERIAL ON FIXTURES_SETUP gpu_bench_emulated)
foreach(program gpu_bench_emulated gpu_mpi_bench_emulated)
  target_compile_definitions(${program} PRIVATE DTPACK_GROWN_BYTES=262144)
  target_compile_options(${program} PRIVATE -O0)
  target_include_directories(${program} SYSTEM PRIVATE ${thrust_dirs})
  target_link_libraries(${program} PRIVATE dtpack_gpu_races dtpack_emulated)
  add_test(NAME ${program} COMMAND ${program})
  set_tests_properties(${program} PROPERTIES LABELS slow FIXTURES_REQUIRED gpu_bench_emulated
    ENVIRONMENT "OMPI_MCA_btl=self;OMPI_MCA_ess_singleton_isolated=1")
endforeach()
