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

# The interposer defines MPI's calls itself, so the faults go beneath it.
add_executable(faults_pmpi_test heap.cpp injector.cpp pmpi_calls.cpp pmpi_test.cpp)
target_link_libraries(faults_pmpi_test PRIVATE dtpack_test_mpi_program dtpack_pmpi_objects
  dtpack_pmpi_conversions dtpack_test_support dtpack_emulated)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pmpi_calls.cpp)
file(STRINGS pmpi_calls.cpp wrappers REGEX "^WRAP\\(")
list(TRANSFORM wrappers REPLACE "^WRAP\\(([A-Za-z_]+),.*" "LINKER:--wrap=\\1")
target_link_options(faults_pmpi_test PRIVATE ${wrappers})
dtpack_add_mpi_test(faults_pmpi_test 1 faults_pmpi_test)
