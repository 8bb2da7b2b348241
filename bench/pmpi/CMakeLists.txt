add_executable(pmpi_bench main.cpp)
target_compile_definitions(pmpi_bench PRIVATE DTPACK_INTERPOSER="$<TARGET_FILE:dtpack_pmpi>")
target_link_libraries(pmpi_bench PRIVATE
  dtpack_native_datatype dtpack_race dtpack_workloads dtpack_mpi dtpack_runtime ${CMAKE_DL_LIBS})
add_dependencies(pmpi_bench dtpack_pmpi)
add_subdirectory(fortran)
