target_sources(dtpack_core PRIVATE codec.cpp external32.cpp on_host.cpp outline.cpp swapped_type.cpp)
