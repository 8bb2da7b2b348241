add_executable(plan_test plan_test.cpp)
target_link_libraries(plan_test PRIVATE dtpack_test_model dtpack_test_support dtpack GTest::gtest_main)
add_test(NAME plan_test COMMAND plan_test)
