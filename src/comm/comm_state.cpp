#include "comm/comm_state.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "comm/tuning.hpp"

namespace dtpack::detail {

/// Polls a Comm's host operations while there are any, and sleeps otherwise.
class ProgressThread {
 public:
  explicit ProgressThread(const CommState& comm) : thread_([this, &comm] { run(comm); }) {}
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread() {
    set(is_ending_);
    thread_.join();
  }

  void wake() noexcept { set(has_news_); }

 private:
  void set(bool& flag) noexcept {
    const std::lock_guard lock(mutex_);
    flag = true;
    changed_.notify_one();
  }

  void run(const CommState& comm) {
    while (wait_for_news()) {
      // It naps between bursts, since it may share its core with the caller's computation.
      for (std::int64_t passes = 1; !comm.is_in_a_wait() && drive_in_background(comm); ++passes) {
        if (passes % tuning::background_burst == 0)
          std::this_thread::sleep_for(tuning::background_nap);
      }
    }
  }

  bool wait_for_news() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return has_news_ || is_ending_; });
    has_news_ = false;
    return !is_ending_;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  bool has_news_ = false;
  bool is_ending_ = false;
  std::thread thread_;
};

bool Backend::takes_as_datatype(std::string_view call, const View& /*view*/, Route route) const {
  if (route != Route::datatype) return false;
  fail(ErrorCode::unsupported, call,
       ": only MPI has datatypes, so this Comm cannot take that route");
}

CommState::CommState(std::shared_ptr<Backend> backend, const CommOptions& options)
    : backend_(std::move(backend)),
      messenger_(backend_->messenger()),
      stream_library_(backend_->stream_library()),
      options_(options) {
  // A stream moves on by itself.
  if (!options.progress_thread || stream_library_ != nullptr) return;
  if (!capabilities().is_thread_safe) {
    fail(ErrorCode::unsupported,
         "Comm: progress_thread needs MPI_THREAD_MULTIPLE; ask for that level in MPI_Init_thread");
  }
  progress_thread_ = std::make_unique<ProgressThread>(*this);
}

CommState::~CommState() {
  maker_.leak_if_forked(progress_thread_);
  maker_.leak_if_forked(backend_);
}

void CommState::fail_as_aborted(std::string_view call) {
  fail(ErrorCode::aborted, call, ": the Comm has been aborted");
}

void CommState::fail_without_messages(std::string_view call) {
  fail(ErrorCode::unsupported, call, ": this Comm has only collectives and exchanges");
}

Tags& CommState::begin_collective(std::string_view call) {
  require_usable(call);
  Tags& tags = backend_->begin_collective(call);
  tags_.store(&tags, std::memory_order_release);
  backend_->require_healthy(call);
  free_abandoned(*this);
  return tags;
}

void CommState::note_dropped_failure(const std::exception_ptr& cause) noexcept {
  const std::lock_guard lock(dropped_failure_mutex_);
  if (!has_dropped_failure_.exchange(true)) dropped_failure_ = cause;
}

void CommState::fail_for_dropped_work(std::string_view call) {
  const std::lock_guard lock(dropped_failure_mutex_);
  has_dropped_failure_ = false;
  try {
    std::rethrow_exception(std::exchange(dropped_failure_, nullptr));
  } catch (const Error& error) {
    fail(error.code(), call,
         ": earlier work failed, and was dropped without a wait: ", error.what());
  }
}

void CommState::abort() {
  if (is_aborted_.exchange(true)) return;
  if (Tags* const tags = tags_.load()) tags->note_abort();
  fail_in_flight(*this, []() noexcept {
    try {
      fail_as_aborted("wait");
    } catch (...) {
      return std::current_exception();
    }
  });
  backend_->abort();
}

void CommState::note_new_work() noexcept {
  if (progress_thread_) progress_thread_->wake();
}

}  // namespace dtpack::detail
