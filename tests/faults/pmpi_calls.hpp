// What stands between the interposer and MPI. It fails calls on demand, and counts datatypes.
#pragma once

#include <cstdint>

namespace dtpack::test {

/// It goes up for each that is made or handed out, and down for each that is freed.
[[nodiscard]] std::int64_t live_datatypes();

}  // namespace dtpack::test
