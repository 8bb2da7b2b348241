// The requests whose buffers dtpack has staged. The program holds MPI's own handles, so whatever
// only names a request, such as MPI_Cancel, needs no help.
#pragma once

#include <mpi.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "pmpi/failures.hpp"
#include "pmpi/stats.hpp"

namespace dtpack::pmpi {

/// What dtpack has to do when a request starts and when it ends.
class Operation {
 public:
  enum class Kind : std::uint8_t {
    message,
    matched_receive,  ///< Its communicator is not known, and the world stands in for it.
    collective,
  };

  struct Origin {
    const char* function;
    Kind kind;
    MPI_Comm comm;
    bool is_persistent;
  };

  explicit Operation(const Origin& origin)
      : origin_(origin), comm_(origin.comm), is_active_(!origin.is_persistent) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  [[nodiscard]] const Origin& origin() const { return origin_; }
  /// MPI_COMM_NULL once the program has freed it.
  [[nodiscard]] MPI_Comm comm() const { return comm_; }
  void forget_comm() { comm_ = MPI_COMM_NULL; }
  /// Whether it has started, and MPI has not yet reported its end.
  [[nodiscard]] bool is_active() const { return is_active_; }
  [[nodiscard]] virtual bool is_staged() const = 0;

  /// What each start of a persistent request adds to the stats.
  void set_traffic(const Traffic& traffic) { traffic_ = traffic; }

  // These raise their own failures, and return the code.

  /// Packs for a persistent request, which `activate` then marks as started.
  int prepare();
  void activate();
  /// MPI_Request_get_status may report the same end many times, and on several threads. `code`
  /// becomes the one that MPI would have given without staging.
  int finish(MPI_Status& status, int& code);

 private:
  virtual void pack() = 0;
  virtual bool refuses(MPI_Status& status) = 0;
  virtual void unpack(const MPI_Status& status, int code) = 0;

  Origin origin_;
  Traffic traffic_;
  std::atomic<MPI_Comm> comm_;
  std::atomic<bool> is_active_;
  std::mutex mutex_;
};

/// Operations by their requests. Sends that have completed at once share one handle, and it then
/// does not matter which is which. Entries move between such maps as nodes, which cannot fail.
using OperationMap = std::multimap<MPI_Request, std::shared_ptr<Operation>>;

/// An operation that is about to be posted, with its entry for the table. It has all the memory
/// that it will need, since nothing may fail once MPI uses its buffers.
class Tracker {
 public:
  explicit Tracker(std::shared_ptr<Operation> operation);

  /// Keeps the operation for as long as `request` lives, if it is staged or has starts to count.
  void track(MPI_Request request) &&;

 private:
  OperationMap::node_type entry_;
};

/// The operations behind the requests of one call, for as long as that lasts.
class Claim {
 public:
  /// MPI may give a handle to another thread as soon as it has freed it. So a call that can free
  /// requests takes their operations out of the table, and puts back those that live on.
  enum class Kind : std::uint8_t { take, look };

  /// If it throws, it has taken nothing.
  Claim(Kind kind, const MPI_Request* requests, int count) : kind_(kind), requests_(requests) {
    if (any() && requests != nullptr) find(count);
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    if (!empty() && kind_ == Kind::take) put_back();
  }

  /// Whether there is any operation to claim.
  [[nodiscard]] static bool any() { return tracked_.load(std::memory_order_relaxed) > 0; }

  [[nodiscard]] bool empty() const { return items_.empty(); }

  /// Packs for the persistent requests that are about to start.
  void start();
  /// MPI has reported a request complete, with `code`. Returns the code that it should have.
  int finish(int index, MPI_Status& status, int code);
  /// That of the first request that `finish` has failed.
  [[nodiscard]] MPI_Comm refused_comm() const { return refused_->comm(); }
  /// Frees a claim's one request, or keeps it if it is in flight. Returns MPI's code.
  int free(MPI_Request* request);

  /// `code`, unless dtpack has failed to pack or unpack.
  [[nodiscard]] int result(int code) const { return code != MPI_SUCCESS ? code : failure_; }

 private:
  friend class Table;

  struct Item {
    std::shared_ptr<Operation> operation;
    OperationMap::node_type entry;  ///< If it has been taken.
  };

  void find(int count);
  void put_back();

  static inline std::atomic<std::size_t> tracked_ = 0;

  Kind kind_;
  const MPI_Request* requests_;
  std::vector<Item> items_;  ///< One for each request, or none at all.
  int failure_ = MPI_SUCCESS;
  const Operation* refused_ = nullptr;
};

/// The requests that the program has freed in flight.
class Orphans {
 public:
  [[nodiscard]] static bool any() { return any_.load(std::memory_order_acquire); }
  /// Completes those that are ready, and returns `code`. Every call that can tell a program that
  /// a freed request has ended finishes with this.
  static int drain(int code) {
    if (any()) test_all();
    return code;
  }
  /// Waits for those on `comm`.
  static void finish_on(MPI_Comm comm);
  /// Leaves the rest to MPI, and keeps their staging buffers for good.
  static void abandon();

 private:
  friend class Table;

  static void test_all();

  static inline std::atomic<bool> any_ = false;
};

/// Whether a call that dtpack does not handle needs nothing more, and so can jump to MPI.
[[nodiscard]] inline bool is_quiet() { return !may_count && !Orphans::any(); }

/// How every call that communicates and takes a datatype ends. Its arguments are `counted`'s.
int conclude(const char* function, Outcome outcome, int code, const auto& measure) {
  return Orphans::drain(counted(function, outcome, code, measure));
}

/// Tells the operations on `comm` that the program is about to free it.
void forget_communicator(MPI_Comm comm);

}  // namespace dtpack::pmpi
