target_sources(dtpack_core PRIVATE
  arrays.cpp
  basic_info.cpp
  compact_list.cpp
  constructors.cpp
  node.cpp
  reach.cpp
  summary.cpp
  text/call.cpp
  text/digit_groups.cpp
  text/lexer.cpp
  text/names.cpp
  text/parse.cpp
  text/print.cpp
  type.cpp
)
