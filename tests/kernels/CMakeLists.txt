if(NOT DTPACK_HAS_CUDA)
  return()
endif()

add_executable(kernels_test footprint.cpp loading_test.cpp sectors_test.cpp)
target_link_libraries(kernels_test PRIVATE
  dtpack_workloads dtpack_test_support dtpack_emulated GTest::gtest_main)
add_test(NAME kernels_test COMMAND kernels_test)
add_test(NAME kernels_slow_test COMMAND kernels_test --gtest_filter=*Sectors*)
set_tests_properties(kernels_slow_test PROPERTIES LABELS slow ENVIRONMENT DTPACK_TEST_FULL_SIZES=1)

# Not every toolkit has cuobjdump, so the scripts' Python environment brings it too.
get_filename_component(python_bin "${Python_EXECUTABLE}" DIRECTORY)
file(GLOB from_pip ${python_bin}/../lib/python*/site-packages/nvidia/*/bin)
find_program(CUOBJDUMP cuobjdump HINTS ${CUDAToolkit_BIN_DIR} ${from_pip})
if(NOT CUOBJDUMP)
  message(STATUS "dtpack: cuobjdump was not found; the kernels' compiled code is not checked")
  return()
endif()

set(check_code ${CMAKE_CURRENT_SOURCE_DIR}/check_code.sh ${CUOBJDUMP})
# The rules are for kernels that move data. Most of the sort's code is CUB's.
add_test(NAME kernel_code_test
  COMMAND ${check_code} $<FILTER:$<TARGET_OBJECTS:dtpack_kernels>,EXCLUDE,bin_sort.cu>
  COMMAND_EXPAND_LISTS)

add_library(poor_kernel OBJECT poor_kernel.cu)
add_test(NAME kernel_code_refusal_test COMMAND ${check_code} $<TARGET_OBJECTS:poor_kernel>)
set_tests_properties(kernel_code_refusal_test PROPERTIES PASS_REGULAR_EXPRESSION
  "stack frame.*generic access.*divides integers")
