// The calls that start, complete and free requests, and MPI_Finalize.
#include "mpi/errors.hpp"
#include "pmpi/requests.hpp"

namespace dtpack::pmpi {
namespace {

using Kind = Claim::Kind;

/// Where a call leaves its answer. Null stands for an argument that the call does not have: if the
/// program gives null, MPI refuses the call and none is read.
struct Answer {
  const int* flag = nullptr;
  const int* indices = nullptr;
  const int* how_many = nullptr;

  [[nodiscard]] bool says_done() const { return flag == nullptr || *flag != 0; }
  [[nodiscard]] int index(int i) const { return indices != nullptr ? indices[i] : i; }
};

/// For a `call` that completes at most one request, and takes a status.
template <class Call>
int complete_one(Kind kind, const MPI_Request* requests, int count, MPI_Status* status,
                 const Answer& answer, const Call& call) {
  return reporting(MPI_COMM_WORLD, [&] {
    Claim claim(kind, requests, count);
    if (claim.empty()) return Orphans::drain(call(status));
    MPI_Status own{};
    if (status == MPI_STATUS_IGNORE) status = &own;
    const int code = call(status);
    if (has_completed(code) && answer.says_done()) claim.finish(answer.index(0), *status, code);
    return Orphans::drain(claim.result(code));
  });
}

/// For a `call` that completes all or some, and takes an array of statuses.
template <class Call>
int complete_many(Kind kind, const MPI_Request* requests, int count, MPI_Status* statuses,
                  const Answer& answer, const Call& call) {
  return reporting(MPI_COMM_WORLD, [&] {
    Claim claim(kind, requests, count);
    if (claim.empty()) return Orphans::drain(call(statuses));
    std::vector<MPI_Status> own;
    if (statuses == MPI_STATUSES_IGNORE) {
      own.resize(count);
      statuses = own.data();
    }
    const int code = call(statuses);
    const bool some_failed = mpi::class_of(code) == MPI_ERR_IN_STATUS;
    if (some_failed || (code == MPI_SUCCESS && answer.says_done())) {
      const int reported = answer.how_many != nullptr ? *answer.how_many : count;
      for (int i = 0; i < reported; ++i) {
        const int own_code = some_failed ? statuses[i].MPI_ERROR : MPI_SUCCESS;
        if (own_code != MPI_ERR_PENDING) claim.finish(answer.index(i), statuses[i], own_code);
      }
    }
    return Orphans::drain(claim.result(code));
  });
}

template <class Call>
int start(MPI_Request* requests, int count, const Call& call) {
  return reporting(MPI_COMM_WORLD, [&] {
    Claim claim(Kind::take, requests, count);
    claim.start();
    const int failure = claim.result(MPI_SUCCESS);
    return failure != MPI_SUCCESS ? failure : call();
  });
}

}  // namespace
}  // namespace dtpack::pmpi

using namespace dtpack::pmpi;

int MPI_Start(MPI_Request* request) {
  return start(request, 1, [&] { return PMPI_Start(request); });
}

int MPI_Startall(int count, MPI_Request requests[]) {
  return start(requests, count, [&] { return PMPI_Startall(count, requests); });
}

int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  return complete_one(Kind::take, request, 1, status, {},
                      [&](MPI_Status* out) { return PMPI_Wait(request, out); });
}

int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  return complete_one(Kind::take, request, 1, status, {.flag = flag},
                      [&](MPI_Status* out) { return PMPI_Test(request, flag, out); });
}

int MPI_Waitany(int count, MPI_Request requests[], int* index, MPI_Status* status) {
  return complete_one(Kind::take, requests, count, status, {.indices = index},
                      [&](MPI_Status* out) { return PMPI_Waitany(count, requests, index, out); });
}

int MPI_Testany(int count, MPI_Request requests[], int* index, int* flag, MPI_Status* status) {
  return complete_one(
      Kind::take, requests, count, status, {.flag = flag, .indices = index},
      [&](MPI_Status* out) { return PMPI_Testany(count, requests, index, flag, out); });
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[]) {
  return complete_many(Kind::take, requests, count, statuses, {},
                       [&](MPI_Status* out) { return PMPI_Waitall(count, requests, out); });
}

int MPI_Testall(int count, MPI_Request requests[], int* flag, MPI_Status statuses[]) {
  return complete_many(Kind::take, requests, count, statuses, {.flag = flag},
                       [&](MPI_Status* out) { return PMPI_Testall(count, requests, flag, out); });
}

int MPI_Waitsome(int count, MPI_Request requests[], int* how_many, int indices[],
                 MPI_Status statuses[]) {
  return complete_many(
      Kind::take, requests, count, statuses, {.indices = indices, .how_many = how_many},
      [&](MPI_Status* out) { return PMPI_Waitsome(count, requests, how_many, indices, out); });
}

int MPI_Testsome(int count, MPI_Request requests[], int* how_many, int indices[],
                 MPI_Status statuses[]) {
  return complete_many(
      Kind::take, requests, count, statuses, {.indices = indices, .how_many = how_many},
      [&](MPI_Status* out) { return PMPI_Testsome(count, requests, how_many, indices, out); });
}

int MPI_Request_get_status(MPI_Request request, int* flag, MPI_Status* status) {
  return complete_one(Kind::look, &request, 1, status, {.flag = flag},
                      [&](MPI_Status* out) { return PMPI_Request_get_status(request, flag, out); });
}

#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)

int MPI_Request_get_status_any(int count, const MPI_Request requests[], int* index, int* flag,
                               MPI_Status* status) {
  return complete_one(Kind::look, requests, count, status, {.flag = flag, .indices = index},
                      [&](MPI_Status* out) {
                        return PMPI_Request_get_status_any(count, requests, index, flag, out);
                      });
}

int MPI_Request_get_status_all(int count, const MPI_Request requests[], int* flag,
                               MPI_Status statuses[]) {
  return complete_many(Kind::look, requests, count, statuses, {.flag = flag}, [&](MPI_Status* out) {
    return PMPI_Request_get_status_all(count, requests, flag, out);
  });
}

int MPI_Request_get_status_some(int count, const MPI_Request requests[], int* how_many,
                                int indices[], MPI_Status statuses[]) {
  return complete_many(Kind::look, requests, count, statuses,
                       {.indices = indices, .how_many = how_many}, [&](MPI_Status* out) {
                         return PMPI_Request_get_status_some(count, requests, how_many, indices,
                                                             out);
                       });
}

#endif

int MPI_Request_free(MPI_Request* request) {
  return reporting(MPI_COMM_WORLD, [&] {
    Claim claim(Kind::take, request, 1);
    if (!claim.adopt()) return PMPI_Request_free(request);
    *request = MPI_REQUEST_NULL;
    return Orphans::drain(MPI_SUCCESS);
  });
}

int MPI_Barrier(MPI_Comm comm) { return Orphans::drain(PMPI_Barrier(comm)); }

// MPICH waits here for every request on the communicator, so for those that dtpack has kept too.
int MPI_Comm_disconnect(MPI_Comm* comm) {
  if (comm != nullptr) Orphans::finish_on(*comm);
  return PMPI_Comm_disconnect(comm);
}

int MPI_Finalize() {
  if (!dtpack::mpi::is_running()) return PMPI_Finalize();
  Orphans::abandon();
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  // The program's own callbacks may still communicate in here.
  const int code = PMPI_Finalize();
  if (settings().stats) print_stats(rank);
  return code;
}
