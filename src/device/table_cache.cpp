#include "device/table_cache.hpp"

#include <map>
#include <mutex>

#include "device/cuda_check.hpp"
#include "device/runtime.hpp"
#include "device/table_readers.hpp"
#include "plan/compile.hpp"

namespace dtpack::device {
namespace {

/// One type's plan on each device that has used it.
class Uploads {
 public:
  static const Uploads& of(const detail::Node& type) {
    return type.attachments.get<Uploads>([] { return Uploads(); });
  }

  const SharedPlan& on_current_device(const detail::Plan& plan, bool may_upload) const {
    const int device = current_device();
    const std::lock_guard lock(mutex_);
    SharedPlan& uploaded = by_device_[device];
    if (uploaded) return uploaded;
    if (!may_upload) {
      detail::fail(ErrorCode::capture, "the type's tables are not on GPU ", device,
                   " yet, and cannot be uploaded under capture; call prepare on the view first");
    }
    return uploaded = std::make_shared<const DevicePlan>(plan);
  }

 private:
  mutable std::mutex mutex_;
  mutable std::map<int, SharedPlan> by_device_;
};

}  // namespace

const SharedPlan& uploaded_plan(const detail::Node& type, bool may_upload) {
  const detail::Plan& plan = plan_of(type);
  if (plan.has_tables()) return Uploads::of(type).on_current_device(plan, may_upload);
  static const auto* const no_tables = new SharedPlan(std::make_shared<DevicePlan>());
  return *no_tables;
}

const DevicePlan& LaunchTables::plan_for(const detail::Node& type) {
  if (!plan_of(type).has_tables()) return *uploaded_plan(type);
  const SharedPlan& uploaded = uploaded_plan(type, !capture().is_on());
  if (capture().is_on()) add(uploaded);
  return *uploaded;
}

void LaunchTables::launched(cudaError_t status) const {
  check(status, "launching dtpack's kernel");
  if (capture_ && !capture_->is_on()) note_table_reader(stream_);
}

}  // namespace dtpack::device
