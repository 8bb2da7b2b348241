add_library(ranks_tensor OBJECT call.cpp tensor.cpp)
target_link_libraries(ranks_tensor PRIVATE dtpack_test_base dtpack_comm_headers)
set_target_properties(ranks_tensor PROPERTIES DTPACK_IS_HOT ON)

# The linker may take a test's copy of an inline function for the library too, and ThreadSanitizer
# would then miss the locks and atomics in it. The tensors above are linked later, and watching
# them would be slow.
if(DTPACK_SANITIZE STREQUAL "thread")
  add_compile_options(${DTPACK_SANITIZER_OPTIONS})
endif()

# One set of test bodies for every backend: threads, MPI, and NCCL or its double.
add_library(ranks_test_bodies OBJECT
  agreement_test.cpp
  collectives_test.cpp
  dispatch_test.cpp
  exchange_test.cpp
  fixture.cpp
  halo.cpp
  mistakes_test.cpp
  patterns_test.cpp
  reductions_test.cpp
  requests_test.cpp
  scale_test.cpp
  shared_memory_test.cpp)
set_source_files_properties(patterns_test.cpp PROPERTIES UNITY_GROUP patterns)
target_link_libraries(ranks_test_bodies PUBLIC dtpack_test_base dtpack_comm_headers)
set_source_files_properties(dispatch_test.cpp PROPERTIES UNITY_GROUP dispatch)
set(libraries ranks_test_bodies ranks_tensor dtpack_test_model dtpack_test_support)

add_executable(thread_ranks_test
  link_test.cpp processes_test.cpp thread_backend.cpp thread_launcher.cpp thread_test.cpp)
target_link_libraries(thread_ranks_test PRIVATE ${libraries} dtpack_comm GTest::gtest_main
  $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)
# These numbers of ranks take each algorithm. The slow test has the others up to 17.
set(usual *on_1:*on_2:*on_3:*on_9:*linked_3:Traffic*:Link*:Processes*)
if(DTPACK_SANITIZE STREQUAL "thread")
  # It is many times slower, so it gets the tests in which threads share operations.
  set(usual *Requests*on_2:*Exchanges*on_2:*Requests*linked_2:*Sharing*on_3:Link*:*Split*on_3:*AMismatch*on_9-*Thousands*)
elseif(CMAKE_CROSSCOMPILING)
  # So is an emulator.
  set(usual *on_2:Link*:Processes*)
else()
  add_test(NAME thread_ranks_slow_test COMMAND thread_ranks_test --gtest_filter=-${usual})
  set_tests_properties(thread_ranks_slow_test PROPERTIES LABELS slow TIMEOUT 1800 PROCESSORS 2)
endif()
add_test(NAME thread_ranks_test COMMAND thread_ranks_test --gtest_filter=${usual})
set_tests_properties(thread_ranks_test PROPERTIES TIMEOUT 1200 PROCESSORS 2)

if(NOT DTPACK_HAS_MPI)
  return()
endif()

add_library(ranks_mpi_test_bodies OBJECT
  file_test.cpp
  mpi_launcher.cpp
  mpi_test.cpp
  spy.cpp
  window_test.cpp
  $<$<BOOL:${DTPACK_HAS_NCCL}>:nccl_test.cpp>)
target_link_libraries(ranks_mpi_test_bodies PUBLIC dtpack_test_base dtpack_comm_headers)
if(DTPACK_HAS_NCCL)
  target_include_directories(ranks_mpi_test_bodies SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
endif()
list(PREPEND libraries comm_test_main ranks_mpi_test_bodies)

add_executable(ranks_test real_machine.cpp ../comm/real_gpu.cpp)
target_link_libraries(ranks_test PRIVATE ${libraries}
  dtpack_mpi $<TARGET_NAME_IF_EXISTS:dtpack_nccl> $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)

if(DTPACK_HAS_CUDA)
  add_executable(ranks_emulated_test emulated_test.cpp ../comm/emulated_gpu.cpp)
  target_link_libraries(ranks_emulated_test PRIVATE ${libraries} dtpack_comm_objects
    dtpack_mpi_objects $<TARGET_NAME_IF_EXISTS:dtpack_nccl_objects> dtpack_emulated)
  if(DTPACK_HAS_NCCL)
    add_library(nccl_double OBJECT nccl_double.cpp nccl_over_mpi.cpp)
    target_include_directories(nccl_double SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
    target_link_libraries(nccl_double PUBLIC dtpack_test_base dtpack_comm_headers)
    target_sources(ranks_emulated_test PRIVATE nccl_double_test.cpp)
    target_link_libraries(ranks_emulated_test PRIVATE nccl_double)
  endif()
endif()

foreach(ranks 1 2 3 4)
  dtpack_add_mpi_test(ranks_test_${ranks} ${ranks} ranks_test)
  if(DTPACK_HAS_CUDA)
    dtpack_add_mpi_test(ranks_emulated_test_${ranks} ${ranks} ranks_emulated_test --gtest_filter=-Host*)
    dtpack_use_cuda_aware_mpi(ranks_test_${ranks} ranks_emulated_test_${ranks})
  endif()
endforeach()
if(DTPACK_HAS_CUDA)
  dtpack_add_mpi_test(ranks_late_context_test 2 ranks_emulated_test --gtest_filter=*BeforeAnyContext*)
  set_tests_properties(ranks_emulated_test_3 ranks_emulated_test_4 PROPERTIES LABELS "mpi;slow")
endif()

# More than eight ranks take other algorithms. The first test splits its ranks in every way.
dtpack_add_mpi_test(ranks_test_17 17 ranks_test --gtest_filter=Host/Scale*:Host/Parts*-*over_mpi)
set_tests_properties(ranks_test_17 PROPERTIES PROCESSORS 2)
if(DTPACK_HAS_CUDA)
  dtpack_add_mpi_test(ranks_emulated_test_9 9 ranks_emulated_test
    --gtest_filter=*/Scale.*/device_staged:Nccl/Scale*)
  set_tests_properties(ranks_emulated_test_9 PROPERTIES PROCESSORS 2)
endif()
