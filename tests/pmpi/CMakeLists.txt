if(NOT DTPACK_HAS_MPI)
  return()
endif()

add_library(pmpi_tests OBJECT collectives_test.cpp defaults_test.cpp harness.cpp
  messages_test.cpp requests_test.cpp types_test.cpp)
target_link_libraries(pmpi_tests PUBLIC dtpack_test_mpi_program)

# The ranks start through env, so that the launcher is not preloaded too.
find_program(ENV_PROGRAM env REQUIRED)
add_executable(pmpi_env IMPORTED)
set_target_properties(pmpi_env PROPERTIES IMPORTED_LOCATION ${ENV_PROGRAM})
function(dtpack_add_pmpi_test name ranks)
  dtpack_add_mpi_test(${name} ${ranks} pmpi_env DTPACK_STATS=1 ${ARGN})
endfunction()

# It has a dtpack of its own, which the preloaded one must not disturb.
add_executable(pmpi_test preloaded.cpp)
target_link_libraries(pmpi_test PRIVATE pmpi_tests dtpack_test_support dtpack_runtime)
add_dependencies(pmpi_test dtpack_pmpi)
set(preloaded LD_PRELOAD=$<TARGET_FILE:dtpack_pmpi> $<TARGET_FILE:pmpi_test>)
dtpack_add_pmpi_test(pmpi_test 2 DTPACK_FORCE=1 ${preloaded} --gtest_filter=-Gpu*:Unforced*)
dtpack_add_pmpi_test(pmpi_three_ranks_test 3 DTPACK_FORCE=1 ${preloaded}
  --gtest_filter=Host/*Collectives*)
# Without counting, calls take a shorter way to MPI.
dtpack_add_pmpi_test(pmpi_silent_test 2 DTPACK_STATS=0 ${preloaded} --gtest_filter=Host/*Messages*)
dtpack_add_pmpi_test(pmpi_silent_forced_test 2 DTPACK_STATS=0 DTPACK_FORCE=1 ${preloaded}
  --gtest_filter=Host/*Messages*)
dtpack_add_pmpi_test(pmpi_unforced_test 1 DTPACK_FORCE=0 ${preloaded} --gtest_filter=Unforced*)

add_test(NAME pmpi_symbols_test COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM}
  -DLIBRARY=$<TARGET_FILE:dtpack_pmpi> -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
set_tests_properties(pmpi_symbols_test PROPERTIES LABELS mpi)

add_executable(pmpi_stats_test stats_test.cpp)
target_link_libraries(pmpi_stats_test PRIVATE dtpack_test_mpi_program dtpack_runtime)
add_dependencies(pmpi_stats_test dtpack_pmpi)
dtpack_add_pmpi_test(pmpi_stats_test 1 DTPACK_FORCE=1 LD_PRELOAD=$<TARGET_FILE:dtpack_pmpi>
  $<TARGET_FILE:pmpi_stats_test>)

add_executable(pmpi_sessions_test sessions_test.cpp)
target_link_libraries(pmpi_sessions_test PRIVATE dtpack_test_mpi_program dtpack_runtime)
add_dependencies(pmpi_sessions_test dtpack_pmpi)
dtpack_add_pmpi_test(pmpi_sessions_test 1 DTPACK_FORCE=1 LD_PRELOAD=$<TARGET_FILE:dtpack_pmpi>
  $<TARGET_FILE:pmpi_sessions_test>)
set_tests_properties(pmpi_sessions_test PROPERTIES SKIP_REGULAR_EXPRESSION "has no sessions")

add_library(pmpi_other_mpi SHARED other_mpi.cpp)
add_dependencies(pmpi_stats_test pmpi_other_mpi)
add_test(NAME pmpi_other_mpi_test COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:pmpi_stats_test>
  -DPRELOAD=$<TARGET_FILE:dtpack_pmpi>:$<TARGET_FILE:pmpi_other_mpi>
  -P ${CMAKE_CURRENT_SOURCE_DIR}/check_other_mpi.cmake)
set_tests_properties(pmpi_other_mpi_test PROPERTIES LABELS mpi)

add_subdirectory(differential)
add_subdirectory(fortran)

if(DTPACK_HAS_CUDA)
  dtpack_add_pmpi_test(pmpi_gpu_test 2 ${preloaded} --gtest_filter=Gpu*)
  set_tests_properties(pmpi_gpu_test PROPERTIES SKIP_REGULAR_EXPRESSION "no GPU")

  # Linked in, the interposer can be asked after each call whether it has handled it.
  add_executable(pmpi_emulated_test emulated_test.cpp)
  target_link_libraries(pmpi_emulated_test PRIVATE
    pmpi_tests dtpack_pmpi_objects dtpack_pmpi_conversions dtpack_test_support dtpack_emulated)
  add_executable(pmpi_old_driver_test old_driver_test.cpp)
  target_link_libraries(pmpi_old_driver_test PRIVATE
    dtpack_test_mpi_program dtpack_pmpi_objects dtpack_pmpi_conversions dtpack_emulated)
  if(DTPACK_OPEN_MPI_HAS_CUDA)
    dtpack_add_pmpi_test(pmpi_old_driver_test 1 DTPACK_FORCE=1 DTPACK_EMULATED_DRIVER=11080
      $<TARGET_FILE:pmpi_old_driver_test>)
    dtpack_use_cuda_aware_mpi(pmpi_old_driver_test)
  endif()
  add_custom_target(pmpi_cuda_aware_test DEPENDS pmpi_emulated_test)  # For scripts/test.
  set(linked $<TARGET_FILE:pmpi_emulated_test>)
  dtpack_add_pmpi_test(pmpi_emulated_test 2 DTPACK_FORCE=1 ${linked} --gtest_filter=-Unforced*)
  dtpack_add_pmpi_test(pmpi_cuda_aware_test 2 DTPACK_FORCE=0 ${linked} --cuda-aware
    --gtest_filter=Gpu*)
  dtpack_use_cuda_aware_mpi(pmpi_gpu_test pmpi_cuda_aware_test)
endif()
