#include "mpi/backend/payload.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fail.hpp"
#include "device/streams.hpp"
#include "move/check.hpp"
#include "mpi/backend/routing.hpp"
#include "view/overlap.hpp"

namespace dtpack::mpi {

using detail::StagedView;
using detail::ViewAccess;

// NOLINTNEXTLINE(*-member-init): its own bytes are written before they are read
Payload::Payload(std::string_view call, Direction direction, Views views,
                 const MessageOptions& options, bool cuda_aware)
    : call_(call),
      direction_(direction),
      views_(views),
      cuda_aware_(cuda_aware),
      is_partial_(options.partial) {
  place(options.stream);
  require_no_capture();
  if (size_ == 0) return;
  const Routing routing =
      views.size() == 1
          ? choose_routing(call, views[0], options.route, cuda_aware)
          : choose_routing(call, views, placement_.gpu.has_value(), options.route, cuda_aware);
  if (routing.way == Routing::Way::staged) {
    check_indices(options.checked);
    stage(routing.staging_memory);
  } else if (routing.way == Routing::Way::datatype) {
    wire_ = datatype_buffer(views[0]);
    is_contiguous_ = false;
  } else {
    const View& first =
        *std::ranges::find_if(views, [](const View& view) { return view.size() > 0; });
    wire_ = dense_buffer(ViewAccess::lowest_pointer(first), size_);
    is_on_device_ = placement_.gpu.has_value();
  }
}

void Payload::place(Stream stream) {
  for (const View& view : views_) {
    size_ = detail::Checked{call_}.add(size_, view.size());
    if (view.memory() == Memory::host || (view.size() == 0 && views_.size() > 1)) continue;
    // The CPU packs pinned views, once their stream is done with them.
    placement_.stream = stream;
    if (!detail::is_device_memory(view.memory()) || placement_.gpu.value_or(-1) >= 0) continue;
    placement_.gpu = ViewAccess::location(view).device;
  }
  if (!placement_.gpu) return;
  if (views_.size() > 1) {
    detail::PlacementFinder finder(call_, Stream());
    for (const View& view : views_) finder.add("view in the list", view);
    const int holder = finder.find().gpu.value_or(-1);
    if (holder >= 0) placement_.gpu = holder;
  }
  if (*placement_.gpu < 0) placement_.gpu = device::current_device();
}

// The host waits for the stream in any case, so it checks all the indices that it can read.
void Payload::check_indices(bool checked) const {
  bool has_waited = false;
  for (const View& view : views_) {
    const detail::Selection* const selection = ViewAccess::selection(view);
    if (selection == nullptr || view.size() == 0) continue;
    detail::Placement checker = placement_;
    checker.checked = checked || detail::checked_by_environment();
    if (!detail::is_device_memory(selection->memory)) {
      if (!std::exchange(has_waited, true)) placement_.wait();
      checker.gpu.reset();
    }
    direction_ == Direction::send ? check_source(call_, view, checker)
                                  : check_destination(call_, view, checker);
  }
}

void Payload::stage(Memory memory) {
  if (staged_) {
    staged_->restage(memory);
  } else {
    // A plan that cannot be compiled must fail now, not after its message has been taken.
    for (const View& view : views_) {
      if (view.size() > 0)
        static_cast<void>(detail::plan_of(detail::node_of(ViewAccess::element(view))));
    }
    // One launch would write in any order the views that run-time indices make meet.
    const bool in_order = placement_.gpu && direction_ == Direction::receive &&
                          detail::overlap_among(views_) == detail::Overlap::possible;
    staged_.emplace(
        views_, placement_,
        detail::StagingOptions{.memory = memory, .must_stage = true, .in_order = in_order});
  }
  is_on_device_ = memory == Memory::device;
  if (memory == Memory::host && size() <= small_message_bytes) {
    staged_->use(own_bytes_.data());
  } else {
    const bool may_open_gap = policy.overruns_receive_buffers && !is_on_device_;
    staged_->allocate(StagedView::Release::at_once, may_open_gap ? 1 : 0);
  }
  wire_ = dense_buffer(staged_->data(), size());
}

// MPI stops at the end of a buffer that is not contiguous. It would take such a one in device
// memory through the host in small pieces, so a kernel unpacks from pinned memory instead.
void Payload::guard(Capacity capacity) {
  if (!policy.overruns_receive_buffers || !is_contiguous_) return;
  if (is_on_device_) stage(Memory::pinned);
  if (capacity == Capacity::exact && size() > 1) return open_gap();
  const bool has_own_bytes =
      staged_ ? staged_->data() == own_bytes_.data() : size() <= small_message_bytes;
  if (has_own_bytes && capacity == Capacity::one_more) {
    if (!staged_) copy_to_ = wire_.address;
    wire_ = guarded_buffer(own_bytes_);
  } else {
    wire_ = guarded_buffer(wire_.address, size());
  }
  is_contiguous_ = false;
}

void Payload::open_gap() {
  wire_ = guarded_buffer(staged_->data(), size() - 1, size());
  is_contiguous_ = false;
  has_gap_ = true;
}

void Payload::keep_indices() {
  if (staged_) staged_->keep_indices(call_);
}

void Payload::require_no_capture() const {
  if (placement_.has_stream()) placement_.require_no_capture(call_, "a graph cannot call MPI");
}

// MPI knows no streams, so the host waits wherever the two meet.

void Payload::before_send() const {
  if (!kernel_moves()) placement_.wait();
  if (!staged_) return;
  const device::DeviceGuard guard = placement_.enter();
  const device::WaitOnFailure before_the_scratch_goes(placement_.kernels());
  staged_->pack();
  if (kernel_moves()) placement_.wait();
  if (has_gap_) staged_->data()[size()] = staged_->data()[size() - 1];
}

void Payload::before_receive() const {
  if (!kernel_moves()) placement_.wait();
}

void Payload::after_receive(std::int64_t bytes) const {
  if (copy_to_ != nullptr) std::memcpy(copy_to_, own_bytes_.data(), bytes);
  if (!staged_ || bytes == 0) return;
  if (has_gap_ && bytes == size()) staged_->data()[size() - 1] = staged_->data()[size()];
  const device::DeviceGuard guard = placement_.enter();
  const device::WaitOnFailure before_the_scratch_goes(placement_.kernels());
  staged_->unpack(bytes);
  if (kernel_moves()) placement_.wait();
}

}  // namespace dtpack::mpi
