find_package(benchmark REQUIRED)

add_library(dtpack_race STATIC race.cpp)
target_link_libraries(dtpack_race PUBLIC dtpack_internal benchmark::benchmark)

if(DTPACK_HAS_MPI)
  # The loops get every advantage that a user's own build could give them.
  set_source_files_properties(plain_loops.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native")
  add_executable(host_bench host_bench.cpp native_datatype.cpp plain_loops.cpp)
  target_link_libraries(host_bench PRIVATE dtpack_race dtpack_workloads dtpack_runtime MPI::MPI_CXX)
else()
  message(STATUS "dtpack: host_bench is left out, because it compares with MPI")
endif()

if(DTPACK_HAS_CUDA)
  add_executable(gpu_bench gpu_bench.cpp gpu_setup.cpp)
  target_link_libraries(gpu_bench PRIVATE dtpack_race dtpack_workloads dtpack_runtime)
endif()
