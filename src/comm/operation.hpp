// Work in flight between ranks, and how it moves on. No thread of dtpack's is needed for that:
// whoever waits for one operation drives the others too, since a peer may need any of them before
// it can serve this one.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <thread>

#include "comm/views_in_use.hpp"
#include "dtpack/comm.hpp"

namespace dtpack::detail {

/// A message or a schedule. It is polled to its end, and never waits for a peer itself. It has one
/// owner, but once it is `enlist`ed other threads may poll it too, one at a time.
class Operation {
 public:
  enum class Kind : std::uint8_t {
    message,   ///< The library moves it by itself, inside any of the library's calls.
    schedule,  ///< Its later steps begin only when it is polled.
  };

  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  [[nodiscard]] CommState& comm() const { return *comm_; }
  [[nodiscard]] std::string_view call() const { return call_; }

  /// Lets other waits drive it, and `Comm::abort` find it. It is for one that outlasts its call.
  void enlist() noexcept;

  /// Those that it holds from `enlist` on, until its owner has its outcome or it is abandoned. That
  /// does not depend on how soon it completes, so a mistake is refused at any size.
  [[nodiscard]] ViewsInUse& views_in_use() { return views_in_use_; }
  /// For an owner that will not wait for it. Its views are then free as soon as it is over.
  void disown() noexcept;

  /// It stays so until `wait` or `test` has given its status or its own failure.
  [[nodiscard]] bool is_enlisted() const { return is_shared_; }

  /// Polls it once, and says whether it is over, well or badly.
  bool advance();
  [[nodiscard]] bool is_complete() const { return status_.has_value(); }

  /// These are Request's. After a failure they throw it again.
  virtual Status wait(const WaitOptions& options = {});
  [[nodiscard]] std::optional<Status> test();
  /// Whether it is a receive that the library can withdraw.
  [[nodiscard]] virtual bool is_receive() const noexcept { return false; }
  /// Asks the library to withdraw a receive, which must still be waited for.
  void withdraw();

  /// Ends it without waiting for a peer. Its owner gets `cause` from then on.
  void fail(std::exception_ptr cause) noexcept;

 protected:
  /// `call` is a literal. `on_gpu` keeps other threads from it, since a stream may be a thread's
  /// own.
  Operation(CommState& comm, std::string_view call, Kind kind, bool on_gpu = false);

  /// Does all that needs no waiting for a peer, and gives the status if it is then complete. If it
  /// throws, the operation is over, and `abandon` follows.
  [[nodiscard]] virtual std::optional<Status> poll() = 0;
  /// Throws if it cannot be polled just now, as when its stream is being captured. It then stays
  /// in flight.
  virtual void require_pollable() const {}
  /// Ends its receives, so that nothing is written afterwards. Its sends may go on.
  virtual void abandon() noexcept = 0;
  /// After that: whether a send may still read its memory. If so, it is destroyed only later.
  [[nodiscard]] virtual bool is_sending() noexcept { return false; }
  /// When its owner drops it in flight, and not by an exception. Says whether that has ended it, as
  /// cancelling does a receive. Otherwise it is waited for.
  [[nodiscard]] virtual bool cancel() noexcept { return false; }

  void set_on_gpu(bool on_gpu) { on_gpu_ = on_gpu; }
  /// For one that is over, and is to run again.
  void restart();

 private:
  friend struct DropOperation;
  friend class InFlight;

  [[nodiscard]] bool is_over() const { return status_ || is_abandoned_; }
  [[nodiscard]] std::unique_lock<std::mutex> lock_if_shared();
  // These two need that lock.
  void poll_once() noexcept;
  void end_with(std::exception_ptr cause) noexcept;
  [[nodiscard]] Status outcome();
  void delist() noexcept;

  std::shared_ptr<CommState> comm_;
  std::string_view call_;
  Kind kind_;
  bool on_gpu_;
  int exceptions_ = std::uncaught_exceptions();
  std::optional<Status> status_;
  bool is_abandoned_ = false;
  std::exception_ptr failure_;
  bool is_failure_known_ = false;                ///< To its owner.
  std::shared_ptr<const void> abandoned_token_;  ///< See `take_abandoned_sends`.

  ViewsInUse views_in_use_;
  bool is_disowned_ = false;

  bool is_shared_ = false;  ///< Its owner has enlisted it, and so must take `mutex_`.
  std::mutex mutex_;
  std::thread::id thread_;
  Operation* previous_ = nullptr;  ///< These two are null unless it is in a list.
  Operation* next_ = nullptr;
};

using OperationPtr = std::unique_ptr<Operation, DropOperation>;

/// One call's waiting, between the polls of what it waits for.
class Waiter {
 public:
  Waiter(CommState& comm, std::string_view call,
         std::optional<std::chrono::duration<double>> timeout = std::nullopt);
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter();

  /// Drives other operations a little, and yields the core once the wait is long.
  /// @throws Error `timeout` or `aborted`, and whatever the thread's `Interruptible` does.
  void pause();

 private:
  CommState& comm_;
  std::string_view call_;
  std::optional<std::chrono::duration<double>> timeout_;
  bool is_default_;  ///< Whether any timeout is the Comm's own.
  std::chrono::steady_clock::time_point start_;
  std::chrono::steady_clock::time_point last_interrupt_check_;
  std::int64_t pauses_ = 0;
};

template <class IsDone>
void wait_until(CommState& comm, std::string_view call, const IsDone& is_done) {
  if (is_done()) return;
  Waiter waiter(comm, call);
  do waiter.pause();
  while (!is_done());
}

/// Drives one message and one schedule, each in its turn, so that its cost does not grow with their
/// number.
void drive_in_flight(const CommState& comm) noexcept;

/// Refuses views that share bytes with those of an operation in flight, unless both only read.
void require_unused(const CommState& comm, const ViewsInUse& views);
inline void require_unused(const CommState& comm, std::string_view call, Views sources,
                           Views destinations) {
  if (ViewsInUse::are_all_free()) return;
  ViewsInUse views;
  views.set(call, sources, destinations);
  require_unused(comm, views);
}

/// While one lives, this thread's long waits call `check` every few milliseconds. It may throw to
/// end the wait, as Python does for Ctrl-C. A request then stays in flight, and a blocking call
/// abandons its work.
class Interruptible {
 public:
  explicit Interruptible(void (*check)());
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

 private:
  void (*outer_)();
};

/// Whether a call may simply block inside its library, since nothing else could need its thread: no
/// schedule is in flight, no Interruptible lives, and no other thread can abort the Comm.
[[nodiscard]] bool may_block_in_library(const CommState& comm) noexcept;

/// Fails all of a Comm's operations in flight. Each gets an exception of its own, since their
/// owners may be several threads.
void fail_in_flight(const CommState& comm, std::exception_ptr (*make_cause)() noexcept) noexcept;

/// Drives a Comm's host operations, for its progress thread. Says whether any is left.
bool drive_in_background(const CommState& comm) noexcept;

/// Returns when no progress thread is still in a poll that it began before this call.
void wait_for_background_polls() noexcept;

/// Destroys abandoned operations whose sends have ended. Its cost does not grow with the number of
/// the others, at which it looks in turn.
void free_abandoned(const CommState& comm) noexcept;

/// A token that expires when the abandoned operations that this thread has dropped, since it last
/// asked, no longer read their views. It is for a layer that owns the views' memory.
[[nodiscard]] std::weak_ptr<const void> take_abandoned_sends() noexcept;

}  // namespace dtpack::detail
