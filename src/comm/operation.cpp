#include "comm/operation.hpp"

#include <algorithm>
#include <shared_mutex>
#include <utility>

#include "base/fail.hpp"
#include "base/process_wide.hpp"
#include "base/quietly.hpp"
#include "comm/comm_state.hpp"
#include "comm/tuning.hpp"

namespace dtpack::detail {
namespace {

using Clock = std::chrono::steady_clock;

thread_local void (*interrupt_check)() = nullptr;
thread_local std::weak_ptr<const void> abandoned_sends;

std::shared_ptr<const void> abandoned_sends_token() {
  std::shared_ptr<const void> token = abandoned_sends.lock();
  if (!token) abandoned_sends = token = std::make_shared<char>();
  return token;
}

bool share_a_library(const CommState& a, const CommState& b) {
  const void* const library = a.capabilities().library;
  return &a == &b || (library != nullptr && library == b.capabilities().library);
}

}  // namespace

/// The enlisted operations of the process. A driver takes an operation's lock only by `try_lock`
/// while it holds the lists' lock, so an owner can always take it out and then wait for the driver.
class InFlight {
 public:
  /// A circle, whose head is the next to be driven.
  struct Ring {
    Operation* head = nullptr;
    std::atomic<std::int64_t> size = 0;
  };

  static InFlight& instance() { return process_wide<InFlight>(); }

  Ring& ring_of(const Operation& operation) {
    return operation.kind_ == Operation::Kind::message ? messages : schedules;
  }

  void add(Ring& ring, Operation& operation) noexcept {
    const std::lock_guard lock(mutex_);
    if (ring.head == nullptr) ring.head = operation.previous_ = &operation;
    operation.next_ = ring.head;
    operation.previous_ = ring.head->previous_;
    operation.previous_->next_ = &operation;
    ring.head->previous_ = &operation;
    ring.size.store(ring.size + 1, std::memory_order_relaxed);
  }

  void remove(Operation& operation) noexcept {
    const std::lock_guard lock(mutex_);
    unlink(ring_of(operation), operation);
  }

  /// Gives the ring's head to `act` if it `suits`, and says whether it suits and is still in
  /// flight.
  template <class Suits, class Act>
  bool visit_next(Ring& ring, const Suits& suits, const Act& act) noexcept {
    if (ring.size.load(std::memory_order_relaxed) == 0) return false;
    std::unique_lock lock(mutex_);
    if (ring.head == nullptr) return false;
    Operation& operation = *std::exchange(ring.head, ring.head->next_);
    if (!suits(operation)) return false;
    const std::unique_lock own(operation.mutex_, std::try_to_lock);
    if (!own) return true;
    lock.unlock();
    if (!operation.is_over()) act(operation);
    if (!operation.is_over()) return true;
    remove(operation);
    return false;
  }

  void drive(const CommState& comm) noexcept {
    const auto suits = [&](const Operation& operation) {
      return operation.thread_ == std::this_thread::get_id() ||
             (!operation.on_gpu_ && share_a_library(comm, operation.comm()));
    };
    for (Ring* ring : {&schedules, &messages}) visit_next(*ring, suits, poll_if_possible);
  }

  bool drive_in_background(const CommState& comm) noexcept {
    const auto suits = [&](const Operation& one) { return &one.comm() == &comm && !one.on_gpu_; };
    for (Ring* ring : {&schedules, &messages}) {
      for (std::int64_t left = ring->size; left > 0; --left)
        visit_next(*ring, suits, poll_if_possible);
    }
    return has_any(suits);
  }

  void fail_all(const CommState& comm, std::exception_ptr (*make_cause)() noexcept) noexcept {
    const auto suits = [&](const Operation& operation) { return &operation.comm() == &comm; };
    while (has_any(suits)) {
      for (Ring* ring : {&schedules, &messages}) {
        for (std::int64_t left = ring->size; left > 0; --left)
          visit_next(*ring, suits, [&](Operation& operation) { operation.end_with(make_cause()); });
      }
      std::this_thread::yield();
    }
  }

  void free_abandoned(const CommState& comm) noexcept {
    std::int64_t misses = 0;
    for (std::int64_t left = abandoned.size; left > 0 && misses < tuning::most_abandoned_misses;
         --left) {
      std::unique_lock lock(mutex_);
      if (abandoned.head == nullptr) return;
      Operation* const operation = std::exchange(abandoned.head, abandoned.head->next_);
      if (!share_a_library(comm, operation->comm())) continue;
      unlink(abandoned, *operation);
      lock.unlock();
      if (!destroy_when_sent(operation)) ++misses;
    }
  }

  /// Says whether that is now.
  bool destroy_when_sent(Operation* operation) noexcept {
    if (operation->is_abandoned_ && operation->is_sending()) {
      add(abandoned, *operation);
      return false;
    }
    delete operation;
    return true;
  }

  Ring messages;
  Ring schedules;
  Ring abandoned;  ///< It owns these.
  std::shared_mutex background;

 private:
  static void poll_if_possible(Operation& operation) {
    if (quietly([&] { operation.require_pollable(); })) operation.poll_once();
  }

  template <class Suits>
  bool has_any(const Suits& suits) noexcept {
    const std::lock_guard lock(mutex_);
    for (const Ring* ring : {&schedules, &messages}) {
      const Operation* operation = ring->head;
      for (std::int64_t left = ring->size; left > 0; --left, operation = operation->next_) {
        if (suits(*operation)) return true;
      }
    }
    return false;
  }

  static void unlink(Ring& ring, Operation& operation) noexcept {
    if (operation.next_ == nullptr) return;
    if (ring.head == &operation)
      ring.head = operation.next_ == &operation ? nullptr : operation.next_;
    operation.previous_->next_ = operation.next_;
    operation.next_->previous_ = operation.previous_;
    operation.previous_ = operation.next_ = nullptr;
    ring.size.store(ring.size - 1, std::memory_order_relaxed);
  }

  std::mutex mutex_;
};

Operation::Operation(CommState& comm, std::string_view call, Kind kind, bool on_gpu)
    : comm_(comm.shared_from_this()), call_(call), kind_(kind), on_gpu_(on_gpu) {}

void Operation::enlist() noexcept {
  // A stream needs nobody to drive it, and orders the work on its views.
  if (is_abandoned_ || comm_->stream_library() != nullptr) return;
  views_in_use_.hold();
  if (is_over()) return;
  is_shared_ = true;
  thread_ = std::this_thread::get_id();
  InFlight& in_flight = InFlight::instance();
  in_flight.add(in_flight.ring_of(*this), *this);
  comm_->note_new_work();
}

void Operation::delist() noexcept {
  if (std::exchange(is_shared_, false)) {
    InFlight::instance().remove(*this);
    const std::lock_guard wait_for_a_driver(mutex_);
  }
  views_in_use_.release();
}

void Operation::disown() noexcept {
  const auto lock = lock_if_shared();
  is_disowned_ = true;
  if (is_over()) views_in_use_.release();
}

std::unique_lock<std::mutex> Operation::lock_if_shared() {
  return is_shared_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
}

void Operation::poll_once() noexcept {
  try {
    comm_->require_usable(call_);
    status_ = poll();
    if (is_disowned_ && status_) views_in_use_.release();
  } catch (...) {
    end_with(std::current_exception());
  }
}

void Operation::end_with(std::exception_ptr cause) noexcept {
  failure_ = std::move(cause);
  is_abandoned_ = true;
  abandon();
  views_in_use_.release();
}

bool Operation::advance() {
  const auto lock = lock_if_shared();
  if (is_over()) return true;
  require_pollable();
  poll_once();
  return is_over();
}

Status Operation::outcome() {
  delist();
  if (failure_) {
    is_failure_known_ = true;
    std::rethrow_exception(failure_);
  }
  if (!status_) detail::fail(ErrorCode::aborted, call_, ": it has been abandoned");
  return *status_;
}

Status Operation::wait(const WaitOptions& options) {
  if (advance()) return outcome();
  Waiter waiter(*comm_, call_, options.timeout);
  do {
    try {
      waiter.pause();
    } catch (...) {
      // The caller of an aborted Comm may free the views at once.
      if (comm_->is_aborted()) fail(std::current_exception());
      throw;
    }
  } while (!advance());
  return outcome();
}

std::optional<Status> Operation::test() {
  if (advance()) return outcome();
  drive_in_flight(*comm_);
  return std::nullopt;
}

void Operation::withdraw() {
  const auto lock = lock_if_shared();
  if (is_over()) return;
  if (!is_receive()) {
    detail::fail(ErrorCode::unsupported,
                 "cancel: only a receive can be cancelled, and none over NCCL, but this ", call_,
                 " is still in flight; wait for it, or abort the Comm");
  }
  static_cast<void>(cancel());
}

void Operation::fail(std::exception_ptr cause) noexcept {
  delist();
  if (!is_over()) end_with(std::move(cause));
}

void Operation::restart() {
  status_.reset();
  failure_ = nullptr;
  is_failure_known_ = false;
  is_abandoned_ = false;
  exceptions_ = std::uncaught_exceptions();
}

void DropOperation::operator()(Operation* operation) const noexcept {
  operation->delist();
  const bool is_unwinding = std::uncaught_exceptions() > operation->exceptions_;
  const bool was_failure_known = operation->is_failure_known_;
  if (!operation->is_over() &&
      (is_unwinding || !(operation->cancel() || quietly([&] { operation->wait(); }))))
    operation->fail(nullptr);
  if (operation->failure_ && !is_unwinding && !was_failure_known)
    operation->comm_->note_dropped_failure(operation->failure_);
  if (operation->is_abandoned_)
    quietly([&] { operation->abandoned_token_ = abandoned_sends_token(); });
  InFlight::instance().destroy_when_sent(operation);
}

Waiter::Waiter(CommState& comm, std::string_view call,
               std::optional<std::chrono::duration<double>> timeout)
    : comm_(comm), call_(call), timeout_(timeout), is_default_(!timeout) {
  if (is_default_ && comm.timeout()) timeout_ = comm.timeout()->length;
  if (timeout_) start_ = Clock::now();
  comm.begin_wait();
}

Waiter::~Waiter() {
  const InFlight& in_flight = InFlight::instance();
  if (comm_.end_wait() && in_flight.messages.size + in_flight.schedules.size > 0)
    comm_.note_new_work();
}

void Waiter::pause() {
  comm_.require_usable(call_);
  if (timeout_ && !(Clock::now() - start_ < *timeout_)) {
    fail(ErrorCode::timeout, call_, ": it has not ended within ", timeout_->count(),
         is_default_ ? " s, which is the process group's timeout" : " s, and is still in flight");
  }
  const bool is_long = comm_.backend().rest() || ++pauses_ > tuning::polls_before_yielding;
  if (is_long || pauses_ % tuning::polls_for_each_drive == 0) drive_in_flight(comm_);
  if (!is_long) return;
  std::this_thread::yield();
  if (interrupt_check == nullptr) return;
  const Clock::time_point now = Clock::now();
  if (last_interrupt_check_ == Clock::time_point()) last_interrupt_check_ = now;
  if (now - last_interrupt_check_ < tuning::interrupt_period) return;
  last_interrupt_check_ = now;
  interrupt_check();
}

Interruptible::Interruptible(void (*check)()) : outer_(std::exchange(interrupt_check, check)) {}
Interruptible::~Interruptible() { interrupt_check = outer_; }

bool may_block_in_library(const CommState& comm) noexcept {
  return InFlight::instance().schedules.size.load(std::memory_order_relaxed) == 0 &&
         !comm.capabilities().is_thread_safe && interrupt_check == nullptr;
}

void drive_in_flight(const CommState& comm) noexcept { InFlight::instance().drive(comm); }

void require_unused(const CommState& comm, const ViewsInUse& views) {
  if (!views.meets_held()) return;
  // The holder may be disowned, and lack only a poll to be over.
  InFlight& in_flight = InFlight::instance();
  for (std::int64_t left =
           std::max(in_flight.messages.size.load(), in_flight.schedules.size.load());
       left > 0; --left)
    in_flight.drive(comm);
  views.require_free();
}

bool drive_in_background(const CommState& comm) noexcept {
  const std::shared_lock polling(InFlight::instance().background);
  return InFlight::instance().drive_in_background(comm);
}

void wait_for_background_polls() noexcept {
  const std::lock_guard none_polls(InFlight::instance().background);
}

void fail_in_flight(const CommState& comm, std::exception_ptr (*make_cause)() noexcept) noexcept {
  InFlight::instance().fail_all(comm, make_cause);
}

void free_abandoned(const CommState& comm) noexcept { InFlight::instance().free_abandoned(comm); }

std::weak_ptr<const void> take_abandoned_sends() noexcept { return std::move(abandoned_sends); }

Request CommAccess::request(OperationPtr operation) noexcept {
  Request request;
  if (operation) operation->enlist();
  request.operation_ = std::move(operation);
  return request;
}

void CommAccess::disown(Request& request) noexcept {
  if (request.operation_) request.operation_->disown();
}

void CommAccess::abandon(Request& request) noexcept {
  if (request.operation_) request.operation_->fail(nullptr);
}

}  // namespace dtpack::detail

namespace dtpack {

Request::Request() noexcept = default;
Request::Request(Request&& other) noexcept = default;
Request& Request::operator=(Request&& other) noexcept = default;
Request::~Request() = default;

Status Request::wait(const WaitOptions& options) {
  if (!operation_) return status_;
  status_ = operation_->wait(options);
  // One that is still on its stream keeps its event.
  if (operation_->is_complete()) operation_.reset();
  return status_;
}

std::optional<Status> Request::test() {
  if (!operation_) return status_;
  const std::optional<Status> status = operation_->test();
  if (status) {
    status_ = *status;
    operation_.reset();
  }
  return status;
}

bool Request::cancel() {
  if (!operation_) return false;
  operation_->withdraw();
  // A receive that has got a message names its sender.
  const bool is_receive = operation_->is_receive();
  return wait().peer == no_peer && is_receive;
}

}  // namespace dtpack
