if(NOT DTPACK_HAS_MPI)
  return()
endif()

# The interposer links these without the rest.
dtpack_add_comm_objects(mpi_base
  backend/payload.cpp
  backend/routing.cpp
  cuda_aware.cpp
  datatype/buffer.cpp
  datatype/builder.cpp
  datatype/contents.cpp
  datatype/datatype_cache.cpp
  datatype/export.cpp
  datatype/import.cpp
  datatype/predefined.cpp
  errors.cpp
  lifetime.cpp
  policy.cpp
)
dtpack_add_comm_objects(mpi
  backend/backend.cpp
  backend/channel.cpp
  backend/launcher.cpp
  backend/message_operations.cpp
  backend/messenger.cpp
  backend/private_communicator.cpp
  backend/transfer.cpp
  file/borrowed_file.cpp
  file/file.cpp
  file/file_layout.cpp
  file/file_transfer.cpp
  file/path.cpp
  file/shared_bytes.cpp
  sparse_all_to_all.cpp
  window/conflicts.cpp
  window/deferred_accesses.cpp
  window/descriptions.cpp
  window/native_accesses.cpp
  window/window.cpp
)
target_sources(dtpack_mpi_objects INTERFACE $<TARGET_OBJECTS:dtpack_mpi_base_objects>)
get_target_property(sources dtpack_mpi_objects SOURCES)
get_target_property(base_sources dtpack_mpi_base_objects SOURCES)
set_source_files_properties(${sources} ${base_sources} PROPERTIES UNITY_GROUP mpi)
dtpack_add_library(dtpack_mpi
  OBJECTS dtpack_mpi_objects dtpack_mpi_base_objects BENEATH dtpack_comm PRIVATE ${CMAKE_DL_LIBS})
