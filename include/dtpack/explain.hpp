// How dtpack would move a layout. Explaining compiles the plan, but moves and uploads nothing, and
// needs no GPU.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "dtpack/memory.hpp"
#include "dtpack/type.hpp"
#include "dtpack/view.hpp"

namespace dtpack {

/// The texts are for people to read, and may change from one version to the next.
struct Explanation {
  std::string plan;  ///< A line for each loop and table, outermost first; long lists are cut.
  std::string host_strategy;
  std::string device_strategy;
  std::int64_t table_bytes = 0;  ///< Of the plan's tables; 0 for a regular layout.

  // From `Comm::explain`. `pack` and `unpack` never stage.
  std::string route;  ///< How the data reaches MPI, and why.
  std::int64_t staging_bytes = 0;
  Memory staging_memory = Memory::host;
  /// Whether collectives and exchanges use it, or why not. It is empty over NCCL.
  std::string shared_memory{};

  [[nodiscard]] std::string to_string() const;
};

/// For a pack or unpack of all of `view`, with a packed buffer that is aligned to 16 bytes.
[[nodiscard]] Explanation explain(const View& view);
/// The same for `count` repetitions of `type` at an address that is aligned to 16 bytes.
[[nodiscard]] Explanation explain(const Type& type, std::int64_t count = 1);

std::ostream& operator<<(std::ostream& out, const Explanation& explanation);

}  // namespace dtpack
