#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "device/streams.hpp"

namespace dtpack::nccl {

/// Notices queued work that does not end, while the host may be blocked in CUDA on its account.
///
/// NCCL runs a communicator's work in order, so two events do: one behind the work that is being
/// watched, and one behind the latest. When the first is reached, the second takes its place.
class Watchdog {
 public:
  /// While work is queued, a thread gives `is_over` the time for which the watched work has been,
  /// several times a second. It ends when that says so.
  Watchdog(int gpu, std::function<bool(std::chrono::duration<double>)> is_over);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Comes after each piece of work that is queued outside a capture.
  void note_work(Stream stream);

  /// Ends it once the queued work has ended, or `is_over` has said so.
  void finish();

 private:
  void run();

  int gpu_;
  std::function<bool(std::chrono::duration<double>)> is_over_;
  std::mutex mutex_;
  std::condition_variable ends_;
  device::Event watched_;
  device::Event latest_;
  bool has_latest_ = false;
  bool is_finishing_ = false;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace dtpack::nccl
