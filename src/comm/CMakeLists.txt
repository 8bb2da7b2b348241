if(NOT DTPACK_HAS_MPI AND NOT DTPACK_HAS_NCCL)
  return()
endif()

# What comm.hpp needs: in a build with MPI, it includes mpi.h.
add_library(dtpack_comm_headers INTERFACE)
target_link_libraries(dtpack_comm_headers INTERFACE
  dtpack_config $<$<BOOL:${DTPACK_HAS_MPI}>:MPI::MPI_CXX>)

function(dtpack_add_comm_objects name)
  add_library(dtpack_${name}_objects OBJECT ${ARGN})
  target_link_libraries(dtpack_${name}_objects PRIVATE dtpack_internal PUBLIC dtpack_comm_headers)
  target_compile_options(dtpack_${name}_objects PRIVATE ${DTPACK_MPI_LAYER_OPTIONS})
endfunction()

dtpack_add_comm_objects(comm
  accumulator.cpp
  agreement.cpp
  collective.cpp
  collectives.cpp
  comm.cpp
  deferred_accesses.cpp
  exchange.cpp
  exchange_plan.cpp
  exchange_side.cpp
  exchange_terms.cpp
  flat.cpp
  flow.cpp
  lane.cpp
  pipeline.cpp
  reductions.cpp
  request.cpp
  separation.cpp
  shards.cpp
  site.cpp
)
dtpack_add_library(dtpack_comm OBJECTS dtpack_comm_objects BENEATH dtpack PUBLIC dtpack_comm_headers)

if(DTPACK_HAS_MPI)
  dtpack_add_comm_objects(mpi
    mpi/borrowed_file.cpp
    mpi/builder.cpp
    mpi/channel.cpp
    mpi/collectives.cpp
    mpi/contents.cpp
    mpi/cuda_aware.cpp
    mpi/datatype_cache.cpp
    mpi/errors.cpp
    mpi/export.cpp
    mpi/file.cpp
    mpi/file_layout.cpp
    mpi/file_transfer.cpp
    mpi/import.cpp
    mpi/native_accesses.cpp
    mpi/payload.cpp
    mpi/policy.cpp
    mpi/predefined.cpp
    mpi/private_communicator.cpp
    mpi/routing.cpp
    mpi/stranded_sends.cpp
    mpi/transfer.cpp
    mpi/transport.cpp
    mpi/window.cpp
    mpi/wire.cpp
  )
  # The interposer links these without the rest.
  set_source_files_properties(
    mpi/builder.cpp mpi/contents.cpp mpi/cuda_aware.cpp mpi/datatype_cache.cpp mpi/errors.cpp
    mpi/export.cpp mpi/import.cpp mpi/policy.cpp mpi/predefined.cpp mpi/wire.cpp
    PROPERTIES UNITY_GROUP conversions)
  dtpack_add_library(dtpack_mpi OBJECTS dtpack_mpi_objects BENEATH dtpack_comm)
endif()

if(DTPACK_HAS_NCCL)
  dtpack_add_comm_objects(nccl
    nccl/channel.cpp
    nccl/communicator.cpp
    nccl/messages.cpp
    nccl/transport.cpp
  )
  target_include_directories(dtpack_nccl_objects SYSTEM PUBLIC
    ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  dtpack_add_library(dtpack_nccl
    OBJECTS dtpack_nccl_objects BENEATH dtpack_comm PRIVATE ${NCCL_LIBRARY})
endif()
