// Transfers that Python has let go of while they were in flight. Waiting for one in its destructor
// could deadlock, so the process adopts them with their arrays. Later calls move them on and raise
// their failures, and MPI_Finalize or the exit ends them. All of this needs the GIL, which also
// guards the lists.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "dtpack/comm.hpp"
#include "dtpack/exchange.hpp"
#include "python/csrc/call_arguments.hpp"

namespace dtpack::python {

using RequestOrExchange = std::variant<Request, Exchange>;

/// Whether work may still be in flight after its `wait` or `test` has thrown `error`.
[[nodiscard]] bool may_be_in_flight(const Request& request, const Error& error);
[[nodiscard]] bool may_be_in_flight(const Exchange& exchange, const Error& error);

/// For a destructor: whether an exception is what drops the object.
[[nodiscard]] bool is_dropped_by_exception() noexcept;

/// The messages that suit a receive, and its place in the order in which MPI offers them.
struct PostedReceive {
  int peer = no_peer;
  int tag = 0;
  std::uint64_t serial = 0;

  auto operator<=>(const PostedReceive&) const = default;
};

/// A number above all earlier ones. A receive takes one before it is posted.
[[nodiscard]] std::uint64_t next_serial() noexcept;

struct DropOptions {
  /// Whether it writes to its arrays, and so must not outlast an exception that drops it.
  bool writes = true;
  /// A wait for it has timed out or been interrupted, so its peers may never do their part.
  bool is_overdue = false;
  /// Its failure was known at the start, and has been noted.
  bool is_failure_noted = false;
  std::optional<PostedReceive> receive{};
};

/// For a destructor: lets work over MPI go on, unless an exception drops it and it writes.
void drop_in_flight(const Comm& comm, RequestOrExchange work, Arrays arrays,
                    const DropOptions& options);

/// Without options it only tests.
inline std::optional<Status> wait_or_test(Request& request,
                                          const std::optional<WaitOptions>& wait) {
  return wait ? request.wait(*wait) : request.test();
}

/// For a receive that has got `message`: does that to the dropped receives that were posted before
/// it and suit that message too, and says whether all have ended. MPI would have given the message
/// to any of them that had none, so each has one on its way.
bool deliver_earlier_receives(const Comm& comm, const Status& message, std::uint64_t serial,
                              const std::optional<WaitOptions>& wait);

/// Keeps the failure of work that has no owner to raise it.
void note_dropped_failure(ErrorCode code, const std::string& message);

/// Throws what has been noted, once. It is for the end of a call that has done its own part, so
/// that no other rank is left waiting for that.
void raise_dropped_failure();

/// Destroys work without waiting for a peer, and lets go of its arrays once nothing reads them.
void discard(const Comm& comm, RequestOrExchange work, Arrays arrays);

/// For a call that has failed: keeps its arrays while the sends that it abandoned may read them.
void keep_for_abandoned_sends(const Comm& comm, Arrays arrays);

/// Drives some of the adopted work, and lets go of what has ended. It never waits, and its cost is
/// in proportion to what it lets go of.
void release_dropped_work();

/// Has MPI_Finalize finish the adopted work, except what is overdue or an exception has dropped,
/// and report the failures that no call has raised.
void finish_dropped_work_at_finalize();

[[nodiscard]] bool is_of_process_group(const Comm& comm);
/// Does at once, for the work of such Comms, what MPI_Finalize does for MPI's. It is for the exit.
void finish_work_of_groups(void (*finish_held_work)());

/// Has MPI_Finalize then abort a Comm with a progress thread, which would otherwise go on calling
/// MPI for the requests that are still held.
void abort_at_finalize(const Comm& comm);

}  // namespace dtpack::python
