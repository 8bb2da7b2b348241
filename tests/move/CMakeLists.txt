set(libraries dtpack_test_model dtpack_test_support hwy::hwy GTest::gtest_main)

# One set of test bodies, for the host, a real GPU and the emulator.
add_library(move_test_bodies OBJECT
  accumulate_test.cpp
  direct_copy_test.cpp
  index_options_test.cpp
  indexed_test.cpp
  layouts_test.cpp
  list_test.cpp
  mistakes_test.cpp
  overlap_test.cpp
  small_test.cpp
  sparse_test.cpp
  tensor_list_test.cpp
  tensor_test.cpp
  validation_test.cpp
)
target_link_libraries(move_test_bodies PRIVATE dtpack_test_base)

add_executable(move_test paths.cpp threads_test.cpp)
target_link_libraries(move_test PRIVATE move_test_bodies ${libraries} dtpack)
target_compile_definitions(move_test PRIVATE HWY_WANT_AVX3_DL)
add_test(NAME move_test COMMAND move_test)

add_executable(allocation_test allocation_test.cpp)
target_link_libraries(allocation_test PRIVATE dtpack_test_allocations ${libraries} dtpack)
add_test(NAME allocation_test COMMAND allocation_test)

if(DTPACK_HAS_CUDA)
  target_sources(move_test_bodies PRIVATE device_indices_test.cpp device_kernels_test.cpp stream_test.cpp)
  target_link_libraries(move_test PRIVATE CUDA::cudart_static)

  add_executable(move_emulated_test paths.cpp emulated_cost_test.cpp scratch_test.cpp)
  target_compile_definitions(move_emulated_test PRIVATE DTPACK_TEST_EMULATED)
  target_link_libraries(move_emulated_test PRIVATE move_test_bodies ${libraries} dtpack_emulated)
  add_test(NAME move_emulated_test COMMAND move_emulated_test --gtest_filter=*Device*:Emulated*)
endif()
