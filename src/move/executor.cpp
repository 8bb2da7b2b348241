#include "move/executor.hpp"

#include "move/view_access.hpp"
#include "type/fail.hpp"

namespace dtpack::detail {
namespace {

const char* describe(Memory memory) {
  switch (memory) {
    case Memory::pinned:
      return "pinned memory, with a stream";
    case Memory::device:
      return "device memory";
    case Memory::managed:
      return "managed memory";
    default:
      return "pageable host memory";
  }
}

}  // namespace

int holding_device(const View& view) {
  return view.memory() == Memory::device ? ViewAccess::location(view).device : -1;
}

std::optional<int> choose_device(std::string_view call, const View& source, const View& destination,
                                 Stream stream) {
  const auto needs_kernel = [&](const View& view) {
    return is_device_memory(view.memory()) || (view.memory() == Memory::pinned && stream.given());
  };
  if (!needs_kernel(source) && !needs_kernel(destination)) return std::nullopt;
  if (source.memory() == Memory::host || destination.memory() == Memory::host) {
    fail(ErrorCode::wrong_memory, call, ": the source is ", describe(source.memory()),
         " and the destination is ", describe(destination.memory()),
         "; a kernel cannot reach pageable memory, so pin it (cudaMallocHost, cudaHostRegister)");
  }
  const int from = holding_device(source);
  const int to = holding_device(destination);
  if (from >= 0 && to >= 0 && from != to) {
    fail(ErrorCode::wrong_memory, call, ": the source is on GPU ", from,
         " but the destination is on GPU ", to);
  }
  return from >= 0 ? from : to;
}

}  // namespace dtpack::detail
