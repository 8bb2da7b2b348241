#include <array>
#include <dtpack/dtpack.hpp>
#include <iostream>

namespace dt = dtpack;

int main() {
  const std::array data{1, 2, 3, 4, 5};
  std::array<int, 3> packed{};
  dt::pack(dt::View(data.data(), dt::vector(3, 1, 2, dt::int32)), packed);
  try {
    dt::pack(data, packed);
  } catch (const dt::Error& error) {
    if (error.code() != dt::ErrorCode::out_of_range) throw;
    std::cout << packed[0] << ' ' << packed[1] << ' ' << packed[2] << '\n';
  }
}
