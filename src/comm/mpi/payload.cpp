#include "comm/mpi/payload.hpp"

#include <cstring>

#include "comm/mpi/routing.hpp"
#include "move/view_access.hpp"
#include "type/fail.hpp"

namespace dtpack::mpi {

using detail::fail;
using detail::ViewAccess;

Payload::Payload(std::string_view call, const View& view, const MessageOptions& options,
                 bool cuda_aware)
    : call_(call), view_(view), checked_(options.checked) {
  const bool is_device_view = detail::is_device_memory(view.memory());
  if (is_device_view || (view.memory() == Memory::pinned && options.stream.given())) {
    stream_ = options.stream;
  }
  if (is_device_view) {
    const int told = ViewAccess::location(view).device;
    device_ = told >= 0 ? told : device::current_device();
  }
  require_no_capture();
  if (view.size() == 0) return;
  on_device_ = is_device_view && cuda_aware;
  const Routing routing = choose_routing(call, view, options.route, cuda_aware);
  if (routing.way == Routing::Way::staged) {
    stage(routing.staging_memory);
  } else if (routing.way == Routing::Way::datatype) {
    wire_ = datatype_wire(view, detail::ViewLayout(view).nest());
    contiguous_ = false;
  } else {
    wire_ = dense_wire(ViewAccess::lowest_pointer(view), size());
  }
}

void Payload::stage(Memory memory) {
  // A plan that cannot be compiled must fail now, not after its message has been taken.
  static_cast<void>(detail::plan_of(detail::node_of(ViewAccess::element(view_))));
  const device::DeviceGuard guard(device_);
  staging_.emplace(static_cast<std::size_t>(size()), memory);
  wire_ = dense_wire(staging_->data(), size());
}

void Payload::require_no_capture() const {
  if (!stream_) return;
  const device::DeviceGuard guard(device_);
  if (!device::is_capturing(*stream_)) return;
  fail(ErrorCode::capture, call_, ": the stream is being captured, and a graph cannot call MPI");
}

// MPI knows no streams, so the host waits wherever the two meet. The CPU packs a pinned view.

void Payload::before_send() const {
  const bool kernel_packs = staging_ && device_ >= 0;
  if (!kernel_packs) wait_for_stream();
  if (staging_) clear_unused_places();
  if (staging_) pack(view_, staged_bytes(size()), move_options(size()));
  if (kernel_packs) wait_for_stream();
}

void Payload::before_receive() const {
  const bool kernel_unpacks = staging_ && device_ >= 0;
  if (!kernel_unpacks) wait_for_stream();
}

void Payload::after_receive(std::int64_t bytes) const {
  if (!staging_ || bytes == 0) return;
  unpack(staged_bytes(bytes), view_, move_options(bytes));
  if (device_ >= 0) wait_for_stream();
}

/// Packing skips the places of indices that are not in use, where an earlier message may still lie.
void Payload::clear_unused_places() const {
  const detail::Selection* selection = ViewAccess::selection(view_);
  if (selection == nullptr || !selection->count) return;
  const auto bytes = static_cast<std::size_t>(size());
  if (staging_->location().memory == Memory::device)
    return device::clear(staging_->data(), bytes, *stream_);
  std::memset(staging_->data(), 0, bytes);
}

View Payload::staged_bytes(std::int64_t size) const {
  const device::Location location = staging_->location();
  return bytes(staging_->data(), size, {.memory = location.memory, .device = location.device});
}

MoveOptions Payload::move_options(std::int64_t size) const {
  return {.stream = device_ >= 0 ? *stream_ : Stream(), .window = {0, size}, .checked = checked_};
}

void Payload::wait_for_stream() const {
  if (stream_) device::synchronize(*stream_);
}

}  // namespace dtpack::mpi
