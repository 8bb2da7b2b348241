// Makes the nth allocation or call of one kind fail.
#pragma once

#include <cstdint>
#include <string_view>

namespace dtpack::test {

enum class Fault { heap, allocator, cuda, mpi, nccl };

/// Whether dtpack must report a call's failure. It need not if it only cleans up, or has a
/// fallback.
enum class Duty { report, may_ignore };

struct Injector {
  Fault fault = Fault::heap;
  std::int64_t countdown = 0;  ///< The call that brings it to 0 fails. At 0, none does.
  bool persists = false;       ///< Whether all later ones fail too.
  std::string_view only{};     ///< If set, only calls whose name holds this are counted.

  std::string_view failed_call{};  ///< The first, if there was one.
  Duty duty = Duty::report;

  /// Whether this call fails. None does backstage.
  [[nodiscard]] bool fails(Fault kind, std::string_view call, Duty its_duty = Duty::report);
  void disarm();
};

inline constinit thread_local Injector injector;

/// Whether the call that has failed has this in its name.
[[nodiscard]] inline bool is_to_blame(std::string_view call) {
  return injector.failed_call.find(call) != std::string_view::npos;
}

/// Lets the injector reach the Allocator and the emulator.
void install_injector();

/// While this is set, the blocks that `new` makes on this thread count, unless it is backstage.
inline constinit thread_local bool counts_heap_blocks = false;
[[nodiscard]] std::int64_t live_heap_blocks();
[[nodiscard]] std::int64_t live_allocator_blocks();

}  // namespace dtpack::test
