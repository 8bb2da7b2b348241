if(NOT DTPACK_HAS_FORTRAN)
  return()
endif()

# Open MPI 4 has the persistent collectives only as an extension.
include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_CXX)
set(CMAKE_REQUIRED_QUIET ON)
check_cxx_symbol_exists(MPI_Alltoallw_init mpi.h DTPACK_HAS_MPI_INIT)
if(NOT DTPACK_HAS_MPI_INIT)
  check_cxx_symbol_exists(MPIX_Alltoallw_init "mpi.h;mpi-ext.h" DTPACK_HAS_MPIX_INIT)
endif()

# It is shared, so that a C program and the Fortran library that it loads keep one tally.
add_library(pmpi_fortran_c_side SHARED stats.c steps.c)
target_compile_definitions(pmpi_fortran_c_side PRIVATE _POSIX_C_SOURCE=200809L)
target_link_libraries(pmpi_fortran_c_side PRIVATE MPI::MPI_CXX dtpack_warnings)

# A source is compiled only once in a target, so each binding gets a file that includes the cases.
add_library(pmpi_fortran_suites OBJECT harness.f90 mixed.f90 suites.f90)
foreach(binding MPIF_H MPI MPI_F08)
  file(CONFIGURE OUTPUT ${binding}.F90 CONTENT "#define WITH_${binding}\n#include \"cases.F90\"\n")
  target_sources(pmpi_fortran_suites PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${binding}.F90)
endforeach()
target_include_directories(pmpi_fortran_suites PUBLIC . ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(pmpi_fortran_suites PRIVATE
  $<$<BOOL:${DTPACK_HAS_MPI_INIT}>:HAS_MPI_INIT> $<$<BOOL:${DTPACK_HAS_MPIX_INIT}>:HAS_MPIX_INIT>)
target_compile_options(pmpi_fortran_suites PUBLIC -O0)
target_link_libraries(pmpi_fortran_suites PUBLIC
  pmpi_fortran_c_side MPI::MPI_Fortran dtpack_warnings)
# mpif.h declares no interfaces, and gfortran objects when one routine gets buffers of two types.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/MPIF_H.F90 PROPERTIES
  COMPILE_OPTIONS "$<$<Fortran_COMPILER_ID:GNU>:-fallow-argument-mismatch;-w>")

add_executable(pmpi_fortran_test main.f90)
target_link_libraries(pmpi_fortran_test PRIVATE pmpi_fortran_suites)

add_library(pmpi_fortran_library MODULE)
target_link_libraries(pmpi_fortran_library PRIVATE pmpi_fortran_suites)
add_executable(pmpi_fortran_late_test late.c)
target_link_libraries(pmpi_fortran_late_test PRIVATE
  pmpi_fortran_c_side MPI::MPI_CXX ${CMAKE_DL_LIBS} dtpack_warnings)
add_dependencies(pmpi_fortran_late_test pmpi_fortran_library)

add_executable(pmpi_fortran_example_test ${PROJECT_SOURCE_DIR}/examples/fortran/halo.f90)
target_link_libraries(pmpi_fortran_example_test PRIVATE MPI::MPI_Fortran dtpack_warnings)

foreach(program pmpi_fortran_test pmpi_fortran_late_test pmpi_fortran_example_test)
  add_dependencies(${program} dtpack_pmpi)
endforeach()

# Every MPI leaks as it starts and ends, and the interposer is loaded before ASan's runtime.
set(preload LD_PRELOAD=$<TARGET_FILE:dtpack_pmpi>
  ASAN_OPTIONS=detect_leaks=0:intercept_tls_get_addr=0:verify_asan_link_order=0)
set(forced DTPACK_FORCE=1 ${preload})
set(program $<TARGET_FILE:pmpi_fortran_test>)
dtpack_add_pmpi_test(pmpi_fortran_test 2 ${forced} ${program} mpi_f08 mixed)
dtpack_add_pmpi_test(pmpi_fortran_mpi_test 2 ${forced} ${program} mpi)
dtpack_add_pmpi_test(pmpi_fortran_mpif_h_test 2 ${forced} ${program} mpif_h)
dtpack_add_pmpi_test(pmpi_fortran_late_test 2 ${forced}
  $<TARGET_FILE:pmpi_fortran_late_test> $<TARGET_FILE:pmpi_fortran_library>)
dtpack_add_pmpi_test(pmpi_fortran_example_test 2 ${forced}
  $<TARGET_FILE:pmpi_fortran_example_test>)

# Without counting, calls take a shorter way to MPI.
set(every_suite ${program} mpif_h mpi mpi_f08 mixed)
dtpack_add_pmpi_test(pmpi_fortran_silent_test 2 DTPACK_STATS=0 ${preload} ${every_suite})
dtpack_add_pmpi_test(pmpi_fortran_silent_forced_test 2 DTPACK_STATS=0 ${forced} ${every_suite})
# The cases must be right programs, which MPI alone passes.
dtpack_add_pmpi_test(pmpi_fortran_plain_test 2 ASAN_OPTIONS=detect_leaks=0 ${every_suite})
