// Sending and receiving views. Each message is one ordinary MPI message that holds the view's
// packed bytes, so the peer may use another layout, other memory, or plain MPI.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "dtpack/explain.hpp"
#include "dtpack/memory.hpp"
#include "dtpack/view.hpp"

namespace dtpack {

namespace detail {
class Operation;
class Transport;
}  // namespace detail

// These are MPI's own values, so that what MPI_Cart_shift returns can be passed on as it is.
inline constexpr int any_source = MPI_ANY_SOURCE;
inline constexpr int any_tag = MPI_ANY_TAG;
/// A peer with which every transfer completes at once and moves nothing.
inline constexpr int no_peer = MPI_PROC_NULL;

/// How a view's data reaches MPI. The two ends of a message need not agree.
enum class Route : std::uint8_t {
  automatic,  ///< A dense view as it is; any other by the faster route for its layout and this MPI.
  packed,     ///< Through a staging buffer, which dtpack packs or unpacks.
  datatype,   ///< In place, by MPI's own engine. Refused for device memory and negative strides.
};

struct MessageOptions {
  /// For device, managed and pinned views: the transfer follows the work queued on this stream.
  Stream stream{};
  int tag = 0;
  /// Runs the exact, costly overlap checks. `DTPACK_CHECK=1` turns this on for every call.
  bool checked = false;
  Route route = Route::automatic;
};

/// What a completed transfer moved.
struct Status {
  int peer = no_peer;
  int tag = any_tag;
  std::int64_t bytes = 0;  ///< For a receive, what arrived; it may be less than the view holds.

  bool operator==(const Status&) const = default;
};

/// A transfer in flight. It owns its staging buffer and its layout, but not the view's memory.
///
/// Dropping it ends the transfer first: a send is waited for, and a receive is cancelled or, if it
/// has already met its message, completed. Errors are then lost.
class [[nodiscard]] Request {
 public:
  /// A request that is already complete.
  Request() noexcept;
  Request(Request&& other) noexcept;
  Request& operator=(Request&& other) noexcept;
  ~Request();

  /// Blocks until the view's memory may be used again, from the host or on any stream.
  /// Asking again gives the same status or the same error.
  Status wait();
  /// Like `wait`, but returns nothing rather than wait for the peer.
  [[nodiscard]] std::optional<Status> test();

 private:
  friend class Comm;
  explicit Request(std::unique_ptr<detail::Operation> operation) noexcept;

  std::unique_ptr<detail::Operation> operation_;
  Status status_;
};

struct CommOptions {
  /// Whether MPI may be given device memory. Unset, `mpi_is_cuda_aware()` decides.
  std::optional<bool> cuda_aware{};
};

/// A borrowed communicator, which must outlive every copy of this and every request.
///
/// A refused argument posts nothing. A failure inside MPI is thrown as an Error whatever the
/// communicator's error handler, which is set aside while a call is inside MPI.
class Comm {
 public:
  explicit Comm(MPI_Comm communicator, const CommOptions& options = {});

  [[nodiscard]] int rank() const noexcept;
  [[nodiscard]] int size() const noexcept;

  /// Returns when the source may be overwritten.
  void send(const View& source, int peer, const MessageOptions& options = {}) const;

  /// Returns when the data is in place. A short message writes only the bytes that it holds.
  /// @throws Error `truncated` if the message is longer than the destination.
  Status recv(const View& destination, int peer, const MessageOptions& options = {}) const;

  Request isend(const View& source, int peer, const MessageOptions& options = {}) const;
  Request irecv(const View& destination, int peer, const MessageOptions& options = {}) const;

  /// Sends and receives at once, both with `options.tag`, and returns the receive's status.
  /// The views may interleave or be the same view, but must not otherwise share bytes.
  Status sendrecv(const View& source, int to, const View& destination, int from,
                  const MessageOptions& options = {}) const;

  /// How `send` and `recv` would move `view`: its plan, its route, and any staging. It is local.
  [[nodiscard]] Explanation explain(const View& view, const MessageOptions& options = {}) const;

 private:
  std::shared_ptr<const detail::Transport> transport_;
};

}  // namespace dtpack
