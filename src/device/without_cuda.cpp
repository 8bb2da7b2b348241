// The device layer of a build without CUDA: all memory is the host's, and device work is refused.
#include "device/bin_sort.hpp"
#include "device/divide.hpp"
#include "device/item_move.hpp"
#include "device/runtime.hpp"
#include "device/streams.hpp"
#include "device/transfer.hpp"

namespace dtpack {

int device_count() noexcept { return 0; }

namespace device {
namespace {

[[noreturn]] void refuse() {
  detail::fail(ErrorCode::unsupported, "the call needs a GPU, but dtpack was built without CUDA");
}

}  // namespace

Location locate(const void* /*address*/) { return {}; }
bool is_one_allocation(const void* /*address*/, std::int64_t /*bytes*/) noexcept { return true; }
bool all_memory_is_host() noexcept { return true; }
bool has_context() noexcept { return false; }
std::string why_no_gpu() { return "this build has no CUDA"; }
void require_gpu(const char* /*need*/) { refuse(); }
bool has_unloaded() noexcept { return false; }
int current_device() { refuse(); }
ContextId context_id() { refuse(); }
bool is_alive(ContextId /*context*/) noexcept { return false; }
DeviceGuard::DeviceGuard(int device) {
  if (device >= 0) refuse();
}
DeviceGuard::DeviceGuard(int /*device*/, std::nothrow_t /*tag*/) noexcept {}
DeviceGuard::~DeviceGuard() = default;
bool is_capturing(Stream /*stream*/) { return false; }
void wait_for(Stream /*stream*/) { refuse(); }
void clear(void* /*memory*/, std::size_t /*bytes*/, Stream /*stream*/) { refuse(); }
void* cuda_allocate(std::size_t /*bytes*/, Memory /*memory*/) { refuse(); }
void cuda_free(void* /*block*/, Memory /*memory*/) noexcept {}

void HandleDeleter::operator()(CUevent_st* /*event*/) const noexcept {}
Event::Event() { refuse(); }
void Event::record(Stream /*stream*/) { refuse(); }
void Event::hold_back(Stream /*stream*/) const { refuse(); }
bool Event::is_reached() const { refuse(); }
void Event::synchronize() const { refuse(); }
bool is_idle(Stream /*stream*/) { refuse(); }
void give_to_graph(Stream /*stream*/,
                   const std::function<std::shared_ptr<const void>()>& /*make*/) {
  refuse();
}

void sort_bins(const kernels::BinSort& /*job*/, Stream /*stream*/) { refuse(); }

void divide(std::span<float> /*values*/, int /*divisor*/, Stream /*stream*/) { refuse(); }
void divide(std::span<double> /*values*/, int /*divisor*/, Stream /*stream*/) { refuse(); }

void enqueue(const detail::Transfer& /*transfer*/, const detail::Node& /*type*/, Stream /*stream*/,
             const Tuning& /*tuning*/) {
  refuse();
}
void prepare(const detail::Node& /*type*/, bool /*has_indices*/) { refuse(); }
void release_retired_tables() {}

SharedItems store_items(const detail::MoveItems& /*items*/) { refuse(); }
void enqueue(const detail::ItemMove& /*move*/, const SharedItems& /*stored*/, Stream /*stream*/,
             const Tuning& /*tuning*/) {
  refuse();
}
void raise_index_fault(std::string_view /*call*/) {}

}  // namespace device
}  // namespace dtpack
