target_sources(dtpack_core PRIVATE
  arrays.cpp
  basic_info.cpp
  call.cpp
  compact_list.cpp
  constructors.cpp
  lexer.cpp
  names.cpp
  node.cpp
  parse.cpp
  print.cpp
  reach.cpp
  summary.cpp
  type.cpp
)
