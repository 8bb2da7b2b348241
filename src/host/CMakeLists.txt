target_sources(dtpack_core PRIVATE
  gather.cpp
  segments.cpp
  shuffle.cpp
  strategies.cpp
  strided.cpp
  transfer.cpp
  transpose.cpp
)
