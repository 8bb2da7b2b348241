add_executable(pmpi_differential_test buffer.cpp collectives.cpp communicator.cpp datatypes.cpp
  main.cpp messages.cpp packing.cpp requests.cpp round.cpp transcript.cpp)
target_link_libraries(pmpi_differential_test PRIVATE dtpack_test_mpi_program dtpack_runtime)
add_dependencies(pmpi_differential_test dtpack_pmpi)

function(dtpack_add_differential_test name ranks first_seed last_seed labels)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compare.sh ${MPIEXEC_EXECUTABLE} ${ranks}
    $<TARGET_FILE:pmpi_differential_test> $<TARGET_FILE:dtpack_pmpi>
    ${CMAKE_CURRENT_BINARY_DIR}/${name} ${first_seed} ${last_seed})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 2400 PROCESSORS ${ranks}
    ENVIRONMENT CMAKE_COMMAND=${CMAKE_COMMAND})
endfunction()

dtpack_add_differential_test(pmpi_differential_test_2 2 1 30 mpi)
dtpack_add_differential_test(pmpi_differential_test_3 3 61 64 mpi)
dtpack_add_differential_test(pmpi_differential_slow_test_2 2 101 2000 "mpi;slow")
dtpack_add_differential_test(pmpi_differential_slow_test_3 3 2001 2200 "mpi;slow")
