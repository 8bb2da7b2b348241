# The headers, the CMake package and the pkg-config files. Each target installs itself.
include(CMakePackageConfigHelpers)

install(DIRECTORY include/dtpack TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/include/dtpack/config.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dtpack)
install(FILES LICENSE TYPE DOC)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/dtpack)
install(EXPORT dtpack NAMESPACE dtpack:: FILE dtpack-targets.cmake DESTINATION ${package_dir})
configure_file(cmake/dtpack-config.cmake.in package/dtpack-config.cmake @ONLY)
write_basic_package_version_file(package/dtpack-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/package/dtpack-config.cmake
  ${PROJECT_BINARY_DIR}/package/dtpack-config-version.cmake
  DESTINATION ${package_dir})

# dtpack_install_pc(<name> <description> [REQUIRES <name>] [CFLAGS <flag>...] [LIBS <flag>...])
function(dtpack_install_pc name description)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" REQUIRES "CFLAGS;LIBS")
  list(TRANSFORM arg_REQUIRES APPEND " = ${PROJECT_VERSION}")
  list(JOIN arg_CFLAGS " " cflags)
  list(JOIN arg_LIBS " " libs)
  string(REPLACE "-" "_" library ${name})
  file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/dtpack.pc.in package/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

dtpack_install_pc(dtpack "Packs and unpacks non-contiguous data")
if(DTPACK_HAS_MPI)
  list(TRANSFORM MPI_CXX_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE mpi_includes)
  list(TRANSFORM MPI_CXX_COMPILE_DEFINITIONS PREPEND -D OUTPUT_VARIABLE mpi_definitions)
  dtpack_install_pc(dtpack-mpi "dtpack over MPI" REQUIRES dtpack-comm LIBS ${MPI_CXX_LIBRARIES})
endif()
if(DTPACK_HAS_NCCL)
  dtpack_install_pc(dtpack-nccl "dtpack over NCCL" REQUIRES dtpack-comm)
endif()
dtpack_install_pc(dtpack-comm "dtpack between ranks" REQUIRES dtpack
  CFLAGS ${mpi_includes} ${mpi_definitions})
