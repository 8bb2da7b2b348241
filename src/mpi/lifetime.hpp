// When MPI may be called: between MPI_Init and MPI_Finalize, or in a session. MPI has no query for
// sessions, so one counts as open from the first Comm on a communicator of its own until the last
// such communicator is freed.
#pragma once

#include <mpi.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>

namespace dtpack::mpi {

[[nodiscard]] bool is_running() noexcept;
void require_running(std::string_view call);

/// MPI cannot be asked whether a session runs, so whoever knows that one does says so. The end of
/// the last use comes while it still runs, and frees what dtpack has made.
void begin_session_use() noexcept;
void end_session_use() noexcept;

/// Whether MPI runs by MPI_Init, so that MPI_COMM_WORLD and MPI_COMM_SELF exist.
[[nodiscard]] bool has_world() noexcept;

/// Whether other threads may be inside MPI now. In a session that cannot be ruled out, since Open
/// MPI 5 does not tell its thread level.
[[nodiscard]] bool may_have_other_threads() noexcept;

/// A caller's communicator. It notices when that is freed, since MPI gives the handle to the next
/// communicator that is made, where messages would then go astray.
class BorrowedCommunicator {
 public:
  /// Comes before anything else is done with it, and refuses one that cannot be valid. It is local.
  explicit BorrowedCommunicator(MPI_Comm communicator);

  [[nodiscard]] MPI_Comm handle() const { return handle_; }
  void require_alive(std::string_view call) const {
    if (is_freed_ && is_freed_->load(std::memory_order_relaxed)) fail_as_freed(call);
  }

 private:
  [[noreturn]] static void fail_as_freed(std::string_view call);

  MPI_Comm handle_;
  std::shared_ptr<const std::atomic<bool>> is_freed_;  ///< Null for a predefined one.
};

/// What must end before MPI does, in this order.
enum class CleanUp : std::uint8_t { progress_threads, duplications, datatypes };

/// Has `clean_up` called whenever MPI is about to end. It still takes calls then, but `is_running`
/// already says no.
void call_before_end(CleanUp which, void (*clean_up)() noexcept);

/// An attribute key that is made on first use. Keys do not outlive the last session, so it is made
/// again if another begins.
class Keyval {
 public:
  explicit constexpr Keyval(int (*make)()) : make_(make) {}

  [[nodiscard]] int get();

 private:
  int (*make_)();
  std::mutex mutex_;
  std::atomic<std::int64_t> generation_ = -1;
  int key_ = MPI_KEYVAL_INVALID;
};

}  // namespace dtpack::mpi
