# The executable that links this supplies dtpack itself, with or without the emulator.
add_library(dtpack_test_model STATIC arithmetic.cpp model.cpp random_types.cpp twin.cpp)
target_link_libraries(dtpack_test_model PUBLIC dtpack_test_base)
set_target_properties(dtpack_test_model PROPERTIES DTPACK_IS_HOT ON)
# It alone needs dtpack_test_support, so a program that has no use for it does not.
set_source_files_properties(arithmetic.cpp PROPERTIES UNITY_GROUP arithmetic)
