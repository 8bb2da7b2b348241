# The loops get every advantage that a user's own build could give them.
set_source_files_properties(plain_loops.cpp shapes.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-march=native")
add_executable(host_bench accumulate.cpp build.cpp indices.cpp main.cpp pack.cpp plain_loops.cpp
  scaling.cpp shapes.cpp spellings.cpp threads.cpp transfer.cpp transpose.cpp)
target_link_libraries(host_bench PRIVATE
  dtpack_native_datatype dtpack_race dtpack_workloads dtpack_runtime)

# As a test it shows that dtpack, the loops and the native datatypes agree, on the quick races.
set(quick ^workload/.*/unpack ^sum/[^h] ^indices cached small /triangle/pack ^build/regular
  ^spelling ^batch ^repeats)
list(JOIN quick | quick)
add_test(NAME host_bench COMMAND host_bench --verify_only --benchmark_filter=${quick})
set_tests_properties(host_bench PROPERTIES
  TIMEOUT 300 ENVIRONMENT "OMPI_MCA_btl=self;OMPI_MCA_ess_singleton_isolated=1")
