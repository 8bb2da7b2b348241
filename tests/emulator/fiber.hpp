#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>

namespace dtpack::emulator {

/// A stack on which a GPU thread can wait at a barrier. It sits on Boost.Context's lowest layer,
/// because the layers above do not tell AddressSanitizer when the stack changes.
///
/// Fibers are pooled for the life of the process, and never unwound.
class Fiber {
 public:
  /// The fiber calls `body` again and again, suspending itself after each return.
  explicit Fiber(void (*body)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber() = delete;

  /// Runs the fiber until it suspends.
  void resume();
  /// Called on the fiber: goes back to the caller of resume.
  void suspend();

 private:
  struct Context {
    boost::context::detail::fcontext_t registers = nullptr;
    const void* stack_bottom = nullptr;
    std::size_t stack_bytes = 0;
  };

  static void start(boost::context::detail::transfer_t from);
  void switch_to(Context& other);

  void (*body_)();
  Context own_;
  Context resumer_;
};

}  // namespace dtpack::emulator
