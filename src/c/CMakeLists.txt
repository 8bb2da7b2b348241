# Each library holds the C functions for its own layer.
target_sources(dtpack_core PRIVATE call.cpp inspect.cpp memory.cpp move.cpp type.cpp view.cpp)
target_compile_definitions(dtpack_core PRIVATE DTPACK_VERSION="${PROJECT_VERSION}")

if(TARGET dtpack_comm_objects)
  target_sources(dtpack_comm_objects PRIVATE
    collectives.cpp comm.cpp dispatch.cpp exchange.cpp patterns.cpp)
endif()
if(DTPACK_HAS_MPI)
  target_sources(dtpack_mpi_objects PRIVATE mpi.cpp)
endif()
if(DTPACK_HAS_NCCL)
  target_sources(dtpack_nccl_objects PRIVATE nccl.cpp)
endif()
