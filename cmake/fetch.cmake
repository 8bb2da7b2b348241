# Highway, DLPack and CLI11: the installed package, or else a pinned release.
include(FetchContent)
cmake_policy(SET CMP0135 NEW)

# Unpacks a release into <name>_SOURCE_DIR, without running its own CMake files.
macro(dtpack_fetch name url sha256)
  message(STATUS "dtpack: ${name} is not installed; using the pinned release")
  FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
endmacro()

find_package(hwy 1.0.3 CONFIG QUIET)
if(NOT TARGET hwy::hwy AND NOT TARGET hwy)
  dtpack_fetch(highway https://github.com/google/highway/archive/refs/tags/1.0.3.tar.gz
    566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e)
  # It becomes part of dtpack's own files, and is not installed.
  set(HWY_FORCE_STATIC_LIBS ON CACHE BOOL "Build Highway as an archive")
  set(HWY_ENABLE_TESTS OFF CACHE BOOL "Build Highway's tests")
  add_subdirectory(${highway_SOURCE_DIR} ${highway_BINARY_DIR} EXCLUDE_FROM_ALL SYSTEM)
endif()
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT DLPACK_INCLUDE_DIR)
  dtpack_fetch(dlpack https://github.com/dmlc/dlpack/archive/refs/tags/v1.3.tar.gz
    f3d567f885f6c142183afc91a58873b31d0e0b36faa2e45c232b98c74596404f)
  set(DLPACK_INCLUDE_DIR ${dlpack_SOURCE_DIR}/include)
endif()

if(DTPACK_BUILD_PROGRAM)
  find_package(CLI11 2.1 CONFIG QUIET)
  if(NOT TARGET CLI11::CLI11)
    dtpack_fetch(cli11 https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz
      26291377e892ba0e5b4972cdfd4a2ab3bf53af8dac1f4ea8fe0d1376b625c8cb)
    add_library(CLI11::CLI11 INTERFACE IMPORTED)
    target_include_directories(CLI11::CLI11 INTERFACE ${cli11_SOURCE_DIR}/include)
  endif()
endif()
