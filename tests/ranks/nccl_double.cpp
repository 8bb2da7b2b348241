#include "nccl_double.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <source_location>
#include <thread>
#include <utility>
#include <vector>

#include "emulator/address_space.hpp"
#include "emulator/capture.hpp"
#include "emulator/fatal.hpp"
#include "emulator/faults.hpp"
#include "model/arithmetic.hpp"
#include "nccl_transport.hpp"

namespace emulator = dtpack::emulator;
namespace transport = dtpack::test::nccl_transport;
using namespace dtpack::test::nccl_double;
using dtpack::Basic;
using dtpack::Op;
using dtpack::test::Bytes;

namespace dtpack::test::nccl_double {

template <class Record>
void append(Bytes& bytes, const Record& record) {
  const auto added = std::as_bytes(std::span(&record, 1));
  bytes.insert(bytes.end(), added.begin(), added.end());
}

template <class Record>
Record take_last(Bytes& bytes) {
  Record record;
  std::memcpy(&record, &bytes.at(bytes.size() - sizeof record), sizeof record);
  bytes.resize(bytes.size() - sizeof record);
  return record;
}

/// What an ncclUniqueId holds. The process that made it must be rank 0's.
struct Id {
  int process;
  int serial;  ///< From 1.

  auto operator<=>(const Id&) const = default;
};

enum class Topic { join, data, receipt, collective, leave };

struct Envelope {
  Id id;
  int to;
  int from;
  Topic topic;

  auto operator<=>(const Envelope&) const = default;
};

/// What has come for this process's ranks, in order. The emulator's lock guards it.
using Inboxes = std::map<Envelope, std::deque<Bytes>>;

void fetch_messages() {
  while (std::optional<Bytes> message = transport::receive()) {
    const auto envelope = take_last<Envelope>(*message);
    emulator::global<Inboxes>()[envelope].push_back(std::move(*message));
  }
}

/// One rank's end of a communicator. Queued groups share it, since they outlive an abort.
struct Endpoint {
  void send(int peer, Topic topic, Bytes message = {}) const {
    if (is_mirrored) return inbox(peer, topic).push_back(std::move(message));
    const Envelope envelope{id, peer, rank, topic};
    if (processes[peer] == processes[rank])
      return emulator::global<Inboxes>()[envelope].push_back(std::move(message));
    append(message, envelope);
    transport::send(processes[peer], std::move(message));
  }
  [[nodiscard]] std::deque<Bytes>& inbox(int peer, Topic topic) const {
    return emulator::global<Inboxes>()[{id, rank, peer, topic}];
  }
  [[nodiscard]] bool has(int peer, Topic topic) const { return !inbox(peer, topic).empty(); }
  [[nodiscard]] bool has_from_all(Topic topic) const {
    for (int peer = 0; peer < size; ++peer) {
      if (!has(peer, topic)) return false;
    }
    return true;
  }
  Bytes take(int peer, Topic topic) const {  // NOLINT(*-use-nodiscard): a receipt holds nothing
    Bytes message = std::move(inbox(peer, topic).front());
    inbox(peer, topic).pop_front();
    return message;
  }

  Id id{};
  int rank = 0;
  int size = 0;
  int device = 0;
  std::vector<int> processes;  ///< Of each rank.
  bool is_mirrored = mirror != nullptr;
  std::atomic<ncclResult_t> error = ncclSuccess;
  std::atomic<bool> is_aborted = false;
  bool hangs = false;
  const void* running_group = nullptr;
};

}  // namespace dtpack::test::nccl_double

struct ncclComm {
  std::shared_ptr<Endpoint> end = std::make_shared<Endpoint>();
  bool has_failed = false;
  emulator::Marker last_group;
  std::function<void()> unqueued;  ///< Of a nonblocking call.
  int polls_left = 0;
  std::atomic<std::thread::id> grouping_thread;  ///< One that has calls on it in an open group.
};

namespace {

struct Call {
  enum Kind { send, receive, broadcast, all_gather, all_reduce, reduce, reduce_scatter } kind;
  ncclComm_t comm;
  cudaStream_t stream;
  const void* source;
  void* destination;
  std::size_t count;
  ncclDataType_t type;
  int peer = 0;  ///< Or the root.
  ncclRedOp_t op = ncclSum;

  [[nodiscard]] Basic basic() const {
    static constexpr std::array basics{
        Basic::int8,   Basic::uint8,   Basic::int32,   Basic::uint32,  Basic::int64,
        Basic::uint64, Basic::float16, Basic::float32, Basic::float64, Basic::bfloat16};
    return basics.at(type);
  }
  [[nodiscard]] int bytes() const { return static_cast<int>(count * dtpack::Type(basic()).size()); }
};

thread_local std::vector<Call> group;
thread_local ncclResult_t group_error = ncclSuccess;

void require_no_other_thread(const ncclComm& comm) {
  const std::thread::id inside = comm.grouping_thread;
  if (inside != std::thread::id() && inside != std::this_thread::get_id())
    emulator::fatal("two threads were inside one NCCL communicator at once");
}

/// A group on its stream. A graph runs it again and again.
class QueuedGroup {
 public:
  explicit QueuedGroup(const std::vector<Call>& calls) : calls_(calls), end_(calls[0].comm->end) {}

  /// Does what needs no waiting, and says whether the group has then ended.
  bool poll() {
    if (end_->is_aborted) return true;
    if (end_->running_group == nullptr) begin();
    if (end_->running_group != this || end_->hangs) return false;
    fetch_messages();
    // A rank may be its own peer, so one call may let an earlier one end.
    while (std::erase_if(pending_, [&](const Call* call) { return try_to_end(*call); }) > 0) {
    }
    if (pending_.empty()) end_->running_group = nullptr;
    return pending_.empty();
  }

 private:
  using Arguments = std::array<int, 5>;

  static Arguments arguments_of(const Call& call) {
    return {call.kind, call.bytes(), call.type, call.peer, call.op};
  }

  std::byte* open(const Call& call, const void* address, int bytes) const {
    auto& space = emulator::global<emulator::AddressSpace>();
    emulator::Allocation* allocation = space.find(address);
    if (allocation == nullptr || allocation->kind != emulator::Kind::device ||
        allocation->device != end_->device || !allocation->range.contains(address, bytes) ||
        reinterpret_cast<std::uintptr_t>(address) % dtpack::Type(call.basic()).size() != 0) {
      emulator::fatal("NCCL was given ", address, ", which is not aligned, live memory of its GPU");
    }
    space.open(*allocation);
    return static_cast<std::byte*>(const_cast<void*>(address));
  }

  [[nodiscard]] Bytes read(const Call& call) const {
    const int bytes = call.bytes() * (call.kind == Call::reduce_scatter ? end_->size : 1);
    const std::byte* const first = open(call, call.source, bytes);
    return {first, first + bytes};
  }

  void write(const Call& call, const Bytes& result) const {
    std::ranges::copy(result, open(call, call.destination, static_cast<int>(result.size())));
  }

  void begin() {
    end_->running_group = this;
    for (const Call& call : calls_) {
      pending_.push_back(&call);
      if (call.kind == Call::send) end_->send(call.peer, Topic::data, read(call));
      if (call.kind <= Call::receive) continue;
      for (int peer = 0; peer < end_->size; ++peer) {
        Bytes message = read(call);
        if (end_->is_mirrored && peer != end_->rank) mirror(call.type, message);
        append(message, arguments_of(call));
        end_->send(peer, Topic::collective, std::move(message));
      }
    }
    if (end_->is_mirrored) act_as_mirror();
  }

  /// Ends the sends and receives, whether or not they are pairs.
  void act_as_mirror() {
    for (const Call& call : calls_) {
      if (call.kind != Call::receive) continue;
      write(call, end_->has(call.peer, Topic::data) ? end_->take(call.peer, Topic::data)
                                                    : Bytes(call.bytes(), std::byte{1}));
    }
    for (const Call& call : calls_) end_->inbox(call.peer, Topic::data).clear();
    std::erase_if(pending_, [](const Call* call) { return call->kind <= Call::receive; });
  }

  bool try_to_end(const Call& call) {
    if (call.kind > Call::receive) return end_->has_from_all(Topic::collective) && combine(call);
    const Topic awaited = call.kind == Call::send ? Topic::receipt : Topic::data;
    if (!end_->has(call.peer, awaited)) return false;
    const Bytes message = end_->take(call.peer, awaited);
    if (call.kind == Call::send) return true;
    if (std::ssize(message) == call.bytes()) {
      write(call, message);
    } else if (!lets_ranks_differ) {
      end_->error = ncclInvalidUsage;
    }
    end_->send(call.peer, Topic::receipt);
    return true;
  }

  /// Says whether the collective ends.
  bool combine(const Call& call) {
    std::vector<Bytes> parts;
    for (int peer = 0; peer < end_->size; ++peer) {
      Bytes& part = parts.emplace_back(end_->take(peer, Topic::collective));
      const auto theirs = take_last<Arguments>(part);
      if (theirs != arguments_of(call) && !lets_ranks_differ)
        emulator::fatal("the ranks called unlike NCCL collectives");
      end_->hangs = theirs[0] != call.kind || theirs[1] != call.bytes();
      if (end_->hangs) return false;
      if (call.kind != Call::reduce_scatter) continue;
      const auto first = part.begin() + end_->rank * call.bytes();
      part = Bytes(first, first + call.bytes());
    }
    if (call.kind == Call::reduce && call.peer != end_->rank) return true;
    Bytes result = parts[call.kind == Call::broadcast ? call.peer : 0];
    for (const Bytes& part : std::span(parts).subspan(1)) {
      if (call.kind == Call::all_gather) {
        result.insert(result.end(), part.begin(), part.end());
      } else if (call.kind != Call::broadcast) {
        const Op op = std::array{Op::sum, Op::prod, Op::max, Op::min}.at(call.op);
        result = dtpack::test::combined(op, call.basic(), result, part);
      }
    }
    write(call, result);
    return true;
  }

  std::vector<Call> calls_;
  std::shared_ptr<Endpoint> end_;
  std::vector<const Call*> pending_;
};

/// A communicator's groups run in the order of their calls, whatever their streams.
void enqueue(const std::vector<Call>& calls) {
  ncclComm& comm = *calls[0].comm;
  const cudaError_t status = emulator::runtime_call([&] {
    const emulator::StreamPtr stream = emulator::find_stream(calls[0].stream);
    emulator::require(stream->device == comm.end->device);
    const auto poll = [queued = std::make_shared<QueuedGroup>(calls)] { return queued->poll(); };
    if (stream->capture) return submit(stream, {.has_met_peers = poll});
    submit(stream, {.after = {comm.last_group}, .has_met_peers = poll});
    comm.last_group = end_of(stream);
  });
  if (status != cudaSuccess) emulator::fatal("NCCL could not use its stream");
}

ncclResult_t end_group(ncclResult_t verdict) {
  if (group_error == ncclSuccess) group_error = verdict;
  if (--open_groups > 0) return verdict;
  const std::vector<Call> calls = std::exchange(group, {});
  ncclResult_t error = std::exchange(group_error, ncclSuccess);
  if (calls.empty()) return error;
  int unmatched = 0;
  for (const Call& call : calls) {
    call.comm->grouping_thread = std::thread::id();
    if (call.comm != calls[0].comm || call.stream != calls[0].stream) error = ncclInvalidUsage;
    if (call.kind <= Call::receive && call.peer == call.comm->end->rank)
      unmatched += call.kind == Call::send ? 1 : -1;
  }
  if (error == ncclSuccess && unmatched != 0) error = ncclInvalidUsage;
  if (error != ncclSuccess) return calls[0].comm->has_failed = true, error;
  if (!is_nonblocking) return enqueue(calls), ncclSuccess;
  calls[0].comm->unqueued = [calls] { enqueue(calls); };
  calls[0].comm->polls_left = 2;
  return ncclInProgress;
}

/// The start of each call.
struct Entry {
  explicit Entry(const std::source_location& where = std::source_location::current())
      : verdict(judge == nullptr || emulator::Backstage::is_on() ? ncclSuccess
                                                                 : judge(where.function_name())) {}

  ncclResult_t verdict;
  emulator::Backstage backstage;
};

ncclResult_t add(const Call& call, const Entry& entry = Entry()) {
  if (call.comm->unqueued) emulator::fatal("an NCCL call came while the last was in progress");
  if (call.comm->has_failed) emulator::fatal("an NCCL communicator was used after it had failed");
  if (call.peer < 0 || call.peer >= call.comm->end->size) return ncclInvalidArgument;
  require_no_other_thread(*call.comm);
  call.comm->grouping_thread = std::this_thread::get_id();
  if (call.kind >= Call::all_reduce) {
    constexpr std::size_t words_of_votes = 9;
    ++(call.type == ncclUint64 && call.count == words_of_votes ? sums_of_votes : reductions);
  }
  ++open_groups;
  group.push_back(call);
  return end_group(entry.verdict);
}

/// `has_come` runs under the emulator's lock.
void wait_for_peers(const char* function, const std::function<bool()>& has_come) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  for (;; std::this_thread::yield()) {
    bool is_done = false;
    emulator::runtime_call([&] { fetch_messages(), is_done = has_come(); });
    if (is_done) return;
    if (!transport::is_open()) emulator::fatal(function, " waits for peers at exit");
    if (std::chrono::steady_clock::now() > deadline)
      emulator::fatal(function, " hangs, since another rank does not call it");
  }
}

/// Rank 0 hears from each rank where it is, and tells them all.
void join(Endpoint& end) {
  transport::open();
  const int own = transport::own_process();
  end.processes.assign(end.size, own);
  if (end.is_mirrored) return;
  if (end.rank == 0 && end.id.process != own) emulator::fatal("rank 0 did not make the id");
  end.processes[0] = end.id.process;
  emulator::runtime_call([&] {
    Bytes where;
    append(where, own);
    end.send(0, Topic::join, where);
  });
  wait_for_peers("ncclCommInitRank", [&] {
    if (end.rank == 0) {
      if (!end.has_from_all(Topic::join)) return false;
      Bytes table;
      for (int peer = 0; peer < end.size; ++peer) {
        Bytes where = end.take(peer, Topic::join);
        append(table, end.processes[peer] = take_last<int>(where));
      }
      for (int peer = 0; peer < end.size; ++peer) end.send(peer, Topic::join, table);
    }
    if (!end.has(0, Topic::join)) return false;
    std::ranges::copy(end.take(0, Topic::join),
                      std::as_writable_bytes(std::span(end.processes)).begin());
    return true;
  });
}

/// Each rank tells the others that it has ended the communicator. One that `waits` hears them all.
ncclResult_t end(ncclComm_t comm, bool waits, const Entry& entry = Entry()) {
  require_no_other_thread(*comm);
  Endpoint& end = *comm->end;
  end.is_aborted = !waits;
  emulator::runtime_call([&] {
    if (waits) drain(comm->last_group);
    for (int peer = 0; peer < end.size; ++peer) end.send(peer, Topic::leave);
  });
  if (waits) wait_for_peers("ncclCommDestroy", [&] { return end.has_from_all(Topic::leave); });
  emulator::runtime_call([&] {
    std::erase_if(emulator::global<Inboxes>(), [&](const auto& inbox) {
      return inbox.first.id == end.id && inbox.first.to == end.rank;
    });
    delete comm;
  });
  --live_communicators;
  return entry.verdict;
}

ncclResult_t answer(int value, int* result, const Entry& entry = Entry()) {
  if (entry.verdict == ncclSuccess) *result = value;
  return entry.verdict;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ncclResult_t ncclGroupStart() { return answer(open_groups + 1, &open_groups); }

ncclResult_t ncclGroupEnd() {
  const Entry entry;
  return end_group(entry.verdict);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const Entry entry;
  if (entry.verdict != ncclSuccess) return entry.verdict;
  require_no_other_thread(*comm);
  if (comm->unqueued && comm->polls_left-- == 0) std::exchange(comm->unqueued, {})();
  if (async_error != ncclSuccess && polls_before_async_error-- <= 0) comm->end->error = async_error;
  *state = comm->unqueued ? ncclInProgress : comm->end->error.load();
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const Entry entry;
  static std::atomic<int> serial = 0;
  const Id made{transport::own_process(), ++serial};
  std::memcpy(id->internal, &made, sizeof made);
  return entry.verdict;
}

// Like NCCL's, it may fail and still leave a communicator.
ncclResult_t ncclCommInitRank(ncclComm_t* made, int size, ncclUniqueId id, int rank) {
  const Entry entry;
  Id given{};
  std::memcpy(&given, id.internal, sizeof given);
  if (given.serial == 0 || rank < 0 || rank >= size) return ncclInvalidArgument;
  newest_communicator = *made = new ncclComm;
  (*made)->has_failed = entry.verdict != ncclSuccess;
  Endpoint& end = *(*made)->end;
  end.id = given;
  end.rank = rank;
  end.size = size;
  cudaGetDevice(&end.device);
  join(end);
  ++live_communicators;
  return entry.verdict;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm->has_failed || comm->end->error != ncclSuccess) {
    emulator::fatal("a failed NCCL communicator was destroyed, which may hang, and not aborted");
  }
  return end(comm, true);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) { return ++aborts, end(comm, false); }
ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) { return answer(comm->end->rank, rank); }
ncclResult_t ncclCommCount(ncclComm_t comm, int* size) { return answer(comm->end->size, size); }
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return answer(comm->end->device, device);
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclRemoteError) return "remote error";
  if (result == ncclSystemError) return "system error";
  return result == ncclInvalidUsage ? "invalid usage" : "invalid argument";
}

ncclResult_t ncclSend(const void* source, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return add({Call::send, comm, stream, source, nullptr, count, type, peer});
}

ncclResult_t ncclRecv(void* destination, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return add({Call::receive, comm, stream, nullptr, destination, count, type, peer});
}

ncclResult_t ncclBroadcast(const void* source, void* destination, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return add({Call::broadcast, comm, stream, source, destination, count, type, root});
}

ncclResult_t ncclAllGather(const void* source, void* destination, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return add({Call::all_gather, comm, stream, source, destination, count, type});
}

ncclResult_t ncclAllReduce(const void* source, void* destination, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add({Call::all_reduce, comm, stream, source, destination, count, type, 0, op});
}

ncclResult_t ncclReduce(const void* source, void* destination, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return add({Call::reduce, comm, stream, source, destination, count, type, root, op});
}

ncclResult_t ncclReduceScatter(const void* source, void* destination, size_t count,
                               ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return add({Call::reduce_scatter, comm, stream, source, destination, count, type, 0, op});
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
