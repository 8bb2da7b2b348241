// Ordering work between streams and the host, without the CUDA headers.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "dtpack/memory.hpp"

struct CUevent_st;

namespace dtpack::device {

/// A point in a stream of the GPU that was current when it was made.
class Event {
 public:
  Event();

  void record(Stream stream);
  /// Makes later work on `stream` wait for the point. The host does not wait.
  void hold_back(Stream stream) const;
  [[nodiscard]] bool is_reached() const;
  void synchronize() const;

 private:
  std::unique_ptr<CUevent_st, void (*)(CUevent_st*)> handle_;
};

/// A stream of the current GPU that is ordered with no other.
class SideStream {
 public:
  SideStream();

  [[nodiscard]] Stream get() const { return handle_.get(); }

 private:
  std::unique_ptr<CUstream_st, void (*)(CUstream_st*)> handle_;
};

/// Whether all work queued on `stream` so far is done.
[[nodiscard]] bool is_idle(Stream stream);

/// Gives what `make` returns to the graph that `stream` is being captured into. `make` may
/// allocate. The object's destructor may run on a thread of CUDA's, and so must not call CUDA.
void give_to_graph(Stream stream, const std::function<std::shared_ptr<const void>()>& make);

}  // namespace dtpack::device
