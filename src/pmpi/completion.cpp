// The calls that start, complete and free requests.
#include <span>

#include "mpi/errors.hpp"
#include "pmpi/entry_points.hpp"
#include "pmpi/requests.hpp"

namespace dtpack::pmpi {
namespace {

using Kind = Claim::Kind;

/// The requests of a call, and where it leaves its answer. Null stands for an argument that the
/// call does not have: if the program gives null, MPI refuses the call and none is read.
struct Completion {
  const MPI_Request* requests;
  int count = 1;
  const int* flag = nullptr;
  const int* indices = nullptr;
  const int* how_many = nullptr;

  [[nodiscard]] bool says_done() const { return flag == nullptr || *flag != 0; }
  [[nodiscard]] int index(int i) const { return indices != nullptr ? indices[i] : i; }
};

bool has_nothing_to_finish() { return !Claim::any() && !Orphans::any(); }

/// For a call that completes at most one request. Its status follows the `leading` arguments.
[[gnu::noinline]] int complete_one(Kind kind, const Completion& completion, auto mpi,
                                   MPI_Status* status, auto... leading) {
  return reporting(MPI_COMM_WORLD, [&] {
    Claim claim(kind, completion.requests, completion.count);
    if (claim.empty()) return Orphans::drain(mpi(leading..., status));
    MPI_Status own{};
    if (status == MPI_STATUS_IGNORE) status = &own;
    int code = mpi(leading..., status);
    if (has_completed(code) && completion.says_done()) {
      const int own_code = claim.finish(completion.index(0), *status, code);
      // MPICH looks for the request's communicator only in a plain wait or test.
      const bool is_plain = kind == Kind::take && completion.indices == nullptr;
      if (own_code != code)
        code = raise_as_mpich(is_plain ? claim.refused_comm() : MPI_COMM_SELF, own_code);
    }
    return Orphans::drain(claim.result(code));
  });
}

/// Finishes the requests that a call has reported with `code`, and returns the call's new code.
int finish_reported(Claim& claim, const Completion& completion, MPI_Status* statuses, int code) {
  bool some_failed = mpi::class_of(code) == MPI_ERR_IN_STATUS;
  if (!some_failed && (code != MPI_SUCCESS || !completion.says_done())) return code;
  const int reported = completion.how_many != nullptr ? *completion.how_many : completion.count;
  for (int i = 0; i < reported; ++i) {
    const int given = some_failed ? statuses[i].MPI_ERROR : MPI_SUCCESS;
    if (given == MPI_ERR_PENDING) continue;
    const int own_code = claim.finish(completion.index(i), statuses[i], given);
    if (own_code == given) continue;
    if (!std::exchange(some_failed, true)) {
      for (MPI_Status& status : std::span(statuses, reported)) status.MPI_ERROR = MPI_SUCCESS;
    }
    statuses[i].MPI_ERROR = own_code;
  }
  return some_failed && code == MPI_SUCCESS ? raise_as_mpich(MPI_COMM_SELF, MPI_ERR_IN_STATUS)
                                            : code;
}

/// The same for a call that completes all or some, and takes an array of statuses.
[[gnu::noinline]] int complete_many(Kind kind, const Completion& completion, auto mpi,
                                    MPI_Status* statuses, auto... leading) {
  return reporting(MPI_COMM_WORLD, [&] {
    Claim claim(kind, completion.requests, completion.count);
    if (claim.empty()) return Orphans::drain(mpi(leading..., statuses));
    std::vector<MPI_Status> own;
    if (statuses == MPI_STATUSES_IGNORE) {
      own.resize(completion.count);
      statuses = own.data();
    }
    const int code = finish_reported(claim, completion, statuses, mpi(leading..., statuses));
    return Orphans::drain(claim.result(code));
  });
}

// The handlers below go by their parameters. MPI_Request_get_status has those of a test, but its
// requests are const, since it frees none.

template <class Request>
constexpr Kind kind_for = std::is_const_v<Request> ? Kind::look : Kind::take;

int wait_one(auto mpi, MPI_Request* request, MPI_Status* status) {
  if (has_nothing_to_finish()) return mpi(request, status);
  return complete_one(Kind::take, {request}, mpi, status, request);
}

int test_one(auto mpi, MPI_Request* request, int* flag, MPI_Status* status) {
  if (has_nothing_to_finish()) return mpi(request, flag, status);
  return complete_one(Kind::take, {request, 1, flag}, mpi, status, request, flag);
}

int get_status(auto mpi, MPI_Request request, int* flag, MPI_Status* status) {
  return complete_one(Kind::look, {&request, 1, flag}, mpi, status, request, flag);
}

int wait_any(auto mpi, int count, MPI_Request* requests, int* index, MPI_Status* status) {
  if (has_nothing_to_finish()) return mpi(count, requests, index, status);
  return complete_one(Kind::take, {requests, count, nullptr, index}, mpi, status, count, requests,
                      index);
}

template <class Request>
int test_any(auto mpi, int count, Request* requests, int* index, int* flag, MPI_Status* status) {
  if (has_nothing_to_finish()) return mpi(count, requests, index, flag, status);
  return complete_one(kind_for<Request>, {requests, count, flag, index}, mpi, status, count,
                      requests, index, flag);
}

int wait_all(auto mpi, int count, MPI_Request* requests, MPI_Status* statuses) {
  if (has_nothing_to_finish()) return mpi(count, requests, statuses);
  return complete_many(Kind::take, {requests, count}, mpi, statuses, count, requests);
}

template <class Request>
int test_all(auto mpi, int count, Request* requests, int* flag, MPI_Status* statuses) {
  if (has_nothing_to_finish()) return mpi(count, requests, flag, statuses);
  return complete_many(kind_for<Request>, {requests, count, flag}, mpi, statuses, count, requests,
                       flag);
}

template <class Request>
int complete_some(auto mpi, int count, Request* requests, int* how_many, int* indices,
                  MPI_Status* statuses) {
  if (has_nothing_to_finish()) return mpi(count, requests, how_many, indices, statuses);
  return complete_many(kind_for<Request>, {requests, count, nullptr, indices, how_many}, mpi,
                       statuses, count, requests, how_many, indices);
}

int start_requests(MPI_Request* requests, int count, const auto& start) {
  if (has_nothing_to_finish()) return start();
  return reporting(MPI_COMM_WORLD, [&] {
    Claim claim(Kind::take, requests, count);
    claim.start();
    const int failure = claim.result(MPI_SUCCESS);
    return Orphans::drain(failure != MPI_SUCCESS ? failure : start());
  });
}

int start_one(auto mpi, MPI_Request* request) {
  return start_requests(request, 1, [&] { return mpi(request); });
}

int start_all(auto mpi, int count, MPI_Request* requests) {
  return start_requests(requests, count, [&] { return mpi(count, requests); });
}

int free_request(auto mpi, MPI_Request* request) {
  if (has_nothing_to_finish()) return mpi(request);
  return reporting(MPI_COMM_WORLD,
                   [&] { return Orphans::drain(Claim(Kind::take, request, 1).free(request)); });
}

}  // namespace
}  // namespace dtpack::pmpi

DTPACK_INTERCEPT_ALWAYS(MPI_Start, 1, dtpack::pmpi::start_one)
DTPACK_INTERCEPT_ALWAYS(MPI_Startall, 2, dtpack::pmpi::start_all)
DTPACK_INTERCEPT_ALWAYS(MPI_Wait, 2, dtpack::pmpi::wait_one)
DTPACK_INTERCEPT_ALWAYS(MPI_Test, 3, dtpack::pmpi::test_one)
DTPACK_INTERCEPT_ALWAYS(MPI_Waitany, 4, dtpack::pmpi::wait_any)
DTPACK_INTERCEPT_ALWAYS(MPI_Testany, 5, dtpack::pmpi::test_any)
DTPACK_INTERCEPT_ALWAYS(MPI_Waitall, 3, dtpack::pmpi::wait_all)
DTPACK_INTERCEPT_ALWAYS(MPI_Testall, 4, dtpack::pmpi::test_all)
DTPACK_INTERCEPT_ALWAYS(MPI_Waitsome, 5, dtpack::pmpi::complete_some)
DTPACK_INTERCEPT_ALWAYS(MPI_Testsome, 5, dtpack::pmpi::complete_some)
DTPACK_INTERCEPT_ALWAYS(MPI_Request_free, 1, dtpack::pmpi::free_request)
DTPACK_INTERCEPT_ALWAYS(MPI_Request_get_status, 3, dtpack::pmpi::get_status)
#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
DTPACK_INTERCEPT_ALWAYS(MPI_Request_get_status_any, 5, dtpack::pmpi::test_any)
DTPACK_INTERCEPT_ALWAYS(MPI_Request_get_status_all, 4, dtpack::pmpi::test_all)
DTPACK_INTERCEPT_ALWAYS(MPI_Request_get_status_some, 5, dtpack::pmpi::complete_some)
#endif
