target_sources(dtpack_core PRIVATE
  affinity.cpp cuts.cpp fields.cpp direct_copy.cpp item_move.cpp routine.cpp strategies.cpp
  thread_pool.cpp threads.cpp tiles.cpp transfer.cpp)

function(dtpack_add_apart flags)
  target_sources(dtpack_core PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} TARGET_DIRECTORY dtpack_core PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_FLAGS "${flags}")
endfunction()

# Highway compiles a file once for each target, by having it include itself.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # One stray 512-bit instruction lowers the clock of some CPUs for a millisecond.
  set(move_flags -mprefer-vector-width=256)
endif()
# Older versions of Highway leave out the target for Ice Lake and Zen 4 unless it is asked for.
dtpack_add_apart("${move_flags} -DHWY_WANT_AVX3_DL"
  channels.cpp compress.cpp gather.cpp segments.cpp shuffle.cpp strided.cpp transpose.cpp)
dtpack_add_apart("" combiner.cpp dense_arithmetic.cpp)

if(DTPACK_SANITIZE)
  # Their hundreds of small or unrolled loops would take minutes to optimise.
  set_source_files_properties(channels.cpp combiner.cpp transpose.cpp
    TARGET_DIRECTORY dtpack_core PROPERTIES COMPILE_OPTIONS -O0)
endif()
