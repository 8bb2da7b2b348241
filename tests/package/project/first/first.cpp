// [doc]
#include <dtpack/dtpack.hpp>
#include <iostream>
#include <vector>

int main() {
  const std::vector<int> matrix{1, 2, 3, 4, 5, 6};  // 3 x 2
  std::vector<int> column(3);
  dtpack::pack(dtpack::View(matrix.data(), dtpack::vector(3, 1, 2, dtpack::int32)), column);
  std::cout << column[0] << ' ' << column[1] << ' ' << column[2] << '\n';  // 1 3 5
}
// [/doc]
