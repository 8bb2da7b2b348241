target_sources(dtpack_core PRIVATE
  memory_block.cpp queued_scratch.cpp scratch.cpp 
  lattice.cpp maps.cpp permute_loops.cpp permute_plan.cpp repeats.cpp strategy.cpp)

if(NOT DTPACK_HAS_CUDA)
  target_sources(dtpack_core PRIVATE without_cuda.cpp)
  return()
endif()

target_sources(dtpack_core PRIVATE
  bin_sort.cpp
  capture.cpp
  current_device.cpp
  device_plan.cpp
  divide.cpp
  driver.cpp
  indices.cpp
  item_move.cpp
  item_records.cpp
  list_launch.cpp
  stored_items.cpp
  table_memory.cpp
  runtime.cpp
  streams.cpp
  table_cache.cpp
  transfer.cpp
)
# Apart from the rest, so that a program without a Dispatch takes no CUB from the archive.
set_source_files_properties(bin_sort.cpp TARGET_DIRECTORY dtpack_core PROPERTIES UNITY_GROUP bin_sort)
target_include_directories(dtpack_core SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(dtpack PRIVATE CUDA::cudart_static)
