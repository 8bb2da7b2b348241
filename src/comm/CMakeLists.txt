if(NOT DTPACK_HAS_MPI)
  return()
endif()

add_library(dtpack_mpi_objects OBJECT
  comm.cpp
  request.cpp
  mpi/builder.cpp
  mpi/contents.cpp
  mpi/cuda_aware.cpp
  mpi/datatype_cache.cpp
  mpi/errors.cpp
  mpi/export.cpp
  mpi/import.cpp
  mpi/payload.cpp
  mpi/policy.cpp
  mpi/predefined.cpp
  mpi/routing.cpp
  mpi/transfer.cpp
  mpi/transport.cpp
  mpi/wire.cpp
)
target_link_libraries(dtpack_mpi_objects PRIVATE dtpack_internal PUBLIC dtpack_config MPI::MPI_CXX)

add_library(dtpack_mpi $<TARGET_OBJECTS:dtpack_mpi_objects>)
add_library(dtpack::mpi ALIAS dtpack_mpi)
set_target_properties(dtpack_mpi PROPERTIES EXPORT_NAME mpi)
target_link_libraries(dtpack_mpi PUBLIC dtpack dtpack_config MPI::MPI_CXX)
