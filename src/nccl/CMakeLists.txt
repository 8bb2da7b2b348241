if(NOT DTPACK_HAS_NCCL)
  return()
endif()

dtpack_add_comm_objects(nccl
  backend.cpp bootstrap.cpp channel.cpp communicator.cpp messages.cpp running_vote.cpp
  watchdog.cpp)
target_include_directories(dtpack_nccl_objects SYSTEM PUBLIC
  ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
dtpack_add_library(dtpack_nccl
  OBJECTS dtpack_nccl_objects BENEATH dtpack_comm PRIVATE ${NCCL_LIBRARY})
