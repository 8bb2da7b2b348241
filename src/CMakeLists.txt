# The library is assembled from object libraries, so that the tests can put the same objects
# together with the emulator in place of the CUDA runtime.
add_library(dtpack_core OBJECT)
target_include_directories(dtpack_core SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(dtpack_core PRIVATE dtpack_internal hwy::hwy)

add_library(dtpack $<TARGET_OBJECTS:dtpack_core>)
add_library(dtpack::dtpack ALIAS dtpack)
target_compile_features(dtpack PUBLIC cxx_std_20)
target_include_directories(dtpack PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(dtpack PRIVATE dtpack_internal hwy::hwy Threads::Threads)

foreach(layer type plan inspect host device move external32 explain comm cli python)
  add_subdirectory(${layer})
endforeach()
