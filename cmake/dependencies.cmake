include(CheckLanguage)

# Sets DTPACK_HAS_<name>, and says so when an optional dependency is left out.
function(dtpack_use name found consequence)
  if(NOT DTPACK_${name})
    set(found FALSE)
    message(STATUS "dtpack: ${name} is turned off; ${consequence}")
  elseif(found)
    message(STATUS "dtpack: found ${name}")
  elseif(DTPACK_${name} STREQUAL "AUTO")
    message(STATUS "dtpack: ${name} was not found and is left out; ${consequence}")
  else()
    message(FATAL_ERROR "dtpack: DTPACK_${name} is ${DTPACK_${name}}, but ${name} was not found")
  endif()
  set(DTPACK_HAS_${name} ${found} PARENT_SCOPE)
endfunction()

find_package(Threads REQUIRED)
include(cmake/fetch.cmake)

if(DTPACK_CUDA)
  find_package(CUDAToolkit 12.1 QUIET)
  if(CUDAToolkit_FOUND AND NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
endif()
dtpack_use(CUDA "${CUDAToolkit_FOUND}" "only host memory works")
if(DTPACK_HAS_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Machine code for the H100, and PTX that the driver compiles for any other GPU.
    set(CMAKE_CUDA_ARCHITECTURES 75-virtual 90-real)
  endif()
  enable_language(CUDA)
  # CMake 3.25.1 knows no C++20 flag for nvcc.
  if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
endif()

if(DTPACK_NCCL AND DTPACK_HAS_CUDA)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    set(NCCL_FOUND TRUE)
  endif()
endif()
dtpack_use(NCCL "${NCCL_FOUND}" "nothing that needs it is built")

# Its target is not used, since that would put the flag on every file.
if(DTPACK_OPENMP)
  find_package(OpenMP QUIET COMPONENTS CXX)
endif()
dtpack_use(OPENMP "${OpenMP_CXX_FOUND}" "host threads need the caller's executor")

# What dtpack_core's objects need wherever they are linked, besides a CUDA runtime.
set(DTPACK_CORE_LIBRARIES hwy::hwy Threads::Threads)
if(DTPACK_HAS_OPENMP)
  list(APPEND DTPACK_CORE_LIBRARIES ${OpenMP_CXX_LIBRARIES})
endif()

if(DTPACK_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
dtpack_use(MPI "${MPI_CXX_FOUND}" "Comm and the MPI conversions are not built")

# For scripts/test, which builds all that uses MPI several times over, and times none of it.
if(DTPACK_HAS_MPI AND DTPACK_UNOPTIMISED_MPI)
  set_property(TARGET MPI::MPI_CXX APPEND PROPERTY INTERFACE_COMPILE_OPTIONS -O0)
endif()

# Only what includes the generated header sees it, so the rest compiles alike in every build folder.
foreach(name CUDA MPI NCCL)
  set(DTPACK_WITH_${name} ${DTPACK_HAS_${name}})
endforeach()
configure_file(cmake/config.h.in include/dtpack/config.h)
add_library(dtpack_config INTERFACE)
target_include_directories(dtpack_config INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
