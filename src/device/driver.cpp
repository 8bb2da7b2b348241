// Finding the driver and the GPUs, and asking where memory lives.
#include "device/driver.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <optional>

#include "device/cuda_check.hpp"
#include "device/runtime.hpp"

namespace dtpack::device {
namespace {

std::optional<Driver> load_driver() noexcept {
  void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
  if (library == nullptr) return std::nullopt;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
  };
  Driver found{};
  find(found.get_context_id, "cuCtxGetId");
  const bool is_whole = find(found.get_version, "cuDriverGetVersion") &&
                        find(found.get_pointer_attributes, "cuPointerGetAttributes") &&
                        find(found.get_current_context, "cuCtxGetCurrent") &&
                        find(found.synchronize_context, "cuCtxSynchronize") &&
                        find(found.set_current_context, "cuCtxSetCurrent") &&
                        find(found.get_primary_context_state, "cuDevicePrimaryCtxGetState") &&
                        find(found.retain_primary_context, "cuDevicePrimaryCtxRetain") &&
                        find(found.release_primary_context, "cuDevicePrimaryCtxRelease_v2");
  return is_whole ? std::optional(found) : std::nullopt;
}

struct GpuSearch {
  cudaError_t status;
  int count;
};

/// This initialises CUDA, but makes no context.
const GpuSearch& search_for_gpus() noexcept {
  static const GpuSearch search = [] {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    return GpuSearch{status, succeeded(status) ? count : 0};
  }();
  return search;
}

std::string why_driver_is_too_old() {
  int version = 0;
  driver()->get_version(&version);
  const std::string its_major = std::to_string(version / 1000);
  return "the NVIDIA driver is too old: it supports CUDA " + its_major + '.' +
         std::to_string(version % 1000 / 10) + ", and this build of dtpack needs CUDA " +
         std::to_string(CUDART_VERSION / 1000) + "; update the driver, or build dtpack with CUDA " +
         its_major;
}

/// The kernel reads the byte for us, and so reports what would otherwise be a crash.
bool cpu_can_read(const void* address) noexcept {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  const bool can_read = write(ends[1], address, 1) == 1;
  for (const int end : ends) close(end);
  return can_read;
}

/// Pinned memory that kernels see at another address, or not at all, is of no use to them.
bool kernels_reach_pinned(const Driver& cuda, CUdeviceptr address) {
  if (device_count() == 0) return false;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
  CUdeviceptr seen_at = 0;
  void* place = &seen_at;
  cuda.get_pointer_attributes(1, &attribute, &place, address);
  if (seen_at != 0) return seen_at == address;
  // The answer is for the current context. Without one, unified addressing is taken at its word.
  CUcontext context = nullptr;
  return cuda.get_current_context(&context) == CUDA_SUCCESS && context == nullptr;
}

Location ask_driver(const Driver& cuda, const void* pointer) {
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  unsigned type = 0;
  unsigned is_managed = 0;
  int gpu = -1;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, attributes.size()> places{&type, &is_managed, &gpu};
  const CUresult result =
      cuda.get_pointer_attributes(attributes.size(), attributes.data(), places.data(), address);

  // Before CUDA starts, in a forked child, and with the toolkit's stub for a driver.
  if (result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_STUB_LIBRARY) return {};
  if (result != CUDA_SUCCESS) {
    // Host memory still works after a kernel has crashed, or while the process ends.
    if (cpu_can_read(pointer)) return {};
    check(static_cast<cudaError_t>(result), "cuPointerGetAttributes");
  }
  if (type == 0) return {};
  if (type == CU_MEMORYTYPE_HOST && is_managed == 0) {
    return {kernels_reach_pinned(cuda, address) ? Memory::pinned : Memory::host};
  }
  require_gpu("the data is in a GPU's memory");
  return is_managed != 0 ? Location{Memory::managed} : Location{Memory::device, gpu};
}

/// For a runtime that has GPUs without the driver's library, as a simulator's has.
Location ask_runtime(const void* address) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "cudaPointerGetAttributes");
  if (attributes.type == cudaMemoryTypeDevice) return {Memory::device, attributes.device};
  if (attributes.type == cudaMemoryTypeManaged) return {Memory::managed};
  return {attributes.type == cudaMemoryTypeHost ? Memory::pinned : Memory::host};
}

}  // namespace

const Driver* driver() noexcept {
  static const std::optional<Driver> loaded = load_driver();
  return loaded ? &*loaded : nullptr;
}

bool all_memory_is_host() noexcept {
  static const bool has_no_driver = driver() == nullptr && device_count() == 0;
  return has_no_driver;
}

bool has_context() noexcept {
  const Driver* const cuda = driver();
  if (cuda == nullptr) return device_count() > 0;
  // The query fails past the last GPU, and before CUDA has started.
  unsigned flags = 0;
  int is_active = 0;
  for (int gpu = 0; cuda->get_primary_context_state(gpu, &flags, &is_active) == CUDA_SUCCESS;
       ++gpu) {
    if (is_active != 0) return true;
  }
  return false;
}

bool is_one_allocation(const void* address, std::int64_t bytes) noexcept {
  const Driver* const cuda = driver();
  if (cuda == nullptr) return true;
  const auto first = reinterpret_cast<CUdeviceptr>(address);
  CUdeviceptr start = 0;
  std::size_t size = 0;
  // Unlike a buffer's id, the range covers all that is mapped into one reservation of addresses.
  std::array attributes{CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, attributes.size()> places{&start, &size};
  return cuda->get_pointer_attributes(attributes.size(), attributes.data(), places.data(), first) ==
             CUDA_SUCCESS &&
         (size == 0 || first + bytes <= start + size);
}

Location locate(const void* address) {
  if (all_memory_is_host()) return {};
  const Driver* const cuda = driver();
  return cuda != nullptr ? ask_driver(*cuda, address) : ask_runtime(address);
}

std::string why_no_gpu() {
  const cudaError_t status = search_for_gpus().status;
  if (driver() == nullptr) return "no NVIDIA driver: libcuda.so.1 was not found";
  if (status == cudaErrorInsufficientDriver) return why_driver_is_too_old();
  if (status != cudaErrorNoDevice && status != cudaSuccess) {
    return std::string("CUDA cannot start: ") + cudaGetErrorString(status) + " (" +
           cudaGetErrorName(status) + ')';
  }
  std::string reason = "no device: the NVIDIA driver finds no GPU";
  if (const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    reason += std::string(", and CUDA_VISIBLE_DEVICES is \"") + visible + '"';
  }
  return reason;
}

void require_gpu(const char* need) {
  if (device_count() == 0)
    detail::fail(ErrorCode::cuda, need, ", but dtpack can use no GPU (", why_no_gpu(), ")");
}

}  // namespace dtpack::device

int dtpack::device_count() noexcept { return device::search_for_gpus().count; }
