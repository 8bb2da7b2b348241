#include "nccl/communicator.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "device/runtime.hpp"
#include "device/streams.hpp"

namespace dtpack::nccl {
namespace {

using detail::fail;

constexpr const char* abort_was_called = "Comm::abort was called";

bool has_failed(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }

std::atomic<bool> is_exiting = false;

struct NotesExit {
  NotesExit() = default;
  NotesExit(const NotesExit&) = delete;
  NotesExit& operator=(const NotesExit&) = delete;
  ~NotesExit() { is_exiting = true; }
};

// `exit` destroys its thread's own objects before any static one. So this, made on the main thread
// as the program starts, also comes before a static Comm that was made later than it.
[[maybe_unused]] const bool watches_main_thread = []() noexcept {
  // A thread that loads the library later may end long before the process does.
  if (gettid() != getpid()) return false;
  thread_local const NotesExit with_the_thread;
  return true;
}();

}  // namespace

void check(std::string_view function, ncclResult_t result) {
  if (!has_failed(result)) return;
  fail(ErrorCode::nccl, function, " failed: ", ncclGetErrorString(result));
}

/// One thread's turn inside NCCL.
class Communicator::Turn {
 public:
  explicit Turn(Communicator& communicator) : communicator_(communicator) {
    communicator_.mutex_.lock();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    communicator_.mutex_.unlock();
    communicator_.abort_if_asked();
  }

 private:
  Communicator& communicator_;
};

Communicator::~Communicator() {
  // Destroying waits for the queued work, which must not outlast the timeout.
  if (watchdog_ && !is_left_ && !is_exiting && std::uncaught_exceptions() <= exceptions_)
    watchdog_->finish();
  watchdog_.reset();
  if (is_aborted_ || is_left_ || is_exiting || !may_end()) return;
  // Destroying waits for the queued work and for the node's other ranks. After a failure that would
  // never end, and during an exception it would keep the handler from running.
  ncclResult_t state = ncclSuccess;
  const bool can_wait = failure_ == nullptr && std::uncaught_exceptions() <= exceptions_ &&
                        ncclCommGetAsyncError(handle_, &state) == ncclSuccess &&
                        state == ncclSuccess;
  can_wait ? ncclCommDestroy(handle_) : ncclCommAbort(handle_);
}

void Communicator::create(int ranks, const ncclUniqueId& id, int rank) {
  static const NotesExit on_any_thread;
  const ncclResult_t result = ncclCommInitRank(&handle_, ranks, id, rank);
  if (has_failed(result)) give_up(ncclGetErrorString(result));
  check("ncclCommInitRank", result);
}

void Communicator::watch(int gpu, const detail::DefaultTimeout& timeout) {
  const device::DeviceGuard guard(gpu);
  watchdog_ = std::make_unique<Watchdog>(gpu, [this, timeout](std::chrono::duration<double> wait) {
    return ends_after(wait, timeout);
  });
}

bool Communicator::ends_after(std::chrono::duration<double> wait,
                              const detail::DefaultTimeout& timeout) {
  const Turn turn(*this);
  if (failure_ != nullptr || is_exiting) return true;
  ncclResult_t state = ncclSuccess;
  if (const ncclResult_t result = ncclCommGetAsyncError(handle_, &state); has_failed(result))
    state = result;
  if (!has_failed(state) && wait < timeout.length) return false;
  const ErrorCode code = has_failed(state) ? ErrorCode::nccl : ErrorCode::timeout;
  const char* const cause = has_failed(state)
                                ? ncclGetErrorString(state)
                                : "its work has not ended within the process group's timeout";
  timeout.before_giving_up(Error(code, std::string("dtpack is giving up an NCCL communicator: ") +
                                           cause + "; the results of its queued calls are wrong"));
  give_up(cause, code);
  return true;
}

bool Communicator::may_end() const noexcept {
  if (!is_owner_ || handle_ == nullptr || device::has_unloaded()) return false;
  // A graph that has been destroyed lets go a little later, on a thread of CUDA's.
  constexpr int patience_ms = 1000;
  for (int waited = 0; waited < patience_ms && held_by_graphs_.use_count() > 1; ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return held_by_graphs_.use_count() == 1;
}

void Communicator::abort() noexcept {
  is_asked_to_abort_ = true;
  abort_if_asked();
}

void Communicator::abort_if_asked() noexcept {
  if (!is_asked_to_abort_) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock) give_up(abort_was_called, ErrorCode::aborted);
}

void Communicator::end_in_mismatch(std::string description) {
  const Turn turn(*this);
  if (failure_ != nullptr) return;
  mismatch_ = std::move(description);
  give_up(mismatch_.c_str(), ErrorCode::mismatch);
}

void Communicator::give_up(const char* cause, ErrorCode code) noexcept {
  if (failure_ != nullptr) return;
  failure_ = cause;
  failure_code_ = code;
  is_aborted_ = may_end();
  if (is_aborted_) ncclCommAbort(handle_);
}

void Communicator::require_healthy(std::string_view call) {
  const Turn turn(*this);
  poll_until_queued(call);
}

void Communicator::poll_until_queued(std::string_view call) {
  while (failure_ == nullptr && !is_asked_to_abort_) {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t result = ncclCommGetAsyncError(handle_, &state);
    if (has_failed(result)) state = result;
    if (state == ncclSuccess) return;
    has_failed(state) ? give_up(ncclGetErrorString(state)) : std::this_thread::yield();
  }
  give_up(abort_was_called, ErrorCode::aborted);
  fail(failure_code_, call, ": ",
       failure_code_ == ErrorCode::nccl ? "the NCCL communicator has failed: " : "", failure_,
       is_aborted_ ? "; the communicator has been aborted"
       : is_owner_ ? "; destroy the communicator's graphs, then drop it"
                   : "; the communicator's owner must call ncclCommAbort");
}

// A failure in a group is fatal for the communicator, and some of the group may have been queued.
void Communicator::enqueue(std::string_view call, Stream stream,
                           const std::function<void()>& calls) {
  const Turn turn(*this);
  poll_until_queued(call);
  if (is_owner_ && device::is_capturing(stream)) {
    device::give_to_graph(stream, [&] { return held_by_graphs_; });
  }
  check("ncclGroupStart", ncclGroupStart());
  try {
    calls();
  } catch (...) {
    // An open group would swallow the thread's later calls.
    const ncclResult_t result = ncclGroupEnd();
    give_up(has_failed(result) ? ncclGetErrorString(result) : "it refused an earlier call");
    throw;
  }
  if (const ncclResult_t result = ncclGroupEnd(); has_failed(result)) {
    give_up(ncclGetErrorString(result));
  }
  poll_until_queued(call);
  if (watchdog_ && !device::is_capturing(stream)) watchdog_->note_work(stream);
}

void Communicator::synchronize(std::string_view call, Stream stream) {
  require_healthy(call);
  while (!device::is_idle(stream)) {
    require_healthy(call);
    std::this_thread::yield();
  }
  require_healthy(call);
}

}  // namespace dtpack::nccl
