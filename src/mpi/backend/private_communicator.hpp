#pragma once

#include <mpi.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "comm/shared_memory/route.hpp"
#include "comm/tags.hpp"

namespace dtpack::mpi {

/// dtpack's duplicate of a communicator, on which its own messages travel and errors return. It is
/// kept on the communicator, so that the ranks' tags agree however many Comms each makes, and is
/// freed with it, or after it by the last backend whose collectives may still be in flight.
class PrivateCommunicator {
 public:
  /// The first call is collective, but waits for no other rank.
  [[nodiscard]] static std::shared_ptr<PrivateCommunicator> of(MPI_Comm communicator);
  /// Null before that call.
  [[nodiscard]] static std::shared_ptr<PrivateCommunicator> find(MPI_Comm communicator);

  /// Whether all ranks have made theirs, so that `handle` may be used.
  [[nodiscard]] bool is_open() { return is_open_.load(std::memory_order_acquire) || try_open(); }
  [[nodiscard]] bool is_opening() { return has_begun_ && !is_open(); }
  [[nodiscard]] MPI_Comm handle() const { return handle_; }
  [[nodiscard]] detail::Tags& tags() { return tags_; }
  [[nodiscard]] detail::SharedMemoryRoute& shared_memory() { return shared_memory_; }

  /// Notes that a channel has left messages that nobody may ever receive. MPI would hand them to
  /// the next communicator that gets this one's context, so this one is then kept until MPI ends.
  void note_strays() noexcept { has_strays_ = true; }
  /// Frees those that were kept for that reason, and have no message.
  static void free_kept() noexcept;

 private:
  explicit PrivateCommunicator(int largest_tag) : tags_(largest_tag) {}

  bool try_open();
  static void destroy(PrivateCommunicator* duplicate) noexcept;

  MPI_Comm handle_ = MPI_COMM_NULL;
  MPI_Request opening_ = MPI_REQUEST_NULL;
  bool has_begun_ = false;
  bool is_kept_ = false;
  std::atomic<bool> has_strays_ = false;
  std::atomic<bool> is_open_ = false;
  std::mutex mutex_;
  detail::Tags tags_;
  detail::SharedMemoryRoute shared_memory_;
};

/// Whether a message has come that no receive has taken.
[[nodiscard]] bool has_waiting_message(MPI_Comm communicator) noexcept;

/// Whether any rank says yes. It allocates nothing, but also drives nothing, so it is for a point
/// that all ranks are known to reach.
[[nodiscard]] bool on_any_rank(MPI_Comm communicator, bool answer);

}  // namespace dtpack::mpi
