find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context)
find_package(Threads REQUIRED)
add_compile_options(${DTPACK_SANITIZER_OPTIONS})

# Defines the cuda* symbols itself, so link it instead of the CUDA runtime.
add_library(dtpack_emulator STATIC
  access.cpp
  address_space.cpp
  capture.cpp
  cuda_context.cpp
  cuda_copy.cpp
  cuda_device.cpp
  cuda_error.cpp
  cuda_event.cpp
  cuda_graph.cpp
  cuda_memory.cpp
  cuda_stream.cpp
  fiber.cpp
  grid.cpp
  launch.cpp
  runtime.cpp
  sectors.cpp
  stream.cpp)
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH tests_dir)
cmake_path(GET tests_dir PARENT_PATH root_dir)
target_include_directories(dtpack_emulator PUBLIC ${tests_dir} ${root_dir})
target_include_directories(dtpack_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_compile_features(dtpack_emulator PUBLIC cxx_std_20)
target_link_libraries(dtpack_emulator PRIVATE Boost::context Threads::Threads dtpack_warnings)

add_executable(emulator_test
  tests/capture_test.cpp
  tests/kernel_test.cpp
  tests/memory_test.cpp
  tests/stream_test.cpp)
target_link_libraries(emulator_test PRIVATE dtpack_emulator GTest::gtest_main dtpack_warnings)
add_test(NAME emulator_test COMMAND emulator_test)
target_compile_options(emulator_test PRIVATE -O0)  # It compiles far faster so.
