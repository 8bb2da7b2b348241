add_executable(type_tests
  bad_input_test.cpp
  layouts_test.cpp
  random_test.cpp
  text_errors_test.cpp
  text_test.cpp
)
target_link_libraries(type_tests PRIVATE dtpack_test_base dtpack_test_model dtpack GTest::gtest_main)
add_test(NAME type_tests COMMAND type_tests)
