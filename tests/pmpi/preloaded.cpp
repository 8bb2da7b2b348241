#include "harness.hpp"

namespace dtpack::test {

std::optional<std::int64_t> handled_so_far() { return std::nullopt; }

bool pretend_cuda_awareness() { return false; }

}  // namespace dtpack::test
