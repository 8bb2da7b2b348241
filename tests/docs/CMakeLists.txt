add_executable(docs_c_test c_api.c)
target_link_libraries(docs_c_test PRIVATE dtpack_shared dtpack_warnings)
add_test(NAME docs_c_test COMMAND docs_c_test)

if(DTPACK_HAS_MPI AND DTPACK_HAS_NCCL)
  add_executable(docs_cpp_test communication_test.cpp moves_test.cpp types_test.cpp)
  target_link_libraries(docs_cpp_test PRIVATE comm_test_main dtpack_test_model dtpack_test_support
    dtpack_comm_objects dtpack_mpi_objects dtpack_nccl_objects nccl_double dtpack_emulated)
  dtpack_add_mpi_test(docs_cpp_test 2 docs_cpp_test)
endif()

if(DTPACK_BUILD_PYTHON AND DTPACK_HAS_MPI)
  dtpack_add_mpi_test(docs_python_test 2 Python::Interpreter
    ${CMAKE_CURRENT_SOURCE_DIR}/run_python_blocks.py)
  set_tests_properties(docs_python_test PROPERTIES ENVIRONMENT "${DTPACK_PYTHON_TEST_ENVIRONMENT}")
endif()

if(DTPACK_BUILD_PYTHON AND DTPACK_BUILD_PROGRAM)
  add_test(NAME docs_pages_test COMMAND Python::Interpreter ${DTPACK_PYTEST} ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(docs_pages_test PROPERTIES
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:$<TARGET_FILE_DIR:dtpack_program>)
endif()
