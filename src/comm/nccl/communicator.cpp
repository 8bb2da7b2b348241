#include "comm/nccl/communicator.hpp"

#include <thread>

#include "device/runtime.hpp"
#include "device/streams.hpp"
#include "type/fail.hpp"

namespace dtpack::nccl {

using detail::fail;

void check(std::string_view function, ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  fail(ErrorCode::nccl, function, " failed: ", ncclGetErrorString(result));
}

Communicator::~Communicator() {
  if (!may_end() || is_aborted_) return;
  // Destroying waits for the queued work, which after a failure would never end.
  ncclResult_t state = ncclSuccess;
  const bool is_healthy =
      ncclCommGetAsyncError(handle_, &state) == ncclSuccess && state == ncclSuccess;
  is_healthy ? ncclCommDestroy(handle_) : ncclCommAbort(handle_);
}

void Communicator::require_healthy(std::string_view call) const {
  ncclResult_t state = ncclInProgress;
  while (failure_ == ncclSuccess) {
    DTPACK_NCCL_CALL(ncclCommGetAsyncError, handle_, &state);
    if (state == ncclSuccess) return;
    if (state == ncclInProgress) {
      std::this_thread::yield();
      continue;
    }
    failure_ = state;
    is_aborted_ = may_end();
    if (is_aborted_) ncclCommAbort(handle_);
  }
  fail(ErrorCode::nccl, call, ": the NCCL communicator has failed: ", ncclGetErrorString(failure_),
       is_aborted_ ? "; it has been aborted"
       : is_owner_ ? "; destroy its graphs, then drop it"
                   : "; its owner must call ncclCommAbort");
}

void Communicator::enqueue(std::string_view call, Stream stream,
                           const std::function<void()>& calls) const {
  require_healthy(call);
  if (is_owner_ && device::is_capturing(stream)) {
    device::give_to_graph(stream, [&] { return held_by_graphs_; });
  }
  check("ncclGroupStart", ncclGroupStart());
  try {
    calls();
  } catch (...) {
    // An open group would swallow the thread's later calls. NCCL drops one that holds a failure.
    ncclGroupEnd();
    throw;
  }
  check("ncclGroupEnd", ncclGroupEnd());
  require_healthy(call);
}

void Communicator::synchronize(std::string_view call, Stream stream) const {
  require_healthy(call);
  while (!device::is_idle(stream)) {
    require_healthy(call);
    std::this_thread::yield();
  }
  require_healthy(call);
}

}  // namespace dtpack::nccl
