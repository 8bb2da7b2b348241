find_package(GTest REQUIRED)

if(DTPACK_HAS_CUDA)
  add_subdirectory(emulator)
endif()

add_library(dtpack_test_base INTERFACE)
target_include_directories(dtpack_test_base INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(dtpack_test_base SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})
target_compile_definitions(dtpack_test_base INTERFACE DTPACK_HAS_CUDA=$<BOOL:${DTPACK_HAS_CUDA}>)
target_link_libraries(dtpack_test_base INTERFACE dtpack_internal GTest::gtest GTest::gmock)
# Optimising GoogleTest's macros takes several times as long as running them.
target_compile_options(dtpack_test_base INTERFACE
  $<IF:$<BOOL:$<TARGET_PROPERTY:DTPACK_IS_HOT>>,-O1,-O0>)
if(DTPACK_HAS_CUDA)
  target_include_directories(dtpack_test_base SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
endif()

foreach(part model support type plan inspect move external32 explain comm cli)
  add_subdirectory(${part})
endforeach()
