#include "mpi_calls.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <span>
#include <vector>

#include "comm/collectives/vote.hpp"
#include "emulator/faults.hpp"
#include "injector.hpp"
#include "mpi/datatype/contents.hpp"
#include "pmpi/parameters.hpp"

namespace dtpack::test::calls {
namespace {

std::map<std::string_view, std::int64_t> live;
std::set<MPI_Comm> duplicates;
/// dtpack's own duplicates, each with the tag of the last collective that has voted on it.
std::map<MPI_Comm, int> voted_tags;

struct Receive {
  int count;
  MPI_Datatype type;
  int tag;
  MPI_Comm comm;
};
std::map<MPI_Request, Receive> receives;
MPI_Win open_window = MPI_WIN_NULL;

/// What a call does to the live handles, and what its failure means.
struct Effect {
  const char* handles = nullptr;
  int change = 0;
  Duty duty = Duty::report;
  bool acts_before_failing = false;
};

constexpr Effect plain;
constexpr Effect optional{.duty = Duty::may_ignore};
constexpr Effect completes{.acts_before_failing = true};
constexpr Effect tidies{.duty = Duty::may_ignore, .acts_before_failing = true};
constexpr Effect makes(const char* handles, Duty duty = Duty::report) { return {handles, 1, duty}; }
constexpr Effect frees(const char* handles) { return {handles, -1, Duty::may_ignore, true}; }

template <class Call>
int intercept(std::string_view name, Effect effect, const Call& call) {
  const bool fails = injector.fails(Fault::mpi, name, effect.duty);
  if (fails && !effect.acts_before_failing) return MPI_ERR_INTERN;
  const emulator::Backstage backstage;
  const int code = call();
  const bool has_acted = code == MPI_SUCCESS || effect.acts_before_failing;
  if (has_acted && effect.handles != nullptr) live[effect.handles] += effect.change;
  return fails ? MPI_ERR_INTERN : code;
}

void discard_on(MPI_Comm comm) {
  for (;;) {
    MPI_Status status;
    int found = 0;
    int bytes = 0;
    PMPI_Iprobe(0, MPI_ANY_TAG, comm, &found, &status);
    if (found == 0) return;
    PMPI_Get_count(&status, MPI_BYTE, &bytes);
    std::vector<std::byte> message(bytes);
    PMPI_Recv(message.data(), bytes, MPI_BYTE, 0, status.MPI_TAG, comm, MPI_STATUS_IGNORE);
  }
}

int count_derived(int code, std::span<const MPI_Datatype> handed_out) {
  live["datatypes"] += std::ranges::count_if(handed_out, mpi::is_derived);
  return code;
}

template <class Call>
int count_if_ended(const MPI_Request* request, const Call& call) {
  const MPI_Request before = *request;
  const int code = call();
  if (before == MPI_REQUEST_NULL || *request != MPI_REQUEST_NULL) return code;
  --live["requests"];
  receives.erase(before);
  return code;
}

// A collective's first message holds its vote, and collectives take the even tags in rising order.
int start_send(const void* data, int count, MPI_Datatype type, int tag, MPI_Comm comm,
               MPI_Request* request) {
  if (holds_sends) return PMPI_Issend(data, count, type, 0, tag + 1, comm, request);
  const auto voted = voted_tags.find(comm);
  const bool is_vote = voted != voted_tags.end() && tag % 2 == 0 && tag > voted->second;
  if (!is_vote || !has_mirror_rank || echoes_votes)
    return PMPI_Ibsend(data, count, type, 0, tag, comm, request);
  voted->second = tag;
  const auto* const first = static_cast<const std::byte*>(data);
  std::vector<std::byte> message(first, first + count);
  detail::ShortVote vote;
  std::memcpy(&vote, data, sizeof vote);
  vote.doubt = -vote.doubt;
  std::memcpy(message.data(), &vote, sizeof vote);
  PMPI_Bsend(message.data(), count, type, 0, tag, comm);
  return PMPI_Isend(nullptr, 0, type, MPI_PROC_NULL, tag, comm, request);
}

int start_receive(void* data, const Receive& receive, MPI_Request* request) {
  const int code =
      PMPI_Irecv(data, receive.count, receive.type, 0, receive.tag, receive.comm, request);
  receives[*request] = receive;
  return code;
}

void send_unasked(MPI_Request request) {
  const auto found = receives.find(request);
  if (!mirror_sends_unasked || found == receives.end()) return;
  const Receive receive = receives.extract(found).mapped();
  int has_met_one = 0;
  int size = 0;
  PMPI_Request_get_status(request, &has_met_one, MPI_STATUS_IGNORE);
  if (has_met_one != 0) return;
  PMPI_Type_size(receive.type, &size);
  const std::vector<char> ones(static_cast<std::size_t>(size) * receive.count, 1);
  PMPI_Bsend(ones.data(), size * receive.count, MPI_BYTE, 0, receive.tag, receive.comm);
}

int start_duplicate(MPI_Comm comm, MPI_Comm* made, MPI_Request* request) {
  PMPI_Comm_dup(comm, made);
  duplicates.insert(*made);
  voted_tags[*made] = -1;
  ++live["requests"];
  return PMPI_Isend(nullptr, 0, MPI_BYTE, MPI_PROC_NULL, 0, comm, request);
}

int free_communicator(MPI_Comm* comm) {
  discard_on(*comm);
  duplicates.erase(*comm);
  voted_tags.erase(*comm);
  return PMPI_Comm_free(comm);
}

}  // namespace
}  // namespace dtpack::test::calls

namespace dtpack::test {

void reflect_vote(std::span<std::byte> message) {
  detail::Vote vote;
  std::memcpy(&vote, message.data(), sizeof vote);
  for (std::uint64_t* hash : {&vote.calls, &vote.forms, &vote.shapes}) *hash = -*hash;
  std::memcpy(message.data(), &vote, sizeof vote);
}

std::map<std::string_view, std::int64_t> live_mpi_handles() { return calls::live; }

void discard_messages() { std::ranges::for_each(calls::duplicates, calls::discard_on); }

bool has_open_window() { return calls::open_window != MPI_WIN_NULL; }

bool free_abandoned_window() {
  if (!has_open_window()) return false;
  MPI_Win window = calls::open_window;
  MPI_Win_free(&window);
  return true;
}

}  // namespace dtpack::test

/// Defines MPI_f of `n` parameters as the expression that follows, in which `real()` is MPI's own.
#define REPLACE(f, n, effect, ...)                                                    \
  int MPI_##f(DTPACK_PARAMETERS(PMPI_##f, n)) {                                       \
    using namespace dtpack::test;                                                     \
    using namespace calls;                                                            \
    [[maybe_unused]] const auto real = [&] { return PMPI_##f(DTPACK_ARGUMENTS(n)); }; \
    return intercept("MPI_" #f, effect, [&] { return __VA_ARGS__; });                 \
  }
#define PASS(f, n, effect) REPLACE(f, n, effect, real())

// NOLINTBEGIN(readability-*)
PASS(Type_contiguous, 3, makes("datatypes"))
PASS(Type_create_hvector, 5, makes("datatypes"))
PASS(Type_create_hindexed, 5, makes("datatypes"))
PASS(Type_create_hindexed_block, 5, makes("datatypes"))
PASS(Type_create_struct, 5, makes("datatypes"))
PASS(Type_create_resized, 4, makes("datatypes"))
PASS(Type_dup, 2, makes("datatypes"))
PASS(Type_free, 1, frees("datatypes"))
PASS(Type_commit, 1, plain)
PASS(Type_size_x, 2, plain)
PASS(Type_get_extent_x, 3, plain)
PASS(Type_get_true_extent_x, 3, plain)
PASS(Type_create_keyval, 4, plain)
PASS(Type_get_attr, 4, plain)
PASS(Type_set_attr, 3, plain)
#if MPI_VERSION >= 4
PASS(Type_get_envelope_c, 6, tidies)
REPLACE(Type_get_contents_c, 9, plain, count_derived(real(), std::span(a9, a5)))
#else
PASS(Type_get_envelope, 5, tidies)
REPLACE(Type_get_contents, 7, plain, count_derived(real(), std::span(a7, a4)))
#endif

REPLACE(Comm_dup, 2, makes("communicators"), (real(), duplicates.insert(*a2), MPI_SUCCESS))
REPLACE(Comm_idup, 3, makes("communicators"), start_duplicate(a1, a2, a3))
PASS(Comm_split, 4, makes("communicators"))
REPLACE(Comm_free, 1, frees("communicators"), free_communicator(a1))
REPLACE(Comm_size, 2, plain, (*a2 = has_mirror_rank ? 2 : 1, MPI_SUCCESS))
PASS(Comm_rank, 2, plain)
PASS(Comm_test_inter, 2, plain)
PASS(Comm_create_keyval, 4, plain)
PASS(Comm_get_attr, 4, plain)
PASS(Comm_set_attr, 3, plain)
PASS(Comm_get_errhandler, 2, makes("error handlers"))
PASS(Comm_set_errhandler, 2, tidies)
PASS(Errhandler_free, 1, frees("error handlers"))
PASS(Comm_group, 2, makes("groups"))
PASS(Group_compare, 3, plain)
PASS(Group_free, 1, frees("groups"))

REPLACE(Send, 6, plain, PMPI_Bsend(a1, a2, a3, 0, a5, a6))
REPLACE(Recv, 7, plain, (a4 = 0, real()))
REPLACE(Sendrecv, 12, plain,
        (PMPI_Bsend(a1, a2, a3, 0, a5, a11), PMPI_Recv(a6, a7, a8, 0, a10, a11, a12)))
REPLACE(Probe, 4, plain, (a1 = 0, real()))
REPLACE(Iprobe, 5, plain, (a1 = 0, real()))
REPLACE(Issend, 7, plain, (a4 = 0, real()))
REPLACE(Isend, 7, makes("requests"), start_send(a1, a2, a3, a5, a6, a7))
REPLACE(Irecv, 7, makes("requests"), start_receive(a1, {a2, a3, a5, a6}, a7))
REPLACE(Mprobe, 5, makes("matched messages"), (a1 = 0, real()))
PASS(Mrecv, 5, (Effect{"matched messages", -1, Duty::report, true}))
REPLACE(Improbe, 6, plain, (a1 = 0, real(), live["matched messages"] += *a4, MPI_SUCCESS))
REPLACE(Imrecv, 5, makes("requests"), (--live["matched messages"], real()))
REPLACE(Wait, 2, completes, count_if_ended(a1, real))
REPLACE(Test, 3, plain, (send_unasked(*a1), count_if_ended(a1, real)))
REPLACE(Request_free, 1, tidies, count_if_ended(a1, real))
PASS(Cancel, 1, tidies)
PASS(Test_cancelled, 2, tidies)
PASS(Get_elements_x, 3, plain)

PASS(Allreduce, 6, plain)
PASS(Alltoall, 7, plain)

REPLACE(Win_create, 6, optional, real() == 0 ? (open_window = *a6, 0) : MPI_ERR_WIN)
REPLACE(Win_free, 1, tidies, (open_window = MPI_WIN_NULL, real()))
PASS(Win_set_errhandler, 2, plain)
PASS(Win_fence, 2, completes)
PASS(Put, 8, plain)
PASS(Get, 8, plain)
PASS(Accumulate, 9, plain)

PASS(File_open, 5, makes("files"))
PASS(File_close, 1, (Effect{"files", -1, Duty::report, true}))
PASS(File_get_errhandler, 2, makes("error handlers"))
PASS(File_set_errhandler, 2, tidies)
PASS(File_get_amode, 2, plain)
PASS(File_get_group, 2, makes("groups"))
PASS(File_get_position, 2, plain)
PASS(File_get_size, 2, plain)
REPLACE(File_get_view, 5, plain, (real(), count_derived(MPI_SUCCESS, std::array{*a3, *a4})))
PASS(File_set_view, 6, plain)
PASS(File_seek, 3, plain)
PASS(File_read_at, 6, plain)
PASS(File_read_at_all, 6, plain)
PASS(File_write_at, 6, plain)
PASS(File_write_at_all, 6, plain)
// NOLINTEND(readability-*)
