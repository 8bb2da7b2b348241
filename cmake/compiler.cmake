set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Inside a project that has no build type, dtpack is still optimised.
add_compile_options("$<$<AND:$<CONFIG:>,$<COMPILE_LANGUAGE:CXX>>:-O3;-DNDEBUG>")

add_library(dtpack_warnings INTERFACE)
target_compile_options(dtpack_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wconversion;-Wno-sign-conversion>"
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wstrict-prototypes>"
  # Data that was only copied is compared exactly.
  "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-Wall;-Wextra;-Wno-compare-reals>")
if(DTPACK_WERROR)
  target_compile_options(dtpack_warnings INTERFACE
    $<$<COMPILE_LANGUAGE:C,CXX>:-Werror> $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>
    $<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-Werror>)
endif()

# SSSE3 would be the SSE4 code again. The other two have vectors of a fixed width but no size, which
# cannot go in an array.
set(unwanted_targets HWY_SSSE3|HWY_SVE_256|HWY_SVE2_128)

# Each folder that is to be sanitised adds these.
set(DTPACK_SANITIZER_OPTIONS "")
if(DTPACK_SANITIZE)
  set(DTPACK_IS_SANITIZED ON)  # For generator expressions, which a comma would split.
  # Sanitised code is slow to compile, so it is optimised less and leaves out the SSE4 kernels.
  set(DTPACK_SANITIZER_OPTIONS -fsanitize=${DTPACK_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer -O1 -g1 -UNDEBUG
    -UHWY_DISABLED_TARGETS "-DHWY_DISABLED_TARGETS=(${unwanted_targets}|HWY_SSE4)")
  if(DTPACK_SANITIZE STREQUAL "thread")
    # It looks at what threads share, for which one SIMD target is enough.
    list(APPEND DTPACK_SANITIZER_OPTIONS -O0 -DHWY_COMPILE_ONLY_STATIC)
  endif()
  list(TRANSFORM DTPACK_SANITIZER_OPTIONS REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:\\0>")
  add_link_options(-fsanitize=${DTPACK_SANITIZE})
endif()

# What every piece of dtpack compiles with.
add_library(dtpack_internal INTERFACE)
target_include_directories(dtpack_internal INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_compile_options(dtpack_internal INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>
  # Without fused multiply-add, every CPU and the GPU round alike.
  $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)
target_compile_definitions(dtpack_internal INTERFACE "HWY_DISABLED_TARGETS=(${unwanted_targets})")
target_link_libraries(dtpack_internal INTERFACE dtpack_warnings)
