# It leaves the choice of CUDA runtime, real or emulated, to the executable.
add_library(dtpack_test_support STATIC buffer.cpp)
target_link_libraries(dtpack_test_support PUBLIC dtpack_test_base)
set_target_properties(dtpack_test_support PROPERTIES DTPACK_IS_HOT ON)

if(DTPACK_HAS_MPI)
  add_library(dtpack_test_mpi_program STATIC mpi_program.cpp)
  target_link_libraries(dtpack_test_mpi_program PUBLIC dtpack_test_base MPI::MPI_CXX)
  target_compile_options(dtpack_test_mpi_program PRIVATE ${DTPACK_SANITIZER_OPTIONS})
endif()

add_library(dtpack_test_allocations OBJECT allocations.cpp)
target_link_libraries(dtpack_test_allocations PRIVATE dtpack_test_base)

if(DTPACK_HAS_CUDA)
  # The library's own objects, with its kernels compiled as C++ and the emulator for a runtime.
  set_source_files_properties(${DTPACK_KERNEL_SOURCES} PROPERTIES LANGUAGE CXX)
  add_library(dtpack_emulated STATIC $<TARGET_OBJECTS:dtpack_core> ${DTPACK_KERNEL_SOURCES})
  target_compile_options(dtpack_emulated PRIVATE -fno-strict-aliasing ${DTPACK_SANITIZER_OPTIONS})
  target_link_libraries(dtpack_emulated PUBLIC dtpack_internal dtpack_emulator ${DTPACK_CORE_LIBRARIES})
endif()
