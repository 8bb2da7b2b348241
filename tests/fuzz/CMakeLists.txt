if(NOT DTPACK_SANITIZE MATCHES "fuzzer")
  # The default build runs the targets on seeded inputs, and only compiles the entry point.
  target_sources(stress_test PRIVATE libfuzzer.cpp moves.cpp seeded_test.cpp text.cpp)
  target_compile_definitions(stress_test PRIVATE DTPACK_FUZZES_TEXT=true
    DTPACK_FUZZ_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/seeds.txt")
  return()
endif()

add_library(fuzz_targets OBJECT moves.cpp text.cpp)
set_target_properties(fuzz_targets PROPERTIES DTPACK_IS_HOT ON)
target_link_libraries(fuzz_targets PUBLIC dtpack_test_model dtpack_test_support dtpack)

foreach(target text moves)
  add_executable(fuzz_${target} libfuzzer.cpp)
  target_compile_definitions(fuzz_${target} PRIVATE DTPACK_FUZZES_TEXT=$<STREQUAL:${target},text>)
  target_link_libraries(fuzz_${target} PRIVATE fuzz_targets)
  target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
endforeach()
