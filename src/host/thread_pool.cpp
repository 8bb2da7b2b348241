#include "host/thread_pool.hpp"

#include <hwy/cache_control.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "base/quietly.hpp"
#include "host/affinity.hpp"

namespace dtpack::host {
namespace {

/// Waking a sleeping thread takes as long as a small part, so one stays awake between the moves of
/// a series.
constexpr std::chrono::milliseconds spin_time{1};

/// A thread that always runs the part with one index, whose data thus stays in its cache.
class alignas(64) Worker {
 public:
  Worker(int index, const Affinity& affinity) : index_(index), thread_([this] { serve(); }) {
    affinity.apply_to(thread_.native_handle());
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { enter(State::ending); }

  void offer(const std::function<void(int)>& part) {
    part_ = &part;
    enter(State::offered);
  }
  /// Says whether the thread had not begun the part, which it then never will.
  bool withdraw() { return leave_offered_for(State::idle); }
  void wait_until_idle() const { wait_while(State::running); }

 private:
  enum class State : std::int32_t { idle, offered, running, ending };  // NOLINT(*-enum-size): futex

  void serve() {
    while (state_ != State::ending) {
      wait_while(State::idle);
      if (!leave_offered_for(State::running)) continue;
      (*part_)(index_);
      enter(State::idle);
    }
  }

  void enter(State state) {
    state_ = state;
    state_.notify_all();
  }

  bool leave_offered_for(State state) {
    State expected = State::offered;
    return state_ == expected && state_.compare_exchange_strong(expected, state);
  }

  void wait_while(State state) const {
    using Clock = std::chrono::steady_clock;
    constexpr int polls_between_yields = 256;
    for (const auto start = Clock::now(); Clock::now() - start < spin_time;) {
      for (int i = 0; i < polls_between_yields; ++i) {
        if (state_ != state) return;
        hwy::Pause();
      }
      // The thread that this one waits for may need its core.
      std::this_thread::yield();
    }
    state_.wait(state);
  }

  std::atomic<State> state_ = State::idle;
  const std::function<void(int)>* part_ = nullptr;
  int index_;
  std::jthread thread_;
};

struct ThreadPool {
  Affinity affinity = Affinity::for_children();
  int cores = affinity.cores();
  std::vector<std::unique_ptr<Worker>> workers;
};

thread_local bool has_pool_ended = false;

struct PoolOwner {
  std::unique_ptr<ThreadPool> pool;

  PoolOwner() = default;
  PoolOwner(const PoolOwner&) = delete;
  PoolOwner& operator=(const PoolOwner&) = delete;
  ~PoolOwner() { has_pool_ended = true; }
};

thread_local PoolOwner pool_owner;

/// A forked child has none of its parent's other threads, and so must not join them.
void forget_workers() {
  if (has_pool_ended || !pool_owner.pool) return;
  for (std::unique_ptr<Worker>& worker : pool_owner.pool->workers)
    static_cast<void>(worker.release());  // NOLINT(*-unused-return-value)
  pool_owner.pool.reset();
}

/// Null in a destructor that runs after the thread's pool has gone.
ThreadPool* own_pool() {
  if (has_pool_ended) return nullptr;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, forget_workers);
  if (!pool_owner.pool) pool_owner.pool = std::make_unique<ThreadPool>();
  return pool_owner.pool.get();
}

}  // namespace

int pool_cores() {
  const ThreadPool* const pool = own_pool();
  return pool != nullptr ? pool->cores : 1;
}

void run_on_pool(int parts, const std::function<void(int)>& part) {
  std::span<const std::unique_ptr<Worker>> workers;
  if (ThreadPool* const pool = own_pool()) {
    // If the system has no more threads to give, the calling one does their parts.
    detail::quietly([&] {
      for (auto index = static_cast<int>(pool->workers.size()) + 1; index < parts; ++index)
        pool->workers.push_back(std::make_unique<Worker>(index, pool->affinity));
    });
    workers =
        std::span(pool->workers).first(std::min<std::size_t>(pool->workers.size(), parts - 1));
  }
  for (const auto& worker : workers) worker->offer(part);
  for (int i = 0; i < parts; ++i) {
    if (i == 0 || i > std::ssize(workers) || workers[i - 1]->withdraw()) part(i);
  }
  for (const auto& worker : workers) worker->wait_until_idle();
}

}  // namespace dtpack::host
