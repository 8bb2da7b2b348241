#pragma once

#include <gtest/gtest.h>
#include <pthread.h>

#include <cstddef>
#include <functional>

namespace dtpack::test {

/// What docs/limits.md says that the deepest type needs. Unoptimised and sanitised frames are
/// larger.
inline constexpr std::size_t stated_stack_bytes = DTPACK_IS_OPTIMISED ? 1 << 20 : 16 << 20;

inline void on_stated_stack(std::function<void()> work, std::size_t bytes = stated_stack_bytes) {
  const auto run = [](void* function) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(function))());
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_t thread{};
  ASSERT_EQ(pthread_attr_init(&attributes), 0);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, bytes), 0);
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace dtpack::test
