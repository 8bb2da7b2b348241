add_library(dtpack_mpi_calls OBJECT mpi_calls.cpp)
target_compile_definitions(dtpack_mpi_calls PRIVATE DTPACK_INTERPOSER="$<TARGET_FILE:dtpack_pmpi>")
target_link_libraries(dtpack_mpi_calls PUBLIC dtpack_internal MPI::MPI_CXX ${CMAKE_DL_LIBS})

set(beneath dtpack_mpi_calls dtpack_race dtpack_workloads dtpack_mpi dtpack_runtime)
add_executable(pmpi_bench main.cpp)
target_link_libraries(pmpi_bench PRIVATE dtpack_native_datatype ${beneath})
add_dependencies(pmpi_bench dtpack_pmpi)

add_executable(pmpi_sweep calls.cpp layouts.cpp operand.cpp sweep_main.cpp)
target_link_libraries(pmpi_sweep PRIVATE ${beneath})
add_dependencies(pmpi_sweep dtpack_pmpi)

add_executable(scalapack_bench scalapack_main.cpp)
target_link_libraries(scalapack_bench PRIVATE
  dtpack_internal dtpack_config MPI::MPI_CXX ${CMAKE_DL_LIBS})

if(DTPACK_BUILD_TESTS)
  dtpack_add_mpi_test(pmpi_sweep 2 pmpi_sweep --verify_only --ratios --benchmark_filter=/4KiB)
endif()

add_subdirectory(fortran)
