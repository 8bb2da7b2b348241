# Somebody else's project. It takes dtpack from the git repository REPOSITORY, or else as installed.
cmake_minimum_required(VERSION 3.25)
set(LANGUAGES C CXX CACHE STRING "C, or C and CXX")
project(user LANGUAGES ${LANGUAGES})

if(REPOSITORY)
  # [doc]
  include(FetchContent)
  FetchContent_Declare(dtpack GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(dtpack)
  # [/doc]
else()
  find_package(dtpack 0.1 REQUIRED COMPONENTS ${COMPONENTS})
endif()

function(add_program source library)
  string(REPLACE . _ name ${source})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${library})
endfunction()

add_program(pack.c dtpack::dtpack)
if("CXX" IN_LIST LANGUAGES)
  add_program(pack.cpp dtpack::dtpack)
  if(TARGET dtpack::mpi)
    add_program(ranks.cpp dtpack::mpi)
  endif()
endif()
if(TARGET dtpack::nccl)
  add_program(nccl.c dtpack::nccl)
endif()
