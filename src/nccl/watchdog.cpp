#include "nccl/watchdog.hpp"

#include <utility>

#include "base/quietly.hpp"
#include "device/capture.hpp"
#include "device/runtime.hpp"

namespace dtpack::nccl {

Watchdog::Watchdog(int gpu, std::function<bool(std::chrono::duration<double>)> is_over)
    : gpu_(gpu), is_over_(std::move(is_over)), thread_([this] {
        // A failure of CUDA's reaches the caller through its own next call.
        detail::quietly([this] { run(); });
      }) {}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  ends_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Watchdog::finish() {
  {
    const std::lock_guard lock(mutex_);
    is_finishing_ = true;
  }
  ends_.notify_one();
  thread_.join();
}

void Watchdog::note_work(Stream stream) {
  const device::DeviceGuard guard(gpu_);
  const std::lock_guard lock(mutex_);
  latest_.record(stream);
  has_latest_ = true;
}

void Watchdog::run() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds period{100};
  bool is_watching = false;
  Clock::time_point since;
  std::unique_lock lock(mutex_);
  while (!is_ending_ && (!is_finishing_ || is_watching || has_latest_)) {
    ends_.wait_for(lock, is_finishing_ ? std::chrono::milliseconds(1) : period);
    if (!is_watching && !has_latest_) continue;
    if (device::has_unloaded()) return;
    const device::DeviceGuard guard(gpu_);
    // Asking after an event would otherwise spoil another thread's capture.
    const device::RelaxedCapture relaxed;
    if (is_watching && !watched_.is_reached()) {
      lock.unlock();
      if (is_over_(Clock::now() - since)) return;
      lock.lock();
      continue;
    }
    is_watching = std::exchange(has_latest_, false);
    std::swap(watched_, latest_);
    since = Clock::now();
  }
}

}  // namespace dtpack::nccl
