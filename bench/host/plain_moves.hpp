// What a plain loop does with each block: `move(first, count)`.
#pragma once

#include <cstddef>
#include <cstring>

namespace dtpack::bench {

using Index = std::ptrdiff_t;

struct Pack {
  std::byte* packed;

  template <class T>
  void operator()(const T* block, Index count) {
    std::memcpy(packed, block, count * sizeof(T));
    packed += count * sizeof(T);
  }
};

struct Unpack {
  const std::byte* packed;

  template <class T>
  void operator()(T* block, Index count) {
    std::memcpy(block, packed, count * sizeof(T));
    packed += count * sizeof(T);
  }
};

template <class T>
T* as(std::byte* data) {
  return reinterpret_cast<T*>(data);
}

}  // namespace dtpack::bench
