add_library(c_test_base INTERFACE)
target_sources(c_test_base INTERFACE check.c)
target_include_directories(c_test_base INTERFACE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(c_test_base INTERFACE dtpack_config dtpack_warnings)

# These link the shared libraries, as a user would.
add_executable(c_test abi.c boundary_test.c inspect_test.c main.c mistakes_test.c moves_test.c
  numbers.cpp types_test.c)
target_include_directories(c_test SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(c_test PRIVATE
  c_test_base dtpack_shared Threads::Threads $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX>)
add_test(NAME c_test COMMAND c_test)

if(DTPACK_HAS_CUDA)
  add_executable(c_emulated_test device_test.c mistakes_test.c)
  target_link_libraries(c_emulated_test PRIVATE c_test_base dtpack_emulated)
  add_test(NAME c_emulated_test COMMAND c_emulated_test)
endif()

if(DTPACK_HAS_MPI)
  add_executable(c_comm_test collective_mistakes.c collectives_test.c comm_test.c patterns_test.c)
  target_link_libraries(c_comm_test PRIVATE c_test_base dtpack_mpi_shared)
  target_sources(c_comm_test PRIVATE dispatch_test.c)
  dtpack_add_mpi_test(c_comm_test 2 c_comm_test)

  add_executable(c_halo_example ${PROJECT_SOURCE_DIR}/examples/c/halo.c)
  target_link_libraries(c_halo_example PRIVATE dtpack_mpi_shared dtpack_warnings)
  dtpack_add_mpi_test(c_halo_example 2 c_halo_example)

  # Every MPI leaks as it starts and ends.
  set_tests_properties(c_comm_test c_halo_example PROPERTIES
    ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endif()

if(DTPACK_HAS_MPI AND DTPACK_HAS_NCCL)
  add_executable(c_nccl_test collective_mistakes.c nccl_test.c)
  target_link_libraries(c_nccl_test PRIVATE c_test_base nccl_double dtpack_test_model
    dtpack_test_support dtpack_comm_objects dtpack_mpi_objects dtpack_nccl_objects dtpack_emulated)
  dtpack_add_mpi_test(c_nccl_test 2 c_nccl_test)
  set_tests_properties(c_nccl_test PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endif()
