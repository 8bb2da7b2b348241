#pragma once

#include "dtpack/window.hpp"

namespace dtpack::detail {

/// A put, get or accumulate that has been checked, and holds data.
struct Access {
  enum class Kind : std::uint8_t { put, get, accumulate };

  Kind kind;
  Op op;
  View local;
  Target target;
  bool is_deferred = true;  ///< Whether its target applies it. Otherwise MPI does.
};

/// An access as its target learns of it at the fence.
struct IncomingAccess {
  int origin;
  Access::Kind kind;
  Op op;
  View view;  ///< Of the target's own window.
  bool is_deferred;
};

}  // namespace dtpack::detail
