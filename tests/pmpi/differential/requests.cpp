#include "requests.hpp"

#include <string>

#include "calls.hpp"

namespace dtpack::differential {
namespace {

std::vector<MPI_Request> requests_of(const std::vector<Operation*>& operations) {
  std::vector<MPI_Request> requests;
  requests.reserve(operations.size() + 1);
  for (const Operation* operation : operations) requests.push_back(operation->request);
  return requests;
}

class Completion {
 public:
  Completion(Round& round, const std::vector<Operation*>& operations, bool ignores_statuses)
      : operations_(operations),
        requests_(requests_of(operations)),
        size_(static_cast<int>(operations.size()) + 1),
        statuses_(size_),
        reports_(operations.size()),
        ignores_statuses_(ignores_statuses),
        data_seed_(round.data.bits()) {
    requests_.push_back(MPI_REQUEST_NULL);  // Which every call must pass over.
  }

  void each(bool waits, const std::vector<int>& order) {
    for (const int i : order) {
      int code = MPI_SUCCESS;
      int done = 0;
      if (waits) code = MPI_Wait(&requests_[i], status());
      while (!waits && done == 0 && code == MPI_SUCCESS) {
        code = MPI_Test(&requests_[i], &done, status());
      }
      report(i, code, statuses_[0]);
    }
  }

  /// The data must be there before the request is completed, and must not be written again.
  void each_by_status(const std::vector<int>& order) {
    for (const int i : order) {
      int code = MPI_SUCCESS;
      for (int done = 0; done == 0 && code == MPI_SUCCESS;) {
        code = MPI_Request_get_status(requests_[i], &done, status());
      }
      report(i, code, statuses_[0]);
      reports_[i] += text(", then class ", error_class(MPI_Wait(&requests_[i], status())));
    }
  }

  void all(bool waits) {
    int code = MPI_SUCCESS;
    int done = 0;
    if (waits) code = MPI_Waitall(size_, requests_.data(), statuses());
    while (!waits && done == 0 && code == MPI_SUCCESS) {
      code = MPI_Testall(size_, requests_.data(), &done, statuses());
    }
    for (int i = 0; i < size_ - 1; ++i) report(i, code, statuses_[i]);
  }

  void any(bool waits) {
    for (;;) {
      int index = MPI_UNDEFINED;
      int done = 1;
      const int code = waits ? MPI_Waitany(size_, requests_.data(), &index, status())
                             : MPI_Testany(size_, requests_.data(), &index, &done, status());
      if (done == 0) continue;
      if (index == MPI_UNDEFINED) return;
      report(index, code, statuses_[0]);
    }
  }

  void some(bool waits) {
    std::vector<int> indices(size_);
    for (int count = 0; count != MPI_UNDEFINED;) {
      const int code = (waits ? MPI_Waitsome : MPI_Testsome)(size_, requests_.data(), &count,
                                                             indices.data(), statuses());
      for (int i = 0; i < count; ++i) report(indices[i], code, statuses_[i]);
    }
  }

  void finish() {
    for (int i = 0; i < size_ - 1; ++i) {
      Operation& operation = *operations_[i];
      operation.request = requests_[i];
      note(text("request ", i,
                operation.request == MPI_REQUEST_NULL ? " is null:" : " remains:", reports_[i]));
      if (operation.written != nullptr) note(text("afterwards ", operation.written->hash()));
    }
  }

 private:
  MPI_Status* status() { return ignores_statuses_ ? MPI_STATUS_IGNORE : statuses_.data(); }
  MPI_Status* statuses() { return ignores_statuses_ ? MPI_STATUSES_IGNORE : statuses_.data(); }

  void report(int index, int code, const MPI_Status& reported) {
    const Operation& operation = *operations_[index];
    std::string& line = reports_[index];
    line += text(" class ", error_class(code));
    if (!ignores_statuses_ && error_class(code) == MPI_ERR_IN_STATUS) {
      line += text(" holding ", error_class(reported.MPI_ERROR));
    }
    if (!ignores_statuses_ && operation.has_status) {
      line += text(" ", operation.written->describe(reported));
    }
    Random data(mix(data_seed_, index));
    for (Buffer* const buffer : {operation.written, operation.read}) {
      if (buffer == nullptr) continue;
      line += text(" ", buffer->hash());
      buffer->fill(data);
    }
  }

  const std::vector<Operation*>& operations_;
  std::vector<MPI_Request> requests_;
  int size_;
  std::vector<MPI_Status> statuses_;
  std::vector<std::string> reports_;
  bool ignores_statuses_;
  std::uint64_t data_seed_;
};

}  // namespace

void Operation::free_request() {
  if (request != MPI_REQUEST_NULL) NOTED(MPI_Request_free, &request);
}

void start(Round& round, const std::vector<Operation*>& operations) {
  if (operations.empty()) return;
  std::vector<MPI_Request> requests = requests_of(operations);
  if (round.own.one_in(2)) {
    NOTED(MPI_Startall, static_cast<int>(requests.size()), requests.data());
  } else {
    for (MPI_Request& request : requests) NOTED(MPI_Start, &request);
  }
  // Open MPI may replace a request as it starts it.
  for (std::size_t i = 0; i < requests.size(); ++i) operations[i]->request = requests[i];
}

void complete(Round& round, const std::vector<Operation*>& operations) {
  bool ignores_statuses = round.own.one_in(4);
  const std::vector<int> order = round.own.order(static_cast<int>(operations.size()));
  bool waits = round.own.one_in(2);
  const std::string form =
      round.own.pick({"", "", "all", "all", "any", "any", "some", "some", "status"});
  for (const Operation* operation : operations) {
    if (form != "all") break;
    // MPICH's MPI_Testall raises an error for a persistent collective that has none.
    if (operation->is_persistent_collective && is_mpich) waits = true;
    // Without statuses, Open MPI 5's MPI_Waitall overlooks a request that has already failed.
    if (operation->may_fail && open_mpi_version >= 5) ignores_statuses = false;
  }
  Completion completion(round, operations, ignores_statuses);
  note(form == "status" ? "MPI_Request_get_status" : text(waits ? "MPI_Wait" : "MPI_Test", form));
  if (form.empty()) completion.each(waits, order);
  if (form == "all") completion.all(waits);
  if (form == "any") completion.any(waits);
  if (form == "some") completion.some(waits);
  if (form == "status") completion.each_by_status(order);
  completion.finish();
}

}  // namespace dtpack::differential
