#pragma once

#include <unistd.h>

#include <new>
#include <utility>

namespace dtpack::detail {

/// Tells the process that has made an object from a forked child, which has none of its threads.
class MakingProcess {
 public:
  /// In a child, takes `owner` over for good, since its destructor would wait for those threads.
  template <class Owner>
  void leak_if_forked(Owner& owner) const noexcept {
    // NOLINTNEXTLINE(*-NewDeleteLeaks)
    if (getpid() != process_) static_cast<void>(new (std::nothrow) Owner(std::move(owner)));
  }

 private:
  pid_t process_ = getpid();
};

}  // namespace dtpack::detail
