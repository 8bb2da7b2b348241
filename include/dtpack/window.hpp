#pragma once

#include <cstdint>
#include <memory>

#include "dtpack/comm.hpp"
#include "dtpack/op.hpp"
#include "dtpack/type.hpp"
#include "dtpack/view.hpp"

namespace dtpack {

/// A place in some rank's window. An access to `no_peer` does nothing.
struct Target {
  int peer;
  Type layout;
  std::int64_t count = 1;
  std::int64_t offset_bytes = 0;  ///< From the window's first byte.
};

struct WindowOptions {
  /// All device work is ordered on it, and so follows what is queued there.
  Stream stream{};
  /// Also checks indices on a GPU, and promises. `DTPACK_CHECK=1` turns this on too.
  bool checked = false;
};

/// Memory that the other ranks of an MPI `Comm` read and write, between fences.
///
/// The accesses between two fences are an epoch. They take effect in the fence that ends it, and
/// borrow their views until then.
class Window {
 public:
  /// It is collective, and counts as the first fence. `memory` is dense, and may be empty.
  Window(const Comm& comm, const View& memory, const WindowOptions& options = {});
  Window(Window&& other) noexcept;
  Window& operator=(Window&& other) noexcept;
  /// It is collective, and counts as a last fence, whose error the next collective call on the
  /// Comm throws. If an exception drops it, it waits for no rank and discards its accesses.
  ~Window();

  // The two sides' signatures must be equal. A refused access has sent nothing.
  void put(const View& source, const Target& target);
  void get(const Target& target, const View& destination);
  /// Accumulates to one place all count, and those of one rank are applied in order.
  void accumulate(const View& origin, const Target& target, Op op);

  /// It is collective, and returns when all accesses to and from this rank are complete.
  /// @throws Error with `overlap`, on all ranks, if the result would depend on the accesses' order.
  /// None of them has then taken effect, and the window stays usable.
  void fence();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace dtpack
