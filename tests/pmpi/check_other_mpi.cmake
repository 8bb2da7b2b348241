# cmake -DPROGRAM=... -DPRELOAD=... -P check_other_mpi.cmake
cmake_minimum_required(VERSION 3.25)

set(ENV{LD_PRELOAD} ${PRELOAD})
execute_process(COMMAND ${PROGRAM} RESULT_VARIABLE status ERROR_VARIABLE printed TIMEOUT 60)
if(NOT status EQUAL 1 OR NOT printed MATCHES "was built for .* uses another MPI.*pmpi_other_mpi")
  message(FATAL_ERROR "with two MPIs, the program ended with ${status} and printed: ${printed}")
endif()
