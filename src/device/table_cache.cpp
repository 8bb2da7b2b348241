#include "device/table_cache.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "device/cuda_check.hpp"
#include "device/runtime.hpp"
#include "device/transfer.hpp"
#include "plan/compile.hpp"

namespace dtpack::device {
namespace {

using SharedPlan = std::shared_ptr<const DevicePlan>;

/// An upload frees the retired tables once they hold this much.
constexpr std::size_t max_retired_bytes = std::size_t{64} << 20;
/// What even the smallest table counts for, so that their number is bounded too.
constexpr std::size_t min_counted_bytes = 65536;

/// Tables that no type or graph owns any more, but that queued kernels may still read. Freeing
/// them later, in bulk, spares each move an event and each destructor a CUDA call.
class Retired {
 public:
  static Retired& instance() {
    static auto* const retired = new Retired;  // Never destroyed: CUDA may be gone by then.
    return *retired;
  }

  void add(std::list<DevicePlan>& plan) noexcept {
    const std::lock_guard lock(mutex_);
    bytes_ += std::max(plan.front().memory().size(), min_counted_bytes);
    plans_.splice(plans_.end(), plan);
  }

  void release_if_over(std::size_t bytes) {
    std::list<DevicePlan> plans;
    {
      const std::lock_guard lock(mutex_);
      if (bytes_ <= bytes) return;
      plans.swap(plans_);
      bytes_ = 0;
    }
    try {
      free_by_device(plans);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      bytes_ += plans.size() * min_counted_bytes;
      plans_.splice(plans_.end(), plans);
      throw;
    }
  }

 private:
  static void free_by_device(std::list<DevicePlan>& plans) {
    while (!plans.empty()) {
      const int device = plans.front().memory().device();
      const DeviceGuard guard(device);
      check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
      plans.remove_if([&](const DevicePlan& plan) { return plan.memory().device() == device; });
    }
  }

  std::mutex mutex_;
  std::list<DevicePlan> plans_;
  std::size_t bytes_ = 0;
};

/// Holds the plan in a list of one, so that retiring it needs no allocation.
struct RetiringOwner {
  ~RetiringOwner() {
    if (!plan.empty()) Retired::instance().add(plan);
  }
  std::list<DevicePlan> plan;
};

/// Lets this thread allocate and copy while some stream is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() {
    check(cudaThreadExchangeStreamCaptureMode(&mode_), "cudaThreadExchangeStreamCaptureMode");
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// One type's plan on each device that has used it.
class Uploads {
 public:
  static const Uploads& of(const detail::Node& type) {
    return type.attachments.get<Uploads>([] { return Uploads(); });
  }

  /// Null if it is not there yet and `may_upload` is false.
  const SharedPlan& on_current_device(const detail::Plan& plan, bool may_upload) const {
    const int device = current_device();
    const std::lock_guard lock(mutex_);
    SharedPlan& uploaded = by_device_[device];
    if (!uploaded && may_upload) {
      const RelaxedCapture relaxed;
      Retired::instance().release_if_over(max_retired_bytes);
      const auto owner = std::make_shared<RetiringOwner>();
      uploaded = SharedPlan(owner, &owner->plan.emplace_back(plan));
    }
    return uploaded ? uploaded : none_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::map<int, SharedPlan> by_device_;
  SharedPlan none_;
};

void share_with_graph(const SharedPlan& plan, cudaGraph_t graph) {
  auto reference = std::make_unique<SharedPlan>(plan);
  cudaUserObject_t object = nullptr;
  check(cudaUserObjectCreate(
            &object, reference.get(), [](void* held) { delete static_cast<SharedPlan*>(held); }, 1,
            cudaUserObjectNoDestructorSync),
        "cudaUserObjectCreate");
  static_cast<void>(reference.release());  // The user object owns it now.
  const cudaError_t status = cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove);
  if (status != cudaSuccess) static_cast<void>(cudaUserObjectRelease(object, 1));
  check(status, "cudaGraphRetainUserObject");
}

}  // namespace

const DevicePlan& device_plan_for_launch(const detail::Node& type, Stream stream) {
  const detail::Plan& plan = plan_of(type);
  if (!plan.has_tables()) {
    static const auto* const no_tables = new DevicePlan;
    return *no_tables;
  }
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(stream.handle(), &status, nullptr, &graph),
        "cudaStreamGetCaptureInfo");
  const SharedPlan& uploaded =
      Uploads::of(type).on_current_device(plan, status == cudaStreamCaptureStatusNone);
  if (!uploaded) {
    detail::fail(ErrorCode::capture, "the type's tables are not on GPU ", current_device(),
                 " yet, and cannot be uploaded under capture; call prepare on the view first");
  }
  if (status == cudaStreamCaptureStatusActive) share_with_graph(uploaded, graph);
  return *uploaded;
}

void upload_tables(const detail::Node& type) {
  const detail::Plan& plan = plan_of(type);
  if (plan.has_tables()) Uploads::of(type).on_current_device(plan, true);
}

void release_retired_tables() { Retired::instance().release_if_over(0); }

}  // namespace dtpack::device
