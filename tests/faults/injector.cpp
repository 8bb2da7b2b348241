#include "injector.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <initializer_list>
#include <memory>

#include "device/runtime.hpp"
#include "emulator/faults.hpp"

namespace dtpack::test {
namespace {

std::atomic<std::int64_t> allocator_blocks = 0;

bool is_one_of(std::string_view call, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return call.find(part) != call.npos; });
}

Duty duty_unless(bool may_ignore) { return may_ignore ? Duty::may_ignore : Duty::report; }

class FailingAllocator final : public Allocator {
  void* allocate(std::size_t bytes, Memory memory) override {
    // After one failure, dtpack frees its caches and asks again.
    if (injector.fails(Fault::allocator, "allocate", duty_unless(!injector.persists)))
      return nullptr;
    void* block =
        memory == Memory::host ? std::malloc(bytes) : device::cuda_allocate(bytes, memory);
    ++allocator_blocks;
    return block;
  }
  void deallocate(void* block, std::size_t /*bytes*/, Memory memory) noexcept override {
    --allocator_blocks;
    memory == Memory::host ? std::free(block) : device::cuda_free(block, memory);
  }
};

emulator::Verdict judge_cuda_call(std::string_view call) {
  const bool frees = is_one_of(call, {"deallocate", "Destroy"});
  const bool serves_destructors =
      is_one_of(call, {"CaptureMode", "cudaGetDevice(", "cudaSetDevice", "cudaEventRecord"});
  if (!injector.fails(Fault::cuda, call, duty_unless(frees || serves_destructors))) return {};
  // When a wait fails, what it waited for no longer runs.
  return {cudaErrorUnknown, frees || is_one_of(call, {"Synchronize"})};
}

}  // namespace

bool Injector::fails(Fault kind, std::string_view call, Duty its_duty) {
  if (kind != fault || emulator::Backstage::is_on() || !is_one_of(call, {only})) return false;
  if (!failed_call.empty()) return persists;
  if (countdown == 0 || --countdown > 0) return false;
  failed_call = call;
  duty = its_duty;
  return true;
}

void Injector::disarm() {
  countdown = 0;
  persists = false;
}

void install_injector() {
  set_allocator(std::make_shared<FailingAllocator>());
  emulator::intercept_calls(judge_cuda_call);
}

std::int64_t live_allocator_blocks() { return allocator_blocks; }

}  // namespace dtpack::test
