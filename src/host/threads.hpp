// Splits a large host move by packed range, and runs the parts on several threads.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "dtpack/executor.hpp"
#include "host/transfer.hpp"

namespace dtpack::host {

/// A smaller part does not repay waking a thread. Tests lower it; no result depends on it.
extern std::int64_t min_part_bytes;

/// The threads that one call may use.
class Threads {
 public:
  Threads() = default;
  /// Refuses a count under 1, whether or not this move would be split.
  Threads(std::string_view call, int count, dtpack::Executor* executor) {
    if (count != 1) take(call, count, executor);
  }

  /// Into how many parts a move of so many bytes is split.
  [[nodiscard]] int parts_for(std::int64_t bytes) const {
    return count_ == 1 ? 1 : count_parts(bytes);
  }

  void run(const detail::Transfer& transfer) const {
    const int parts = parts_for(transfer.end - transfer.begin);
    parts == 1 ? host::run(transfer) : split(transfer, parts);
  }
  void run(const detail::ItemMove& move) const {
    const int parts = parts_for(move.end - move.begin);
    parts == 1 ? host::run(move) : split(move, parts);
  }

  /// Calls `part` for each of several parts, which round as the calling thread does. When all have
  /// ended, it throws what the first to fail, in their order, threw.
  void for_each_part(int parts, const std::function<void(int)>& part) const;

 private:
  void take(std::string_view call, int count, dtpack::Executor* executor);
  [[nodiscard]] int count_parts(std::int64_t bytes) const;
  void split(const detail::Transfer& transfer, int parts) const;
  void split(const detail::ItemMove& move, int parts) const;

  int count_ = 1;
  dtpack::Executor* executor_ = nullptr;
};

}  // namespace dtpack::host
