target_sources(dtpack_core PRIVATE
  aliasing.cpp
  batch.cpp
  copy.cpp
  executor.cpp
  general.cpp
  indices.cpp
  pack.cpp
  packed_list.cpp
  tensor.cpp
  typing.cpp
  validate.cpp
  validated.cpp
  view.cpp
)
