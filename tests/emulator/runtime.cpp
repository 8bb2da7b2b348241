#include "emulator/runtime.hpp"

#include <utility>
#include <vector>

#include "emulator/fatal.hpp"

namespace dtpack::emulator {
namespace {

using Callbacks = std::vector<std::function<void()>>;

thread_local cudaError_t last_error = cudaSuccess;
thread_local bool inside_callback = false;
thread_local Callbacks* deferred_by_this_call = nullptr;

}  // namespace

std::mutex& runtime_mutex() { return global<std::mutex>(); }

std::unique_lock<std::mutex> lock_runtime() { return std::unique_lock(runtime_mutex()); }

int& current_device() {
  thread_local int device = 0;
  return device;
}

cudaError_t runtime_call(const std::function<void()>& body) {
  if (inside_callback) fatal("a host function or a user object's destructor called CUDA");

  Callbacks deferred;
  deferred_by_this_call = &deferred;
  cudaError_t status = cudaSuccess;
  try {
    const auto lock = lock_runtime();
    body();
  } catch (cudaError_t error) {
    status = last_error = error;
  }
  deferred_by_this_call = nullptr;

  for (const auto& callback : deferred) run_callback(callback);
  return status;
}

void run_callback(const std::function<void()>& callback) {
  inside_callback = true;
  callback();
  inside_callback = false;
}

void defer_callback(std::function<void()> callback) {
  deferred_by_this_call->push_back(std::move(callback));
}

Counts counts() {
  const auto lock = lock_runtime();
  return global<Counts>();
}

}  // namespace dtpack::emulator

cudaError_t cudaPeekAtLastError() { return dtpack::emulator::last_error; }

cudaError_t cudaGetLastError() { return std::exchange(dtpack::emulator::last_error, cudaSuccess); }
