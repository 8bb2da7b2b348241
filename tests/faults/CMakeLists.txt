if(NOT DTPACK_HAS_MPI OR NOT DTPACK_HAS_NCCL)
  return()
endif()

add_executable(faults_test
  comm_test.cpp
  devices_test.cpp
  heap.cpp
  injector.cpp
  main.cpp
  moves_test.cpp
  mpi_calls.cpp
  one_sided_test.cpp
  sweep.cpp
  shutdown_test.cpp)  # Last, since it ends MPI.
target_link_libraries(faults_test PRIVATE nccl_double dtpack_test_mpi_program dtpack_test_model
  dtpack_test_support dtpack_comm_objects dtpack_mpi_objects dtpack_nccl_objects dtpack_emulated)
dtpack_add_mpi_test(faults_test 1 faults_test)
