add_executable(comm_bench
  all_reduce.cpp all_to_all.cpp collectives.cpp halo_by_mpi.cpp layouts.cpp main.cpp memory.cpp
  patterns.cpp transfers.cpp)
set_source_files_properties(halo_by_mpi.cpp patterns.cpp PROPERTIES UNITY_GROUP patterns)
target_link_libraries(comm_bench PRIVATE
  dtpack_native_datatype dtpack_race dtpack_workloads dtpack_mpi dtpack_runtime)

add_executable(progress_bench progress_main.cpp)
target_link_libraries(progress_bench PRIVATE dtpack_race dtpack_workloads dtpack_mpi dtpack_runtime)

if(DTPACK_BUILD_TESTS)
  dtpack_add_mpi_test(comm_bench 2 comm_bench --verify_only
    "--benchmark_filter=(_32|_128|_2000|lu_face|8B|64KiB)")
  dtpack_add_mpi_test(progress_bench 2 progress_bench --verify_only)
endif()
