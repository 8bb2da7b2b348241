# cmake -DNM=... -DLIBRARY=... -P check_symbols.cmake
cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND ${NM} -D ${LIBRARY} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [A-TV-Zu] [^\n]+" defined "${symbols}")
if(NOT " T MPI_Pack" IN_LIST defined)
  message(FATAL_ERROR "MPI_Pack is not exported")
endif()
list(FILTER defined EXCLUDE REGEX "^ T P?MPIX?_")
if(defined)
  message(FATAL_ERROR "more than MPI's calls are exported: ${defined}")
endif()
# Only Comm uses these, and its calls would come back to the interposer.
if(symbols MATCHES " U (nccl|MPI_Comm_idup|MPI_Win_attach|MPI_Cancel|[^\n]*dtpack)")
  message(FATAL_ERROR "the interposer needs ${CMAKE_MATCH_1}")
endif()
