#pragma once

#include <nccl.h>

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "comm/backend.hpp"
#include "device/scratch.hpp"
#include "dtpack/error.hpp"
#include "dtpack/memory.hpp"
#include "nccl/watchdog.hpp"

static_assert(NCCL_VERSION_CODE >= NCCL_VERSION(2, 14, 0), "dtpack needs NCCL 2.14 or later");

namespace dtpack::nccl {

/// Throws if an NCCL call failed. One that is still in progress has not.
void check(std::string_view function, ncclResult_t result);

#define DTPACK_NCCL_CALL(function, ...) ::dtpack::nccl::check(#function, function(__VA_ARGS__))

/// An NCCL communicator, blocking or not, and its failures. It lets one thread at a time into
/// NCCL, so that any other may ask after its health or abort it.
class Communicator {
 public:
  /// One that is still to be created, and is then owned.
  Communicator() = default;
  explicit Communicator(ncclComm_t borrowed) : handle_(borrowed), is_owner_(false) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  /// Ends an owned one together with the other ranks. It waits for none of them during an
  /// exception, when it aborts, or at exit, when it leaves the communicator to the system.
  ~Communicator();

  /// On the current GPU. It is collective.
  void create(int ranks, const ncclUniqueId& id, int rank);
  /// From now on, work that is queued on `gpu` and fails or is overdue ends it, even if nobody
  /// asks.
  void watch(int gpu, const detail::DefaultTimeout& timeout);
  /// Makes the destructor act as it does at exit.
  void leave() noexcept { is_left_ = true; }

  [[nodiscard]] ncclComm_t get() const { return handle_; }
  [[nodiscard]] bool is_owner() const { return is_owner_; }

  /// Waits until NCCL has queued all that it was given, and throws any failure since the last
  /// call. After one, the communicator is of no more use, so an owned one is aborted.
  void require_healthy(std::string_view call);
  /// Makes `calls` as one NCCL group. When it returns, they are on `stream`.
  void enqueue(std::string_view call, Stream stream, const std::function<void()>& calls);
  /// Waits for `stream`, unless NCCL fails first.
  void synchronize(std::string_view call, Stream stream);

  /// Ends it as a failure does. NCCL must not be aborted while a thread is inside it, so then that
  /// thread does so when it comes out.
  void abort() noexcept;
  /// The same because the ranks' calls differ. Later calls throw `mismatch`, with `description`.
  void end_in_mismatch(std::string description);

 private:
  class Turn;

  /// NCCL ends a communicator only after every graph that uses it, and blocks until then.
  [[nodiscard]] bool may_end() const noexcept;
  void abort_if_asked() noexcept;
  [[nodiscard]] bool ends_after(std::chrono::duration<double> wait,
                                const detail::DefaultTimeout& timeout);
  // These need `mutex_`.
  void give_up(const char* cause, ErrorCode code = ErrorCode::nccl) noexcept;
  void poll_until_queued(std::string_view call);

  device::KeepCudaScratch while_its_kernels_may_wait_;
  ncclComm_t handle_ = nullptr;
  bool is_owner_ = true;
  std::mutex mutex_;
  std::atomic<bool> is_asked_to_abort_ = false;
  const char* failure_ = nullptr;
  ErrorCode failure_code_ = ErrorCode::nccl;
  std::string mismatch_;
  bool is_aborted_ = false;
  std::atomic<bool> is_left_ = false;
  int exceptions_ = std::uncaught_exceptions();
  std::shared_ptr<const void> held_by_graphs_ = std::make_shared<char>();
  std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace dtpack::nccl
