if(NOT DTPACK_HAS_MPI)
  return()
endif()

foreach(example pencil_transpose stencil)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE dtpack::mpi dtpack_warnings)
  foreach(ranks 1 2 3 4)
    dtpack_add_mpi_test(${example}_${ranks} ${ranks} ${example})
    # Every MPI leaks as it starts and ends.
    set_tests_properties(${example}_${ranks} PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
  endforeach()
endforeach()
