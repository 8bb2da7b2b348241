if(NOT DTPACK_HAS_FORTRAN)
  return()
endif()

add_executable(fortran_halo_bench main.F90)
target_link_libraries(fortran_halo_bench PRIVATE MPI::MPI_Fortran dtpack_warnings)
