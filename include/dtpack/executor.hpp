#pragma once

#include <functional>

namespace dtpack {

/// The caller's threads, on which a large host move runs in parts.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Calls `part` once for each number from 0 to `parts` - 1, on any threads and in any order, and
  /// returns when all the calls have. `part` never throws, and never waits for another part.
  virtual void run(int parts, const std::function<void(int)>& part) = 0;
};

}  // namespace dtpack
