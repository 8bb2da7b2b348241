#include "pmpi/requests.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <thread>
#include <utility>

#include "base/process_wide.hpp"
#include "pmpi/entry_points.hpp"

namespace dtpack::pmpi {

int Operation::prepare() {
  // The request's own communicator may have been freed by now.
  return reporting(MPI_COMM_WORLD, [&] {
    // MPI refuses to start an active request, whose buffers must stay as they are.
    if (is_staged() && !is_active_) pack();
    return MPI_SUCCESS;
  });
}

void Operation::activate() {
  is_active_ = true;
  if (settings().stats) count_start(origin_.function, traffic_);
}

int Operation::finish(MPI_Status& status, int& code) {
  return reporting(MPI_COMM_WORLD, [&] {
    const std::lock_guard lock(mutex_);
    const bool is_first_report = is_active_.exchange(false);
    if (!is_staged()) return MPI_SUCCESS;
    const bool is_refused = code == MPI_SUCCESS && refuses(status);
    if (is_first_report) unpack(status, code);
    if (is_refused) code = MPI_ERR_TYPE;
    return MPI_SUCCESS;
  });
}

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

  void keep_for_good(OperationMap::node_type entry) {
    const std::lock_guard lock(mutex_);
    abandoned_.insert(std::move(entry));
  }

  void forget(MPI_Comm comm) {
    const std::lock_guard lock(mutex_);
    for (const auto& [request, operation] : held_) {
      if (operation->comm() == comm) operation->forget_comm();
    }
  }

  /// Ends a drain. Until then other threads must think that there are orphans, and wait for it.
  void settle() {
    const std::lock_guard lock(mutex_);
    Orphans::any_ = !freed_.empty();
  }

  bool has_freed_on(MPI_Comm comm) {
    const std::lock_guard lock(mutex_);
    // A matched receive may be on it. Its sender has begun, so there is no harm in waiting.
    return std::ranges::any_of(freed_, [&](const auto& entry) {
      const Operation& operation = *entry.second;
      return operation.comm() == comm ||
             operation.origin().kind == Operation::Kind::matched_receive;
    });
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
  const int code =
      DTPACK_MPI(MPI_Testsome)(count, handles.data(), &ended, indices.data(), statuses.data());
  for (int i = 0; i < ended; ++i) {
    const int index = indices[i];
    int own_code = code == MPI_SUCCESS ? code : statuses[i].MPI_ERROR;
    entries[index].mapped()->finish(statuses[i], own_code);
    if (handles[index] != MPI_REQUEST_NULL)
      DTPACK_MPI(MPI_Request_free)(&handles[index]);  // Persistent.
  }
  for (int i = 0; i < count; ++i) {
    // MPI has failed to start these, so none of them is active.
    if (ended == MPI_UNDEFINED) DTPACK_MPI(MPI_Request_free)(&handles[i]);
    if (handles[i] != MPI_REQUEST_NULL) Table::instance().add_freed(std::move(entries[i]));
  }
}

}  // namespace

Tracker::Tracker(std::shared_ptr<Operation> operation) {
  static_cast<void>(Table::instance());
  OperationMap maker;
  entry_ = maker.extract(maker.emplace(MPI_REQUEST_NULL, std::move(operation)));
}

void Tracker::track(MPI_Request request) && {
  const Operation& operation = *entry_.mapped();
  const bool is_counted = operation.origin().is_persistent && settings().stats;
  if (request != MPI_REQUEST_NULL && (operation.is_staged() || is_counted))
    Table::instance().add(request, std::move(entry_));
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
    if (item.operation && failure_ == MPI_SUCCESS) failure_ = item.operation->prepare();
  }
  for (const Item& item : items_) {
    if (item.operation && failure_ == MPI_SUCCESS) item.operation->activate();
  }
}

int Claim::finish(int index, MPI_Status& status, int code) {
  if (index < 0 || index >= std::ssize(items_) || !items_[index].operation) return code;
  Operation& operation = *items_[index].operation;
  // After the program's own error handler, MPICH returns success with requests still pending.
  const bool is_freed = requests_[index] == MPI_REQUEST_NULL;
  if (kind_ == Kind::take && !is_freed && !operation.origin().is_persistent) return code;
  int own_code = code;
  const int failure = operation.finish(status, own_code);
  if (failure != MPI_SUCCESS) failure_ = failure;
  if (own_code != code && refused_ == nullptr) refused_ = &operation;
  return own_code;
}

int Claim::free(MPI_Request* request) {
  const Operation* const operation = empty() ? nullptr : items_[0].operation.get();
  const bool is_in_flight =
      operation != nullptr && operation->is_staged() && operation->is_active();
  if (is_in_flight && operation->origin().kind != Operation::Kind::collective) {
    Table::instance().add_freed(std::move(items_[0].entry));
    *request = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
  }
  const int code = DTPACK_MPI(MPI_Request_free)(request);
  // Freeing a collective in flight is an error. An MPI that allows it goes on using its buffers.
  if (is_in_flight && *request == MPI_REQUEST_NULL)
    Table::instance().keep_for_good(std::move(items_[0].entry));
  return code;
}

void forget_communicator(MPI_Comm comm) {
  if (Claim::any()) Table::instance().forget(comm);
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
  for (OperationMap freed = Table::instance().take_freed(); !freed.empty();) {
    OperationMap::node_type entry = freed.extract(freed.begin());
    MPI_Request handle = entry.key();
    DTPACK_MPI(MPI_Request_free)(&handle);
    Table::instance().keep_for_good(std::move(entry));
  }
  Table::instance().settle();
}

}  // namespace dtpack::pmpi
