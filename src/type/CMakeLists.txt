target_sources(dtpack_core PRIVATE
  arrays.cpp
  basic_info.cpp
  constructors.cpp
  node.cpp
  summary.cpp
  type.cpp
)
