#include "comm/placement.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "device/streams.hpp"
#include "move/check.hpp"
#include "view/overlap.hpp"

namespace dtpack::detail {

// The finder is given a stream only where kernels are to move pinned memory too.
BackendPlacementFinder::BackendPlacementFinder(const CommState& comm, std::string_view call,
                                               Stream stream, bool checked)
    : backend_gpu_(gpu_of(comm)),
      has_channels_(comm.capabilities().has_channels),
      call_(call),
      stream_(stream),
      finder_(call, backend_gpu_ ? Stream(stream.handle()) : Stream(), checked) {}

BackendPlacementFinder& BackendPlacementFinder::add(const char* role, const View& view) {
  if (view.size() == 0) return *this;
  if (backend_gpu_ && view.memory() == Memory::host) {
    fail(ErrorCode::wrong_memory, call_, ": the ", role,
         " is pageable host memory, which NCCL cannot reach; pin it, or use a Comm over MPI");
  }
  has_pinned_ = has_pinned_ || view.memory() == Memory::pinned;
  finder_.add(role, view);
  return *this;
}

Placement BackendPlacementFinder::find() const {
  Placement placement = finder_.find();
  if (backend_gpu_) {
    if (placement.gpu.value_or(-1) >= 0 && placement.gpu != backend_gpu_) {
      fail(ErrorCode::wrong_memory, call_, ": the data is on GPU ", *placement.gpu,
           ", but the NCCL communicator is on GPU ", *backend_gpu_);
    }
    placement.gpu = backend_gpu_;
    return placement;
  }
  if (!placement.gpu && !(has_pinned_ && stream_.given())) return placement;
  if (placement.gpu && !has_channels_) {
    fail(ErrorCode::wrong_memory, call_,
         ": this Comm has only shared memory, which takes no device data; use one over NCCL");
  }
  if (placement.gpu == -1) placement.gpu = device::current_device();
  placement.stream = stream_.handle();
  placement.require_no_capture(call_, "a graph cannot call MPI");
  return placement;
}

Placement check_views(const CommState& comm, std::string_view call, Stream stream, bool checked,
                      Views sources, Views destinations) {
  BackendPlacementFinder finder(comm, call, stream, checked);
  for (const View& view : sources) finder.add("source", view);
  for (const View& view : destinations) finder.add("destination", view);
  const Placement placement = finder.find();
  const device::DeviceGuard guard = placement.enter();

  // A stream may still be writing pinned indices, which the checks read.
  placement.wait_if_on_cpu();
  for (const View& view : sources) {
    if (view.size() == 0) continue;
    require_whole_view(call, view);
    check_source(call, view, placement);
  }
  for (const View& view : destinations) {
    if (view.size() == 0) continue;
    require_whole_view(call, view);
    check_destination(call, view, placement);
  }
  if (destinations.size() > 1) require_separate_destinations(call, destinations);
  require_indices_unwritten(call, sources, destinations);
  require_indices_unwritten(call, destinations, destinations);
  return placement;
}

bool may_overlap_through_indices(Views destinations) {
  const auto has_indices = [](const View& view) { return ViewAccess::selection(view) != nullptr; };
  return destinations.size() > 1 && std::ranges::any_of(destinations, has_indices) &&
         overlap_among(destinations) == Overlap::possible;
}

void require_whole_view(std::string_view call, const View& view) {
  static_cast<void>(plan_of(node_of(ViewAccess::element(view))));
  const Selection* selection = ViewAccess::selection(view);
  if (selection == nullptr || !selection->count) return;
  fail(ErrorCode::unsupported, call,
       ": it moves all of a view, so the view's run-time indices may have no count");
}

void require_neutral_padding(std::string_view call, Views terms, Op op) {
  if (op == Op::sum) return;
  for (const View& view : terms) {
    const Selection* const selection = ViewAccess::selection(view);
    if (selection == nullptr || !selection->skip) continue;
    fail(ErrorCode::unsupported, call,
         ": the indices have skip, but padding travels as zeros, which ", name(op),
         " would take for data");
  }
}

void wait_for_stream(CommState& comm, std::string_view call, Stream stream) {
  comm.require_usable(call);
  if (device_count() == 0) return;
  const device::DeviceGuard guard(gpu_of(comm).value_or(-1));
  comm.backend().require_healthy(call);
  wait_until(comm, call, [&] {
    const bool is_idle = device::is_idle(stream);
    comm.backend().require_healthy(call);
    return is_idle;
  });
}

}  // namespace dtpack::detail
