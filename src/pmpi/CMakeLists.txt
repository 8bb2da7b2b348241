if(NOT DTPACK_HAS_MPI)
  return()
endif()

add_library(dtpack_pmpi_objects OBJECT
  collective.cpp
  collective_buffers.cpp
  collective_peers.cpp
  collectives.cpp
  completion.cpp
  datatypes.cpp
  enrolment.cpp
  entry_points.cpp
  failures.cpp
  gain.cpp
  guarded_memory.cpp
  import.cpp
  init.cpp
  message.cpp
  other_calls.cpp
  own_block.cpp
  pack.cpp
  point_to_point.cpp
  requests.cpp
  settings.cpp
  staging.cpp
  stand_in.cpp
  stats.cpp
)
target_link_libraries(dtpack_pmpi_objects PRIVATE dtpack_internal PUBLIC dtpack_config MPI::MPI_CXX
  ${CMAKE_DL_LIBS})
# A call that is passed on then takes one jump, not two.
target_compile_options(dtpack_pmpi_objects PRIVATE -fno-plt ${DTPACK_MPI_LAYER_OPTIONS})

# It leaves out Comm, whose calls to MPI would come back to the interposer.
add_library(dtpack_pmpi_conversions STATIC $<TARGET_OBJECTS:dtpack_mpi_base_objects>)

add_library(dtpack_pmpi SHARED)
target_link_libraries(dtpack_pmpi PRIVATE
  dtpack_internal dtpack_pmpi_objects dtpack_pmpi_conversions dtpack)
target_link_options(dtpack_pmpi PRIVATE
  LINKER:--as-needed
  LINKER:-Bsymbolic-functions  # Or a profiler that comes first would see its calls to itself.
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--wrap=MPI_Comm_set_errhandler
  $<$<NOT:$<BOOL:${DTPACK_IS_SANITIZED}>>:LINKER:--no-undefined>)
set_target_properties(dtpack_pmpi PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS dtpack_pmpi)
