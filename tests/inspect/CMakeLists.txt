add_executable(inspect_tests
  iov_test.cpp
  match_test.cpp
  signature_test.cpp
  slice_test.cpp
  typemap_test.cpp
)
target_link_libraries(inspect_tests PRIVATE
  dtpack_test_base dtpack_test_model dtpack GTest::gtest_main)
add_test(NAME inspect_tests COMMAND inspect_tests)
