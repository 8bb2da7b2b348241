# For the programs that include small_stack.hpp.
add_library(dtpack_test_stack INTERFACE)
set(has_large_frames
  $<OR:$<CONFIG:Debug>,$<BOOL:${DTPACK_IS_SANITIZED}>,$<BOOL:${DTPACK_UNOPTIMISED_MPI}>>)
target_compile_definitions(dtpack_test_stack INTERFACE DTPACK_IS_OPTIMISED=$<NOT:${has_large_frames}>)

# tests/fuzz adds its seeded runs to this program.
add_executable(stress_test depth_test.cpp size_test.cpp tables_test.cpp)
target_link_libraries(stress_test PRIVATE dtpack_test_allocations dtpack_test_model dtpack_test_support
  dtpack_test_stack $<IF:$<TARGET_EXISTS:dtpack_emulated>,dtpack_emulated,dtpack> GTest::gtest_main)
add_test(NAME stress_test COMMAND stress_test --gtest_filter=-Slow*)
add_test(NAME stress_slow_test COMMAND stress_test --gtest_filter=Slow*)
set_tests_properties(stress_slow_test PROPERTIES LABELS "slow;large" RUN_SERIAL ON)
