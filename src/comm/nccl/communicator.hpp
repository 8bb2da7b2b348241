#pragma once

#include <nccl.h>

#include <functional>
#include <memory>
#include <string_view>

#include "dtpack/memory.hpp"

namespace dtpack::nccl {

/// Throws if an NCCL call failed. One that is still in progress has not.
void check(std::string_view function, ncclResult_t result);

#define DTPACK_NCCL_CALL(function, ...) ::dtpack::nccl::check(#function, function(__VA_ARGS__))

/// An NCCL communicator, blocking or not, and its failures. Like NCCL's own, it is for one thread
/// at a time.
class Communicator {
 public:
  Communicator(ncclComm_t handle, bool is_owner) : handle_(handle), is_owner_(is_owner) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  [[nodiscard]] ncclComm_t get() const { return handle_; }

  /// Waits until NCCL has queued all that it was given, and throws any failure since the last
  /// call. After one, the communicator is of no more use, so an owned one is aborted.
  void require_healthy(std::string_view call) const;
  /// Makes `calls` as one NCCL group. When it returns, they are on `stream`.
  void enqueue(std::string_view call, Stream stream, const std::function<void()>& calls) const;
  /// Waits for `stream`, unless NCCL fails first.
  void synchronize(std::string_view call, Stream stream) const;

 private:
  /// NCCL ends a communicator only after every graph that uses it, and blocks until then.
  [[nodiscard]] bool may_end() const { return is_owner_ && held_by_graphs_.use_count() == 1; }

  ncclComm_t handle_;
  bool is_owner_;
  mutable ncclResult_t failure_ = ncclSuccess;
  mutable bool is_aborted_ = false;
  std::shared_ptr<const void> held_by_graphs_ = std::make_shared<char>();
};

}  // namespace dtpack::nccl
