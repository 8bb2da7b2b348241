#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <string_view>

#include "comm/backend.hpp"
#include "comm/forks.hpp"

namespace dtpack::detail {

class ProgressThread;

/// What the copies of a Comm share. Every operation in flight keeps it alive.
class CommState : public std::enable_shared_from_this<CommState> {
 public:
  CommState(std::shared_ptr<Backend> backend, const CommOptions& options);
  CommState(const CommState&) = delete;
  CommState& operator=(const CommState&) = delete;
  ~CommState();

  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] const Backend::Capabilities& capabilities() const {
    return backend_->capabilities();
  }
  [[nodiscard]] int rank() const { return backend_->rank(); }
  [[nodiscard]] int size() const { return backend_->size(); }
  [[nodiscard]] const CommOptions& options() const { return options_; }
  /// Null unless the transfers are queued on a stream. Otherwise the host drives them.
  [[nodiscard]] StreamLibrary* stream_library() const { return stream_library_; }

  /// The backend's, or that of the Comm over whose ranks this one was made.
  [[nodiscard]] std::optional<CartesianGrid> cartesian_grid(std::string_view call) const {
    return inherited_grid_ ? inherited_grid_ : backend_->cartesian_grid(call);
  }
  void inherit_grid(std::optional<CartesianGrid> grid) { inherited_grid_ = std::move(grid); }

  [[nodiscard]] const std::optional<DefaultTimeout>& timeout() const { return timeout_; }
  /// It comes before the first call.
  void set_timeout(const DefaultTimeout& timeout) {
    backend_->watch_queued_work(timeout_.emplace(timeout));
  }

  [[nodiscard]] bool is_aborted() const { return is_aborted_.load(std::memory_order_relaxed); }
  /// Refuses an aborted Comm.
  void require_usable(std::string_view call) const {
    if (is_aborted()) fail_as_aborted(call);
  }
  [[nodiscard]] bool has_messages() const { return messenger_ != nullptr; }
  /// Refuses an aborted Comm, and a backend without messages.
  [[nodiscard]] Messenger& messenger(std::string_view call) const {
    require_usable(call);
    if (messenger_ == nullptr) fail_without_messages(call);
    return *messenger_;
  }
  [[nodiscard]] Tags& begin_collective(std::string_view call);

  /// Keeps the failure of work that was dropped before its owner had asked.
  void note_dropped_failure(const std::exception_ptr& cause) noexcept;
  /// Throws that failure, once. A collective does so as its own refusal, so that all ranks throw.
  void raise_dropped_failure(std::string_view call) {
    if (has_dropped_failure()) fail_for_dropped_work(call);
  }
  [[nodiscard]] bool has_dropped_failure() const {
    return has_dropped_failure_.load(std::memory_order_relaxed);
  }

  void abort();
  /// Wakes the progress thread, if there is one.
  void note_new_work() noexcept;
  /// A wait drives the operations itself, so meanwhile that thread sleeps.
  void begin_wait() noexcept {
    if (progress_thread_) ++waits_;
  }
  /// Says whether that thread is in charge again.
  [[nodiscard]] bool end_wait() noexcept { return progress_thread_ && --waits_ == 0; }
  [[nodiscard]] bool is_in_a_wait() const noexcept { return waits_ > 0; }

 private:
  [[noreturn]] static void fail_as_aborted(std::string_view call);
  [[noreturn]] void fail_for_dropped_work(std::string_view call);
  [[noreturn]] static void fail_without_messages(std::string_view call);

  std::shared_ptr<Backend> backend_;
  Messenger* messenger_;
  StreamLibrary* stream_library_;
  CommOptions options_;
  std::optional<CartesianGrid> inherited_grid_;
  std::optional<DefaultTimeout> timeout_;
  std::atomic<Tags*> tags_ = nullptr;  ///< From its first collective on.
  std::atomic<bool> is_aborted_ = false;
  std::atomic<bool> has_dropped_failure_ = false;
  std::mutex dropped_failure_mutex_;  ///< Any thread may drop a request.
  std::exception_ptr dropped_failure_;
  std::atomic<int> waits_ = 0;
  std::unique_ptr<ProgressThread> progress_thread_;
  MakingProcess maker_;
};

struct CommAccess {
  [[nodiscard]] static CommState& state(const Comm& comm) { return *comm.state_; }
  [[nodiscard]] static Comm make(std::shared_ptr<Backend> backend,
                                 const CommOptions& options = {}) {
    return Comm(std::make_shared<CommState>(std::move(backend), options));
  }
  /// Enlists the operation, if there is one.
  [[nodiscard]] static Request request(OperationPtr operation) noexcept;
  [[nodiscard]] static const Operation* operation(const Request& request) {
    return request.operation_.get();
  }
  /// For a request that only polls will end: its views are then free as soon as it is over.
  static void disown(Request& request) noexcept;
  /// Ends a request as an exception would: without waiting for a peer. Its `wait` throws `aborted`.
  static void abandon(Request& request) noexcept;
};

}  // namespace dtpack::detail
