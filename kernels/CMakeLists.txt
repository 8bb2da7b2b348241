set(sources bin_sort.cu claim.cu direct.cu divide.cu list.cu permute.cu)

add_library(dtpack_kernels OBJECT ${sources})
target_link_libraries(dtpack_kernels PRIVATE dtpack_internal)
# Without fused multiply-add, the device rounds as the host does.
target_compile_options(dtpack_kernels PRIVATE -fmad=false)
target_sources(dtpack PRIVATE $<TARGET_OBJECTS:dtpack_kernels>)

# The tests compile the same files again, as C++ against the emulator.
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(DTPACK_KERNEL_SOURCES ${sources} PARENT_SCOPE)
