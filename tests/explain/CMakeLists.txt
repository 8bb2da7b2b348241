add_executable(explain_test explain_test.cpp)
target_link_libraries(explain_test PRIVATE dtpack_test_base dtpack GTest::gtest_main)
add_test(NAME explain_test COMMAND explain_test)
