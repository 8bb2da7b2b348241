// The requests whose buffers dtpack has staged. The program holds MPI's own handles, so whatever
// only names a request, such as MPI_Cancel, needs no help.
#pragma once

#include <mpi.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "pmpi/message.hpp"

namespace dtpack::pmpi {

class Operation;

/// Operations by their requests. Sends that have completed at once share one handle, and it then
/// does not matter which is which. Entries move between such maps as nodes, which cannot fail.
using OperationMap = std::multimap<MPI_Request, std::shared_ptr<Operation>>;

/// A message that is about to be posted, with its entry for the table.
class Tracker {
 public:
  Tracker(Role role, const Buffer& buffer, int peer, MPI_Comm comm, bool is_persistent);

  [[nodiscard]] Message& message() const;
  /// Keeps the message for as long as `request` lives.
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
    if (tracked_.load(std::memory_order_relaxed) > 0 && requests != nullptr) find(count);
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    if (!empty() && kind_ == Kind::take) put_back();
  }

  [[nodiscard]] bool empty() const { return items_.empty(); }

  /// Packs the sends among persistent requests that are about to start.
  void start();
  /// MPI has reported a request complete, with `code`.
  void finish(int index, const MPI_Status& status, int code);
  /// Keeps a claim's one request if it is in flight, and says whether it did.
  bool adopt();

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
};

/// The requests that the program has freed in flight.
class Orphans {
 public:
  [[nodiscard]] static bool any() { return any_.load(std::memory_order_acquire); }
  /// Completes those that are ready, and returns `code`. The calls that can tell a program that
  /// a freed request has ended finish with this.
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

}  // namespace dtpack::pmpi
