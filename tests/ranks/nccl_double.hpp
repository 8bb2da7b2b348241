// A stand-in for NCCL above the emulator, whose ranks may be processes or threads. It keeps NCCL's
// rules: nothing reaches a stream before the group ends, a group holds its stream until its peers
// have come, a send waits for its receive, sizes must be equal, a send to oneself needs its receive
// in the same group, and buffers must be in device memory. One thread at a time may be inside a
// communicator, and one on which a call has failed may only be aborted. ncclCommDestroy waits for
// the queued work and for every other rank to end its side; ncclCommAbort drops that work, and
// waits for nothing.
#pragma once

#include <nccl.h>

#include <atomic>
#include <cstddef>
#include <span>
#include <string_view>

namespace dtpack::test::nccl_double {

/// While this is set, calls return ncclInProgress, and queue their work only after some polls.
inline bool is_nonblocking = false;
/// What ncclCommGetAsyncError reports for every communicator, after so many more polls.
inline ncclResult_t async_error = ncclSuccess;
inline int polls_before_async_error = 0;
/// If set, it gets the name of each call that is not made backstage, and may make that fail.
inline ncclResult_t (*judge)(std::string_view function) = nullptr;
/// Unlike collectives end the test. While this is set they act as NCCL's may: those of one kind and
/// size give garbage, and the others never end. A receive of another size than its message then
/// ends without an error.
inline std::atomic<bool> lets_ranks_differ = false;
/// If set, the peers are made up. Each sends back what its group sends it, or else bytes of 1. It
/// gives a collective this rank's data, after this function has changed them.
inline void (*mirror)(ncclDataType_t type, std::span<std::byte> data) = nullptr;

inline std::atomic<ncclComm_t> newest_communicator = nullptr;
/// Calls that reduce, apart from the sums of votes, which are known by their type and size.
inline std::atomic<int> reductions = 0;
inline std::atomic<int> sums_of_votes = 0;
inline std::atomic<int> aborts = 0;
inline std::atomic<int> live_communicators = 0;
inline thread_local int open_groups = 0;

}  // namespace dtpack::test::nccl_double
