#include "host/threads.hpp"

#include <algorithm>
#include <cfenv>
#include <exception>
#include <vector>

#include "base/fail.hpp"
#include "host/cuts.hpp"
#include "host/thread_pool.hpp"
#include "plan/repeats.hpp"

namespace dtpack::host {

std::int64_t min_part_bytes = 128 << 10;

namespace {

/// Where one element may be written twice, the result depends on the order. Atomics allow that, and
/// so do run-time indices.
bool must_keep_order(const detail::ItemMove& move) {
  if (move.operation.atomic) return true;
  bool may_repeat = false;
  const auto examine = [&](const detail::Operand& destination) {
    const std::int64_t bytes = std::min(destination.nest.bytes, move.end - move.begin);
    may_repeat = may_repeat || (destination.selection != nullptr &&
                                !indices_differ(*destination.selection, bytes));
  };
  if (move.items_are_source) {
    examine(move.other);
  } else {
    move.items.for_each([&](const detail::MoveItem& item) { examine(item.operand); });
  }
  return may_repeat;
}

}  // namespace

void Threads::take(std::string_view call, int count, dtpack::Executor* executor) {
  if (count < 1) {
    detail::fail(ErrorCode::invalid_argument, call, ": threads is ", count,
                 "; it must be at least 1");
  }
  count_ = count;
  executor_ = executor;
}

int Threads::count_parts(std::int64_t bytes) const {
  const auto parts = static_cast<int>(std::clamp<std::int64_t>(bytes / min_part_bytes, 1, count_));
  return parts == 1 || executor_ != nullptr ? parts : std::min(parts, pool_cores());
}

void Threads::for_each_part(int parts, const std::function<void(int)>& part) const {
  std::vector<std::exception_ptr> failures(parts);
  std::fenv_t callers_mode;
  std::fegetenv(&callers_mode);
  const std::function<void(int)> guarded = [&](int index) {
    std::fenv_t own_mode;
    std::fegetenv(&own_mode);
    std::fesetenv(&callers_mode);
    try {
      part(index);
    } catch (...) {
      failures[index] = std::current_exception();
    }
    std::fesetenv(&own_mode);
  };
  executor_ != nullptr ? executor_->run(parts, guarded) : run_on_pool(parts, guarded);
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

void Threads::split(const detail::Transfer& transfer, int parts) const {
  const Cuts cuts = cuts_of(transfer, parts);
  // The parts fill the cache together.
  Tuning tuning = default_tuning;
  tuning.streaming_min_bytes /= parts;
  for_each_part(parts, [&](int i) {
    if (cuts[i] == cuts[i + 1]) return;
    host::run({transfer.direction, transfer.nest, transfer.memory,
               transfer.packed + (cuts[i] - transfer.begin), cuts[i], cuts[i + 1]},
              tuning);
  });
}

void Threads::split(const detail::ItemMove& move, int parts) const {
  if (must_keep_order(move)) return host::run(move);
  const Cuts cuts = cuts_of(move, parts);
  for_each_part(parts, [&](int i) {
    if (cuts[i] == cuts[i + 1]) return;
    host::run(detail::ItemMove{move.items, move.other, move.items_are_source, move.operation,
                               cuts[i], cuts[i + 1], move.weights});
  });
}

}  // namespace dtpack::host
