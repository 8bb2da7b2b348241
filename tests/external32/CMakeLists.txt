set(libraries external32_test_bodies dtpack_test_model dtpack_test_support GTest::gtest_main)

# One set of test bodies, for the host, a real GPU and the emulator.
add_library(external32_test_bodies OBJECT layouts_test.cpp reference.cpp values_test.cpp)
target_link_libraries(external32_test_bodies PRIVATE dtpack_test_base)

add_executable(external32_test)
target_link_libraries(external32_test PRIVATE
  ${libraries} dtpack $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)
add_test(NAME external32_test COMMAND external32_test)

if(DTPACK_HAS_CUDA)
  add_executable(external32_emulated_test)
  target_link_libraries(external32_emulated_test PRIVATE ${libraries} dtpack_emulated)
  add_test(NAME external32_emulated_test COMMAND external32_emulated_test --gtest_filter=Device*)
endif()
