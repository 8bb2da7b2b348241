# It is also built alone under ThreadSanitizer, so it does without the model.
add_executable(threads_test sharing_test.cpp)
target_link_libraries(threads_test PRIVATE dtpack_test_support
  $<IF:$<TARGET_EXISTS:dtpack_emulated>,dtpack_emulated,dtpack> GTest::gtest_main)
# Or the linker would take its unwatched copies of inline functions for the library too.
target_compile_options(threads_test PRIVATE ${DTPACK_SANITIZER_OPTIONS})
add_test(NAME threads_test COMMAND threads_test)
