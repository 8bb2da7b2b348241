target_sources(dtpack_core PRIVATE explain.cpp plan_text.cpp)
