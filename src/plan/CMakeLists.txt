target_sources(dtpack_core PRIVATE table.cpp)
