if(DTPACK_BUILD_PYTHON)
  add_test(NAME report_test COMMAND Python::Interpreter -m pytest ${CMAKE_CURRENT_SOURCE_DIR}
    -q --color=no -rpsfE -p no:cacheprovider WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/bench)
endif()
