target_sources(dtpack_core PRIVATE
  combiner.cpp
  dense_arithmetic.cpp
  gather.cpp
  lockstep.cpp
  pieces.cpp
  segments.cpp
  shuffle.cpp
  strategies.cpp
  strided.cpp
  transfer.cpp
  transpose.cpp
)
