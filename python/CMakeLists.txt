# The package is assembled in <build>/python/dtpack. The library, with all its state, is one shared
# object there. MPI and NCCL each have a module of their own, so that importing dtpack needs neither.
option(DTPACK_BUILD_PYTHON "Build the Python package" OFF)
if(NOT DTPACK_BUILD_PYTHON)
  return()
endif()

add_compile_options(${DTPACK_SANITIZER_OPTIONS})

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module GLOBAL)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/dtpack)
set(sources ${CMAKE_CURRENT_SOURCE_DIR}/dtpack)
file(GLOB python_files CONFIGURE_DEPENDS RELATIVE ${sources}
  dtpack/*.py dtpack/torch/*.py dtpack/*.pyi dtpack/py.typed)
file(MAKE_DIRECTORY ${package}/torch)
foreach(name IN LISTS python_files)
  file(CREATE_LINK ${sources}/${name} ${package}/${name} SYMBOLIC)
endforeach()

add_custom_target(dtpack_python)

function(dtpack_add_to_package target)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${package}
    # CMake would pad a run path of the build's own with empty entries, which name the working folder.
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN;${CMAKE_BUILD_RPATH}"
    INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_options(${target} PRIVATE LINKER:--as-needed LINKER:-Bsymbolic-functions)
  install(TARGETS ${target} LIBRARY DESTINATION dtpack COMPONENT python EXCLUDE_FROM_ALL)
  add_dependencies(dtpack_python ${target})
endfunction()

add_library(dtpack_python_library SHARED
  $<TARGET_OBJECTS:dtpack_core>
  $<$<BOOL:${DTPACK_HAS_CUDA}>:$<TARGET_OBJECTS:dtpack_kernels>>
  $<TARGET_OBJECTS:dtpack_comm_objects>)
target_link_libraries(dtpack_python_library PRIVATE
  ${DTPACK_CORE_LIBRARIES} $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)
set_target_properties(dtpack_python_library PROPERTIES OUTPUT_NAME dtpack_python)
dtpack_add_to_package(dtpack_python_library)

function(dtpack_add_python_module name)
  set(target dtpack_python${name})
  nanobind_add_module(${target} NB_DOMAIN dtpack NB_SUPPRESS_WARNINGS NOMINSIZE ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(${target} PRIVATE dtpack_python_library dtpack_internal dtpack_config)
  target_include_directories(${target} SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR} ${MPI_CXX_INCLUDE_DIRS})
  target_compile_definitions(${target} PRIVATE ${MPI_CXX_COMPILE_DEFINITIONS})
  # Sanitised bindings take several times as long to compile if they are optimised.
  target_compile_options(${target} PRIVATE
    $<IF:$<BOOL:${DTPACK_IS_SANITIZED}>,-O0,$<$<CONFIG:Release>:-O2>>)
  dtpack_add_to_package(${target})
endfunction()

dtpack_add_python_module(_core
  csrc/borrowed_array.cpp csrc/call_arguments.cpp csrc/cuda_interface.cpp csrc/dlpack.cpp
  csrc/explanation.cpp csrc/in_flight.cpp csrc/inspection.cpp csrc/module.cpp csrc/moves.cpp
  csrc/opaque_dtypes.cpp csrc/plain_array.cpp csrc/plain_moves.cpp csrc/torch_tensor.cpp
  csrc/types.cpp
  csrc/collectives.cpp csrc/communicator.cpp csrc/dispatch.cpp csrc/dropped_work.cpp
  csrc/exchange.cpp csrc/exchange_arrays.cpp csrc/files.cpp csrc/messages.cpp csrc/patterns.cpp
  csrc/process_group.cpp csrc/refusal.cpp csrc/request.cpp)
# A RUNPATH hides the interpreter's own RPATH, by which conda's Python finds its libstdc++. The
# system's would then be loaded, and be too old for a framework that is imported later.
foreach(target dtpack_python_library dtpack_python_core)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()

if(DTPACK_HAS_MPI)
  dtpack_add_python_module(_mpi csrc/mpi_module.cpp
    $<TARGET_OBJECTS:dtpack_mpi_objects> $<TARGET_OBJECTS:dtpack_mpi_base_objects>)
endif()
if(DTPACK_HAS_NCCL)
  dtpack_add_python_module(_nccl csrc/nccl_module.cpp $<TARGET_OBJECTS:dtpack_nccl_objects>)
  target_link_libraries(dtpack_python_nccl PRIVATE ${NCCL_LIBRARY})
endif()
