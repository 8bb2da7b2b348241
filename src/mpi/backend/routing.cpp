#include "mpi/backend/routing.hpp"

#include <optional>

#include "base/fail.hpp"
#include "move/staged_view.hpp"
#include "mpi/datatype/buffer.hpp"
#include "mpi/policy.hpp"
#include "view/view_access.hpp"

namespace dtpack::mpi {
namespace {

using detail::fail;
using Way = Routing::Way;

/// For a host view that is not dense.
Routing choose_engine(std::string_view call, const View& view, Route route) {
  constexpr Routing packed{Way::staged, "dtpack is expected to pack this faster than MPI"};
  const bool forced = route == Route::datatype;
  if (detail::ViewAccess::selection(view) != nullptr) {
    if (!forced) return {Way::staged, "the view has run-time indices"};
    fail(ErrorCode::unsupported, call, ": the datatype route takes no run-time indices");
  }
  if (!forced && view.size() < policy.datatype_min_bytes) return packed;
  const detail::ViewLayout layout(view);
  if (!forced) {
    if (!prefers_datatype(layout.nest())) return packed;
    // A list costs more to build than to send, and a tensor's next shape would need another.
    if (sole_type(view) == nullptr && has_negative_stride(layout.nest()))
      return {Way::staged, "MPI is never given negative strides"};
    return {Way::datatype, "the blocks are long enough for MPI's own engine"};
  }
  if (has_negative_stride(layout.nest()))
    fail(ErrorCode::unsupported, call, ": the datatype route takes no negative strides");
  return {Way::datatype, "that route was asked for"};
}

std::optional<Routing> forced_staging(std::string_view call, bool on_device, Route route,
                                      bool cuda_aware) {
  if (on_device && route == Route::datatype) {
    fail(ErrorCode::unsupported, call,
         ": the datatype route is for host memory, and the view is on a device");
  }
  if (on_device && !cuda_aware)
    return Routing{Way::staged, "MPI is not CUDA-aware", Memory::pinned};
  if (route != Route::packed) return std::nullopt;
  return Routing{Way::staged, "that route was asked for",
                 on_device ? Memory::device : Memory::host};
}

const char* describe(Way way) {
  if (way == Way::as_is) return "straight to MPI";
  return way == Way::datatype ? "in place, as an MPI datatype" : "through a staging buffer";
}

Routing route_view(std::string_view call, const View& view, Route route, bool cuda_aware) {
  if (view.size() == 0) return {Way::as_is, "the view is empty"};
  const bool on_device = detail::is_device_memory(view.memory());
  if (const auto forced = forced_staging(call, on_device, route, cuda_aware)) return *forced;
  if (detail::is_one_array(view, view.memory())) return {Way::as_is, "the view is dense"};
  if (on_device) return {Way::staged, "dtpack's kernels pack device data", Memory::device};
  return choose_engine(call, view, route);
}

}  // namespace

Routing choose_routing(std::string_view call, const View& view, Route route, bool cuda_aware) {
  const auto choose = [&] { return route_view(call, view, route, cuda_aware); };
  const bool is_common = route == Route::automatic && view.memory() == Memory::host;
  const detail::Node* const type = is_common ? sole_type(view) : nullptr;
  return type != nullptr ? type->attachments.get<Routing>(choose) : choose();
}

Routing choose_routing(std::string_view call, Views bucket, bool on_gpu, Route route,
                       bool cuda_aware) {
  if (const auto forced = forced_staging(call, on_gpu, route, cuda_aware)) return *forced;
  const Memory memory = on_gpu ? Memory::device : Memory::host;
  if (detail::is_one_array(bucket, memory)) return {Way::as_is, "the views are one array"};
  if (route == Route::datatype) {
    fail(ErrorCode::unsupported, call, ": the datatype route takes one view, not a list");
  }
  return {Way::staged, "the views are not one array", memory};
}

Explanation explain_message(const View& view, Route route, bool cuda_aware) {
  const Routing routing = choose_routing("explain", view, route, cuda_aware);
  Explanation explanation = explain(view);
  explanation.route = std::string(describe(routing.way)) + ", because " + routing.reason;
  explanation.staging_bytes = routing.way == Way::staged ? view.size() : 0;
  explanation.staging_memory = routing.staging_memory;
  return explanation;
}

}  // namespace dtpack::mpi
