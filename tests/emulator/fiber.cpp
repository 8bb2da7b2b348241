#include "emulator/fiber.hpp"

#include <sanitizer/common_interface_defs.h>

#include <boost/context/protected_fixedsize_stack.hpp>

namespace dtpack::emulator {
namespace {

namespace context = boost::context::detail;

// Room for several copies of the largest kernel argument, with a sanitizer's padding.
constexpr std::size_t fiber_stack_bytes = 512 * 1024;

#ifdef __SANITIZE_ADDRESS__
constexpr auto announce_departure = __sanitizer_start_switch_fiber;
constexpr auto announce_arrival = __sanitizer_finish_switch_fiber;
#else
void announce_departure(void**, const void*, std::size_t) {}
void announce_arrival(void*, const void**, std::size_t*) {}
#endif

}  // namespace

Fiber::Fiber(void (*body)()) : body_(body) {
  const auto stack = boost::context::protected_fixedsize_stack(fiber_stack_bytes).allocate();
  own_ = {.registers = context::make_fcontext(stack.sp, stack.size, start),
          .stack_bottom = static_cast<std::byte*>(stack.sp) - stack.size,
          .stack_bytes = stack.size};
}

void Fiber::resume() { switch_to(own_); }

void Fiber::suspend() { switch_to(resumer_); }

void Fiber::start(context::transfer_t from) {
  Fiber& fiber = *static_cast<Fiber*>(from.data);
  announce_arrival(nullptr, &fiber.resumer_.stack_bottom, &fiber.resumer_.stack_bytes);
  fiber.resumer_.registers = from.fctx;
  for (;;) {
    fiber.body_();
    fiber.suspend();
  }
}

void Fiber::switch_to(Context& other) {
  void* sanitizer_state = nullptr;
  announce_departure(&sanitizer_state, other.stack_bottom, other.stack_bytes);
  other.registers = context::jump_fcontext(other.registers, this).fctx;
  // The bounds are read afresh, since another host thread may resume the fiber each time.
  announce_arrival(sanitizer_state, &other.stack_bottom, &other.stack_bytes);
}

}  // namespace dtpack::emulator
