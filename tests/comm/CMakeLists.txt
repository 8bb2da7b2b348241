if(NOT DTPACK_HAS_MPI)
  return()
endif()

# The executables supply dtpack itself, with or without the emulator.
add_library(comm_test_main OBJECT main.cpp)
target_link_libraries(comm_test_main PUBLIC dtpack_test_mpi_program dtpack_config)

add_library(comm_message_tests OBJECT
  errors_test.cpp
  explain_test.cpp
  fixture.cpp
  lengths_test.cpp
  lists_test.cpp
  messages_test.cpp
  requests_test.cpp
  routes_test.cpp
  spy.cpp
  waits_test.cpp
  $<$<BOOL:${DTPACK_HAS_CUDA}>:streams_test.cpp>)
target_link_libraries(comm_message_tests PUBLIC dtpack_test_base dtpack_config MPI::MPI_CXX)

add_executable(comm_test
  cuda_aware_test.cpp export_test.cpp external32_test.cpp import_test.cpp oracle.cpp
  predefined_test.cpp reduce_local_test.cpp real_gpu.cpp)
target_link_libraries(comm_test PRIVATE
  comm_test_main comm_message_tests dtpack_test_model dtpack_test_support dtpack::mpi)
dtpack_add_mpi_test(comm_test 2 comm_test --gtest_filter=-Gpu*)
dtpack_add_mpi_test(comm_single_thread_test 2 comm_test
  --single-threaded --gtest_filter=Host*:Errors*:Routes*:Lists*:Waits*)

add_executable(comm_sessions_test sessions_test.cpp)
target_link_libraries(comm_sessions_test PRIVATE dtpack_test_support dtpack::mpi)
dtpack_add_mpi_test(comm_sessions_test 2 comm_sessions_test)
set_tests_properties(comm_sessions_test PROPERTIES SKIP_REGULAR_EXPRESSION "has no sessions")

add_executable(comm_large_test large_test.cpp limits_test.cpp)
target_link_libraries(comm_large_test PRIVATE
  comm_test_main dtpack_test_stack dtpack_test_support dtpack::mpi)
dtpack_add_mpi_test(comm_large_test 2 comm_large_test --gtest_filter=-Slow*)
set_tests_properties(comm_large_test PROPERTIES LABELS "mpi;large" RUN_SERIAL ON)
dtpack_add_mpi_test(comm_slow_test 2 comm_large_test --gtest_filter=Slow*)
set_tests_properties(comm_slow_test PROPERTIES LABELS "mpi;large;slow" RUN_SERIAL ON)

if(DTPACK_HAS_CUDA)
  target_link_libraries(comm_test PRIVATE CUDA::cudart_static)
  dtpack_add_mpi_test(comm_gpu_test 2 comm_test --gtest_filter=Gpu*)
  set_tests_properties(comm_gpu_test PROPERTIES SKIP_REGULAR_EXPRESSION "no GPU")

  add_executable(comm_emulated_test emulated_gpu.cpp emulated_test.cpp)
  target_link_libraries(comm_emulated_test PRIVATE comm_test_main comm_message_tests
    dtpack_comm_objects dtpack_mpi_objects dtpack_test_model dtpack_test_support dtpack_emulated)
  dtpack_add_mpi_test(comm_emulated_test 2 comm_emulated_test --gtest_filter=Gpu*)
  dtpack_add_mpi_test(comm_emulated_single_thread_test 2 comm_emulated_test
    --single-threaded --gtest_filter=Gpu*/device_*)
  dtpack_use_cuda_aware_mpi(comm_gpu_test comm_emulated_test comm_emulated_single_thread_test)
  if(DTPACK_OPEN_MPI_HAS_CUDA)
    # Without a context at MPI_Init, Open MPI takes other paths, through the host.
    dtpack_add_mpi_test(comm_late_context_test 2 comm_emulated_test --gtest_filter=Gpu*device_aware*)
    set_tests_properties(comm_late_context_test PROPERTIES ENVIRONMENT DTPACK_TEST_LATE_CONTEXT=1)
    dtpack_use_cuda_aware_mpi(comm_late_context_test)
  endif()
endif()
