// The C functions that make a communicator from a dtpack_bootstrap.
#pragma once

#include <stdexcept>
#include <string>

#include "c/comm.hpp"

namespace dtpack::c {

class CallbackBootstrap final : public Bootstrap {
 public:
  explicit CallbackBootstrap(const dtpack_bootstrap* given)
      : callbacks_(read_options(&required(given, "bootstrap"), /*oldest_size=*/32)) {
    if (callbacks_.all_gather == nullptr) refuse_null("the bootstrap's all_gather");
  }

  [[nodiscard]] int rank() const override { return callbacks_.rank; }
  [[nodiscard]] int size() const override { return callbacks_.size; }

  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    const int code = callbacks_.all_gather(callbacks_.context, own.data(), all.data(), own.size());
    if (code == 0) return;
    // It is no dtpack::Error, so that it becomes DTPACK_ERROR_UNEXPECTED as any callback's does.
    throw std::runtime_error("the bootstrap's all_gather returned " + std::to_string(code));
  }

 private:
  dtpack_bootstrap callbacks_;
};

/// Sets `result` to `make(bootstrap, options)`, which is the C++ `call`. If one rank's arguments
/// are refused, all fail.
template <class Make>
dtpack_error_code create_over(const dtpack_bootstrap* bootstrap, const dtpack_comm_options* options,
                              dtpack_comm** result, const char* call, const Make& make,
                              const char* function = __builtin_FUNCTION()) {
  return guarded(
      [&] {
        CallbackBootstrap callbacks(bootstrap);
        CommOptions how;
        const std::exception_ptr cause = failure_of(function, [&] {
          required(result, "result");
          how = comm_options_of(options);
        });
        if (cause) detail::refuse_bootstrap(call, callbacks, cause);
        *result = new dtpack_comm{make(callbacks, how)};
      },
      function);
}

}  // namespace dtpack::c
