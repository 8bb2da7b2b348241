if(NOT DTPACK_BUILD_PYTHON)
  return()
endif()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
# The list of outcomes at the end is what scripts/test counts.
set(DTPACK_PYTEST -m pytest -p no:cacheprovider --disable-plugin-autoload
  -q --color=no -rpsfE --no-fold-skipped)
set(DTPACK_PYTHON_TEST_ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python OMP_NUM_THREADS=1
  ${DTPACK_PYTHON_SANITIZER_ENVIRONMENT})
if(DTPACK_HAS_MPI)
  # mpi4py's wheels take whichever MPI they are shown.
  list(GET MPI_CXX_LIBRARIES 0 libmpi)
  list(APPEND DTPACK_PYTHON_TEST_ENVIRONMENT MPI4PY_LIBMPI=${libmpi})
endif()
set(DTPACK_PYTEST ${DTPACK_PYTEST} PARENT_SCOPE)
set(DTPACK_PYTHON_TEST_ENVIRONMENT ${DTPACK_PYTHON_TEST_ENVIRONMENT} PARENT_SCOPE)

# Adds the tests for one process and those for two ranks, with the pytest arguments that follow.
function(dtpack_add_pytest_runs name labels environment)
  list(APPEND environment ${DTPACK_PYTHON_TEST_ENVIRONMENT}
    HYPOTHESIS_STORAGE_DIRECTORY=${CMAKE_CURRENT_BINARY_DIR}/hypothesis)
  add_test(NAME ${name}_test
    COMMAND Python::Interpreter ${DTPACK_PYTEST} ${here}
      --ignore ${here}/ranks --ignore ${here}/jobs --ignore ${here}/torchrun
      --ignore ${here}/torchrun_jobs ${ARGN})
  set_tests_properties(${name}_test PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600
    LABELS "${labels}")
  if(NOT DTPACK_HAS_MPI)
    return()
  endif()
  list(APPEND environment DTPACK_TEST_MPIS=${PROJECT_SOURCE_DIR}/build/mpi)
  dtpack_add_mpi_test(${name}_ranks_test 2 Python::Interpreter ${DTPACK_PYTEST} ${here}/ranks ${ARGN})
  set_tests_properties(${name}_ranks_test PROPERTIES ENVIRONMENT "${environment}")
  set_property(TEST ${name}_ranks_test APPEND PROPERTY LABELS ${labels})
endfunction()

function(dtpack_add_python_tests name environment)
  dtpack_add_pytest_runs(${name} "" "${environment}" --quick ${ARGN})
  dtpack_add_pytest_runs(${name}_full slow "${environment}" ${ARGN})
endfunction()

dtpack_add_python_tests(python "")

function(dtpack_add_torchrun_tests name labels)
  add_test(NAME ${name}_test COMMAND Python::Interpreter -m support.torchrun 4
    ${DTPACK_PYTEST} ${here}/torchrun ${ARGN})
  add_test(NAME ${name}_jobs_test COMMAND Python::Interpreter
    ${DTPACK_PYTEST} ${here}/torchrun_jobs ${ARGN})
  set_tests_properties(${name}_test ${name}_jobs_test PROPERTIES WORKING_DIRECTORY ${here}
    ENVIRONMENT "${DTPACK_PYTHON_TEST_ENVIRONMENT}" LABELS "${labels}" TIMEOUT 1200 PROCESSORS 2)
endfunction()
dtpack_add_torchrun_tests(python_torchrun "" --quick)
dtpack_add_torchrun_tests(python_torchrun_full slow)

if(DTPACK_HAS_MPI)
  # These start ranks of their own, and need none of the frameworks that conftest.py imports.
  add_test(NAME python_jobs_test COMMAND Python::Interpreter ${DTPACK_PYTEST} --noconftest ${here}/jobs)
  set(environment ${DTPACK_PYTHON_TEST_ENVIRONMENT}
    DTPACK_TEST_CMAKE=${CMAKE_COMMAND} DTPACK_TEST_MPIEXEC=${MPIEXEC_EXECUTABLE})
  set_tests_properties(python_jobs_test PROPERTIES
    ENVIRONMENT "${environment}" LABELS mpi TIMEOUT 600 PROCESSORS 2)
  dtpack_add_mpi_test(python_patterns_full_test 7 Python::Interpreter
    ${here}/jobs/programs.py patterns_in_full)
  set_tests_properties(python_patterns_full_test PROPERTIES ENVIRONMENT "${environment}")
  set_property(TEST python_patterns_full_test APPEND PROPERTY LABELS slow)
endif()

if(DTPACK_HAS_CUDA)
  # The package's library again, on the emulator. The tests load it first, in the other's place.
  add_library(dtpack_python_emulated SHARED
    $<$<TARGET_EXISTS:dtpack_comm_objects>:$<TARGET_OBJECTS:dtpack_comm_objects>>)
  target_link_libraries(dtpack_python_emulated PRIVATE dtpack_emulated)
  set_target_properties(dtpack_python_emulated PROPERTIES
    OUTPUT_NAME dtpack_python
    LINKER_LANGUAGE CXX
    LINK_LIBRARY_OVERRIDE "WHOLE_ARCHIVE,dtpack_emulated,dtpack_emulator")
  if(DTPACK_HAS_NCCL AND DTPACK_HAS_MPI)
    # The double of NCCL, under NCCL's name, beside it.
    add_library(dtpack_python_nccl_double SHARED $<TARGET_OBJECTS:nccl_double>)
    target_link_libraries(dtpack_python_nccl_double PRIVATE
      dtpack_test_model dtpack_test_support dtpack_python_emulated MPI::MPI_CXX)
    set_target_properties(dtpack_python_nccl_double PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
  endif()
  if(DTPACK_HAS_NCCL)
    # The same for the ranks of one process, which needs no MPI.
    add_library(dtpack_python_nccl_alone SHARED
      ../ranks/nccl_double.cpp ../ranks/nccl_in_one_process.cpp)
    target_include_directories(dtpack_python_nccl_alone SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    target_link_libraries(dtpack_python_nccl_alone PRIVATE
      dtpack_test_model dtpack_test_support dtpack_python_emulated)
    set_target_properties(dtpack_python_nccl_alone PROPERTIES OUTPUT_NAME nccl SOVERSION 2
      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/without_mpi)
  endif()
  dtpack_add_python_tests(python_emulated
    DTPACK_TEST_EMULATOR=$<TARGET_FILE:dtpack_python_emulated> -m gpu)
endif()
