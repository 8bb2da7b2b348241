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
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wstrict-prototypes>")
if(DTPACK_WERROR)
  target_compile_options(dtpack_warnings INTERFACE
    $<$<COMPILE_LANGUAGE:C,CXX>:-Werror> $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

if(DTPACK_SANITIZE)
  set(DTPACK_IS_SANITIZED ON)  # For generator expressions, which a comma would split.
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${DTPACK_SANITIZE};-fno-sanitize-recover=all>"
    $<$<COMPILE_LANGUAGE:CXX>:-fno-omit-frame-pointer>)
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
# SSSE3 would be the SSE4 code again. Sanitised code is slow to compile, so it drops SSE4 too.
if(DTPACK_SANITIZE)
  target_compile_definitions(dtpack_internal INTERFACE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")
else()
  target_compile_definitions(dtpack_internal INTERFACE "HWY_DISABLED_TARGETS=(HWY_SSSE3)")
endif()
target_link_libraries(dtpack_internal INTERFACE dtpack_warnings)
