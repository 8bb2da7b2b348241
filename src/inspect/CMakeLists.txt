target_sources(dtpack_core PRIVATE
  entry_index.cpp
  fingerprint.cpp
  iov.cpp
  match.cpp
  seek.cpp
  signature.cpp
  slice.cpp
  terms.cpp
  typemap.cpp
)
