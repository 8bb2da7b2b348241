#include "pmpi/requests.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <thread>
#include <utility>

#include "base/process_wide.hpp"

namespace dtpack::pmpi {

class Operation {
 public:
  Operation(Role role, const Buffer& buffer, int peer, MPI_Comm comm, bool is_persistent)
      : comm_(comm),
        message_(role, buffer, peer, comm),
        is_persistent_(is_persistent),
        is_active_(!is_persistent) {}

  [[nodiscard]] Message& message() { return message_; }
  [[nodiscard]] MPI_Comm comm() const { return comm_; }
  [[nodiscard]] bool is_persistent() const { return is_persistent_; }

  /// Whether it has started, and MPI has not yet reported its end.
  [[nodiscard]] bool is_active() const { return is_active_; }

  int pack() {
    return guarded([&] { message_.start(); });
  }
  void activate() { is_active_ = true; }

  /// MPI_Request_get_status may report the same end many times, and on several threads.
  int finish(const MPI_Status& status, int code) {
    return guarded([&] {
      const std::lock_guard lock(mutex_);
      if (is_active_.exchange(false) && has_completed(code)) message_.finish(status);
    });
  }

 private:
  /// The request's own communicator may have been freed by now.
  template <class Work>
  static int guarded(const Work& work) {
    return reporting(MPI_COMM_WORLD, [&] {
      work();
      return MPI_SUCCESS;
    });
  }

  MPI_Comm comm_;
  Message message_;
  bool is_persistent_;
  std::atomic<bool> is_active_;
  std::mutex mutex_;
};

class Table {
 public:
  static Table& instance() { return detail::process_wide<Table>(); }

  void add(MPI_Request request, OperationMap::node_type entry) {
    const std::lock_guard lock(mutex_);
    add_locked(request, std::move(entry));
  }

  /// Passes over null requests, and items that are not out of the table.
  void put_back(const MPI_Request* requests, std::vector<Claim::Item>& items) {
    const std::lock_guard lock(mutex_);
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (items[i].entry && requests[i] != MPI_REQUEST_NULL)
        add_locked(requests[i], std::move(items[i].entry));
    }
  }

  std::vector<Claim::Item> find(Claim::Kind kind, const MPI_Request* requests, int count) {
    std::vector<Claim::Item> items;
    const std::lock_guard lock(mutex_);
    for (int i = 0; i < count; ++i) {
      const auto place = held_.find(requests[i]);
      if (place == held_.end()) continue;
      items.resize(count);
      items[i].operation = place->second;
      if (kind == Claim::Kind::take) items[i].entry = held_.extract(place);
    }
    Claim::tracked_.store(held_.size(), std::memory_order_relaxed);
    return items;
  }

  void add_freed(OperationMap::node_type entry) {
    const std::lock_guard lock(mutex_);
    freed_.insert(std::move(entry));
    Orphans::any_ = true;
  }

  OperationMap take_freed() {
    const std::lock_guard lock(mutex_);
    return std::exchange(freed_, {});
  }

  void keep_for_good(OperationMap operations) {
    const std::lock_guard lock(mutex_);
    abandoned_.merge(operations);
  }

  /// Ends a drain. Until then other threads must think that there are orphans, and wait for it.
  void settle() {
    const std::lock_guard lock(mutex_);
    Orphans::any_ = !freed_.empty();
  }

  bool has_freed_on(MPI_Comm comm) {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(freed_,
                               [&](const auto& entry) { return entry.second->comm() == comm; });
  }

  /// Held while the freed requests are out of the table. MPI's callbacks may take it again.
  std::recursive_mutex draining;

 private:
  void add_locked(MPI_Request request, OperationMap::node_type entry) {
    entry.key() = request;
    held_.insert(std::move(entry));
    Claim::tracked_.store(held_.size(), std::memory_order_relaxed);
  }

  std::mutex mutex_;  ///< Never held over a call to MPI, whose callbacks may come back here.
  OperationMap held_;
  OperationMap freed_;
  OperationMap abandoned_;
};

namespace {

/// Tests some of the `freed` requests, and gives those that are still in flight back to the table.
void test_some(OperationMap& freed) {
  constexpr int batch = 64;
  std::array<OperationMap::node_type, batch> entries;
  std::array<MPI_Request, batch> handles{};
  int count = 0;
  for (; count < batch && !freed.empty(); ++count) {
    entries[count] = freed.extract(freed.begin());
    handles[count] = entries[count].key();
  }
  std::array<int, batch> indices{};
  std::array<MPI_Status, batch> statuses{};
  int ended = 0;
  const int code = PMPI_Testsome(count, handles.data(), &ended, indices.data(), statuses.data());
  for (int i = 0; i < ended; ++i) {
    const int index = indices[i];
    entries[index].mapped()->finish(statuses[i],
                                    code == MPI_SUCCESS ? code : statuses[i].MPI_ERROR);
    if (handles[index] != MPI_REQUEST_NULL) PMPI_Request_free(&handles[index]);  // Persistent.
  }
  for (int i = 0; i < count; ++i) {
    // MPI has failed to start these, so none of them is active.
    if (ended == MPI_UNDEFINED) PMPI_Request_free(&handles[i]);
    if (handles[i] != MPI_REQUEST_NULL) Table::instance().add_freed(std::move(entries[i]));
  }
}

}  // namespace

Tracker::Tracker(Role role, const Buffer& buffer, int peer, MPI_Comm comm, bool is_persistent) {
  static_cast<void>(Table::instance());
  OperationMap maker;
  entry_ = maker.extract(maker.emplace(
      MPI_REQUEST_NULL, std::make_shared<Operation>(role, buffer, peer, comm, is_persistent)));
}

Message& Tracker::message() const { return entry_.mapped()->message(); }

void Tracker::track(MPI_Request request) && {
  if (request != MPI_REQUEST_NULL) Table::instance().add(request, std::move(entry_));
}

void Claim::find(int count) { items_ = Table::instance().find(kind_, requests_, count); }

// Under the handles that the requests have now, since Open MPI may replace one as it starts it.
void Claim::put_back() {
  for (std::size_t i = 0; i < items_.size(); ++i) {
    if (items_[i].entry && requests_[i] != MPI_REQUEST_NULL)
      return Table::instance().put_back(requests_, items_);
  }
}

void Claim::start() {
  for (const Item& item : items_) {
    if (item.operation && failure_ == MPI_SUCCESS) failure_ = item.operation->pack();
  }
  for (const Item& item : items_) {
    if (item.operation && failure_ == MPI_SUCCESS) item.operation->activate();
  }
}

void Claim::finish(int index, const MPI_Status& status, int code) {
  if (index < 0 || index >= std::ssize(items_) || !items_[index].operation) return;
  Operation& operation = *items_[index].operation;
  // After the program's own error handler, MPICH returns success with requests still pending.
  const bool is_freed = requests_[index] == MPI_REQUEST_NULL;
  if (kind_ == Kind::take && !is_freed && !operation.is_persistent()) return;
  const int failure = operation.finish(status, code);
  if (failure != MPI_SUCCESS) failure_ = failure;
}

bool Claim::adopt() {
  if (empty() || !items_[0].operation->is_active()) return false;
  Table::instance().add_freed(std::move(items_[0].entry));
  return true;
}

void Orphans::test_all() {
  const std::lock_guard lock(Table::instance().draining);
  for (OperationMap freed = Table::instance().take_freed(); !freed.empty();) test_some(freed);
  Table::instance().settle();
}

void Orphans::finish_on(MPI_Comm comm) {
  for (; any(); std::this_thread::yield()) {
    const std::lock_guard lock(Table::instance().draining);
    test_all();
    if (!Table::instance().has_freed_on(comm)) return;
  }
}

void Orphans::abandon() {
  if (!any()) return;
  test_all();
  OperationMap freed = Table::instance().take_freed();
  for (const auto& [request, operation] : freed) {
    MPI_Request handle = request;
    PMPI_Request_free(&handle);
  }
  Table::instance().keep_for_good(std::move(freed));
  Table::instance().settle();
}

}  // namespace dtpack::pmpi
