#include "dtpack/memory.hpp"

#include "c/call.hpp"

namespace dt = dtpack;
using namespace dtpack::c;

namespace {

class CallbackAllocator final : public dt::Allocator {
 public:
  explicit CallbackAllocator(const dtpack_allocator& callbacks) : callbacks_(callbacks) {
    if (callbacks.allocate == nullptr) refuse_null("allocate");
    if (callbacks.deallocate == nullptr) refuse_null("deallocate");
  }
  CallbackAllocator(const CallbackAllocator&) = delete;
  CallbackAllocator& operator=(const CallbackAllocator&) = delete;
  ~CallbackAllocator() override {
    if (callbacks_.release != nullptr) callbacks_.release(callbacks_.context);
  }

  void* allocate(std::size_t bytes, dt::Memory memory) override {
    return callbacks_.allocate(callbacks_.context, bytes, static_cast<dtpack_memory>(memory));
  }
  void deallocate(void* block, std::size_t bytes, dt::Memory memory) noexcept override {
    callbacks_.deallocate(callbacks_.context, block, bytes, static_cast<dtpack_memory>(memory));
  }

 private:
  dtpack_allocator callbacks_;
};

}  // namespace

int dtpack_device_count() { return dt::device_count(); }

dtpack_error_code dtpack_set_allocator(const dtpack_allocator* allocator) {
  return guarded([&] {
    if (allocator == nullptr) return dt::set_allocator(nullptr);
    dt::set_allocator(
        std::make_shared<CallbackAllocator>(read_options(allocator, /*oldest_size=*/40)));
  });
}

dtpack_error_code dtpack_release_cached_memory() { return guarded(dt::release_cached_memory); }
