// Scenarios of sends and receives.
#include <algorithm>
#include <deque>

#include "calls.hpp"
#include "communicator.hpp"
#include "requests.hpp"
#include "scenarios.hpp"

namespace dtpack::differential {
namespace {

constexpr int most_message_bytes = 1 << 20;

enum class Mode { standard, buffered, synchronous, ready };
enum class Probe { none, plain, matched, matched_polling };

/// The arguments that all sends and receives share.
struct Envelope {
  Envelope(const Buffer& buffer, int to_or_from, int tagged, MPI_Comm in)
      : base(buffer.base),
        count(buffer.count),
        type(buffer.type),
        peer(to_or_from),
        tag(tagged),
        comm(in) {}

  void* base;
  int count;
  MPI_Datatype type;
  int peer;
  int tag;
  MPI_Comm comm;
};

Mode random_mode(Random& random) {
  return random.pick({Mode::standard, Mode::buffered, Mode::synchronous, Mode::ready});
}

int send(Round& round, Mode mode, Form form, const Envelope& envelope, MPI_Request* request) {
  const auto& [base, count, type, peer, tag, comm] = envelope;
  const bool large = round.own.one_in(4);
#define SEND(Name, name)                                                                       \
  (form == Form::blocking ? NOTED_LARGE(large, MPI_##Name, base, count, type, peer, tag, comm) \
   : form == Form::nonblocking                                                                 \
       ? NOTED_LARGE(large, MPI_I##name, base, count, type, peer, tag, comm, request)          \
       : NOTED_LARGE(large, MPI_##Name##_init, base, count, type, peer, tag, comm, request))
  if (mode == Mode::buffered) return SEND(Bsend, bsend);
  if (mode == Mode::synchronous) return SEND(Ssend, ssend);
  if (mode == Mode::ready) return SEND(Rsend, rsend);
  return SEND(Send, send);
#undef SEND
}

MPI_Message probe_for(Probe probe, const Envelope& envelope, const Buffer& buffer) {
  const auto& [base, count, type, peer, tag, comm] = envelope;
  MPI_Message message = MPI_MESSAGE_NULL;
  if (probe == Probe::none) return message;
  MPI_Status status{};
  if (probe == Probe::plain) NOTED(MPI_Probe, peer, tag, comm, &status);
  if (probe == Probe::matched) NOTED(MPI_Mprobe, peer, tag, comm, &message, &status);
  for (int found = 0; probe == Probe::matched_polling && found == 0;) {
    MPI_Improbe(peer, tag, comm, &found, &message, &status);
  }
  note(text("probed ", buffer.describe(status)));
  return message;
}

int receive(Round& round, Probe probe, Form form, const Envelope& envelope, Operation& operation) {
  const auto& [base, count, type, peer, tag, comm] = envelope;
  const bool large = round.own.one_in(4);
  MPI_Request* const request = &operation.request;
  if (form == Form::persistent) {
    return NOTED_LARGE(large, MPI_Recv_init, base, count, type, peer, tag, comm, request);
  }
  MPI_Message message = probe_for(probe, envelope, *operation.written);
  const bool matched = message != MPI_MESSAGE_NULL;
  if (form == Form::nonblocking) {
    return matched ? NOTED_LARGE(large, MPI_Imrecv, base, count, type, &message, request)
                   : NOTED_LARGE(large, MPI_Irecv, base, count, type, peer, tag, comm, request);
  }
  MPI_Status filled{};
  MPI_Status* const status = round.own.one_in(4) ? MPI_STATUS_IGNORE : &filled;
  const int code = matched
                       ? NOTED_LARGE(large, MPI_Mrecv, base, count, type, &message, status)
                       : NOTED_LARGE(large, MPI_Recv, base, count, type, peer, tag, comm, status);
  note(text(operation.written->describe(filled), " ", operation.written->hash()));
  return code;
}

Probe random_probe(Random& random) {
  return random.pick(
      {Probe::none, Probe::none, Probe::plain, Probe::matched, Probe::matched_polling});
}

/// Mostly `records`, and else more, which makes the message a short one.
int room_for(Random& random, int records) {
  return random.pick({records, records, records, records + 1, 2 * records + 2, 3 * records});
}

/// One rank's end of a message.
struct End {
  End(Buffer held, Use use, Form how) : buffer(std::move(held)), form(how) {
    (use == Use::send ? operation.read : operation.written) = &buffer;
    operation.has_status = use == Use::receive;
  }

  /// Makes the call, or starts again the request that it made.
  void post(Round& round, MPI_Comm comm, bool for_last_time) {
    // Open MPI sends stale bytes when it starts a long buffered send again.
    const bool restarts = form == Form::persistent && !(is_open_mpi && mode == Mode::buffered);
    if (!restarts) operation.free_request();
    if (operation.request == MPI_REQUEST_NULL) {
      const Envelope envelope(buffer, peer, tag, comm);
      if (operation.has_status) {
        receive(round, probe, form, envelope, operation);
      } else {
        send(round, mode, form, envelope, &operation.request);
      }
    }
    if ((for_last_time || restarts) && round.own.one_in(3)) buffer.free_types();
    if (form == Form::persistent) start(round, {&operation});
  }

  Buffer buffer;
  Form form;
  Operation operation;
  int peer = MPI_PROC_NULL;
  int tag = 0;
  Mode mode = Mode::standard;
  Probe probe = Probe::none;
  bool is_early = false;  ///< A receive that is posted before any send.
};

/// Adds this rank's ends of one more message. All ranks go through the messages in the same order,
/// so blocking calls cannot deadlock.
void add_message(Round& round, const Communicator& comm, int number, std::deque<End>& ends) {
  Random& shared = round.shared;
  const Record record = random_record(shared);
  const Mode mode = random_mode(shared);
  const int records = random_length(shared, record, most_message_bytes, mode == Mode::buffered);
  const int from = shared.below(comm.size);
  const int to = shared.one_in(6) ? from : (from + shared.between(1, comm.size - 1)) % comm.size;
  const bool is_sent = !shared.one_in(16);
  const bool is_early = shared.one_in(3) || mode == Mode::ready;
  // Early receives that share a tag must match in order.
  const int tag = is_early && shared.one_in(2) ? 0 : number + 1;
  Random& own = round.own;
  if (comm.rank == from) {
    Form form = random_form(own);
    if (form == Form::blocking && from == to && !is_early) form = Form::nonblocking;
    End& end = ends.emplace_back(Buffer(round, record, records, Use::send), Use::send, form);
    end.peer = is_sent ? to : MPI_PROC_NULL;
    end.tag = tag;
    end.mode = mode;
  }
  if (comm.rank == to) {
    Form form = random_form(own);
    if (form == Form::blocking && is_early) form = Form::nonblocking;
    End& end = ends.emplace_back(Buffer(round, record, room_for(own, records), Use::receive),
                                 Use::receive, form);
    const int wildcard = own.below(4);
    end.peer = !is_sent ? MPI_PROC_NULL : wildcard == 0 && tag != 0 ? MPI_ANY_SOURCE : from;
    end.tag = wildcard == 1 && !is_early ? MPI_ANY_TAG : tag;
    end.probe = is_early ? Probe::none : random_probe(own);
    end.is_early = is_early;
  }
}

void post_and_complete(Round& round, End& end, MPI_Comm comm) {
  end.post(round, comm, false);
  if (end.form != Form::blocking) complete(round, {&end.operation});
}

/// A call that `receiver` cannot leave before `sender` has reached it. `then` runs straight after
/// it, before anything is tidied away.
template <class Then>
void synchronise(Round& round, const Communicator& comm, int sender, int receiver, Then then) {
  constexpr int tag = 77;
  const std::vector<int> mine(comm.size);
  std::vector<int> theirs(comm.size);
  const int* const in = mine.data();
  int* const out = theirs.data();
  MPI_Comm all = comm.handle;
  Operation pending;
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Win window = MPI_WIN_NULL;
  void* window_memory = nullptr;
  // From this one on, the sender sends a token.
  constexpr int first_with_token = 11;
  const int way = round.shared.below(first_with_token + 4);
  if (way == 0) NOTED(MPI_Barrier, all);
  if (way == 1) NOTED(MPI_Allreduce, in, out, 1, MPI_INT, MPI_SUM, all);
  if (way == 2) NOTED(MPI_Reduce, in, out, 1, MPI_INT, MPI_SUM, receiver, all);
  if (way == 3) NOTED(MPI_Reduce_scatter_block, in, out, 1, MPI_INT, MPI_SUM, all);
  if (way == 4) NOTED(MPI_Bcast, out, 1, MPI_INT, sender, all);
  if (way == 5) NOTED(MPI_Allgather, in, 1, MPI_INT, out, 1, MPI_INT, all);
  if (way == 6) NOTED(MPI_Alltoall, in, 1, MPI_INT, out, 1, MPI_INT, all);
  if (way == 7) NOTED(MPI_Ibarrier, all, &pending.request);
  if (way == 8) NOTED(MPI_Iallreduce, in, out, 1, MPI_INT, MPI_SUM, all, &pending.request);
  if (way == 9) NOTED(MPI_Comm_split, all, 0, 0, &made);
  if (way == 10) NOTED(MPI_Win_allocate_shared, 8, 1, MPI_INFO_NULL, all, &window_memory, &window);
  if (way >= first_with_token && comm.rank == sender) MPI_Send(in, 1, MPI_INT, receiver, tag, all);
  const int token_way = comm.rank == receiver ? way - first_with_token : -1;
  if (token_way == 0) NOTED(MPI_Recv, out, 1, MPI_INT, sender, tag, all, MPI_STATUS_IGNORE);
  if (token_way == 1) NOTED(MPI_Irecv, out, 1, MPI_INT, sender, tag, all, &pending.request);
  if (token_way == 2) NOTED(MPI_Probe, sender, tag, all, MPI_STATUS_IGNORE);
  for (int found = 0; token_way == 3 && found == 0;) {
    MPI_Iprobe(sender, tag, all, &found, MPI_STATUS_IGNORE);
  }
  if (pending.request != MPI_REQUEST_NULL) complete(round, {&pending});
  then();
  if (token_way >= 2) MPI_Recv(out, 1, MPI_INT, sender, tag, all, MPI_STATUS_IGNORE);
  if (made != MPI_COMM_NULL) MPI_Comm_free(&made);
  if (window != MPI_WIN_NULL) MPI_Win_free(&window);
}

int sendrecv(Round& round, const Envelope& out, const Envelope& in, MPI_Status* status) {
  const bool large = round.own.one_in(4);
  if (out.base == in.base && out.type == in.type) {
    return NOTED_LARGE(large, MPI_Sendrecv_replace, in.base, in.count, in.type, out.peer, out.tag,
                       in.peer, in.tag, in.comm, status);
  }
  return NOTED_LARGE(large, MPI_Sendrecv, out.base, out.count, out.type, out.peer, out.tag, in.base,
                     in.count, in.type, in.peer, in.tag, in.comm, status);
}

}  // namespace

void play_messages(Round& round) {
  const Communicator comm(round, Communicator::Kind::intra);
  std::deque<End> ends;
  const int messages = round.shared.between(1, 5);
  for (int number = 0; number < messages; ++number) add_message(round, comm, number, ends);
  for (int passes_left = round.shared.pick({0, 0, 1, 2}); passes_left >= 0; --passes_left) {
    for (End& end : ends) {
      end.buffer.fill(round.data);
      if (end.is_early) end.post(round, comm.handle, passes_left == 0);
    }
    MPI_Barrier(comm.handle);
    std::vector<Operation*> operations;
    for (End& end : ends) {
      if (!end.is_early) end.post(round, comm.handle, passes_left == 0);
      if (end.form != Form::blocking) operations.push_back(&end.operation);
    }
    complete(round, operations);
    MPI_Barrier(comm.handle);
  }
}

void play_sendrecv(Round& round) {
  const bool is_inter = round.shared.one_in(4);
  const Communicator comm(round, is_inter ? Communicator::Kind::inter : Communicator::Kind::intra);
  const Record record = random_record(round.shared);
  const int records = random_length(round.shared, record, most_message_bytes);
  // A shift along a ring or a line, or a swap between the leaders of two groups.
  const int shift = round.shared.pick({0, 1, 1, 1});
  const bool wraps = round.shared.one_in(2);
  const auto peer = [&](int rank) {
    if (is_inter) return comm.rank == 0 ? 0 : MPI_PROC_NULL;
    const bool is_outside = rank < 0 || rank >= comm.size;
    return is_outside && !wraps ? MPI_PROC_NULL : (rank + comm.size) % comm.size;
  };
  const bool replaces = round.own.one_in(2);
  const Buffer in(round, record, replaces ? records : room_for(round.own, records), Use::receive);
  const Buffer out = replaces ? Buffer() : Buffer(round, record, records, Use::send);
  MPI_Status status{};
  sendrecv(round, {replaces ? in : out, peer(comm.rank + shift), 1, comm.handle},
           {in, peer(comm.rank - shift), 1, comm.handle}, &status);
  note(text(in.describe(status), " ", in.hash(), " ", out.hash()));
}

void play_cancelled_receive(Round& round) {
  const Record record = random_record(round.shared);
  const int records = random_length(round.shared, record, most_message_bytes);
  End in(Buffer(round, record, records, Use::receive), Use::receive,
         round.own.pick({Form::nonblocking, Form::persistent}));
  in.peer = (round.rank + round.ranks - 1) % round.ranks;
  in.post(round, MPI_COMM_WORLD, false);
  NOTED(MPI_Cancel, &in.operation.request);
  complete(round, {&in.operation});
  MPI_Barrier(MPI_COMM_WORLD);

  // The next one is cancelled too late, since a synchronous send has matched it.
  in.post(round, MPI_COMM_WORLD, true);
  End out(Buffer(round, record, records, Use::send), Use::send, Form::blocking);
  out.peer = (round.rank + 1) % round.ranks;
  out.mode = Mode::synchronous;
  out.post(round, MPI_COMM_WORLD, true);
  MPI_Barrier(MPI_COMM_WORLD);
  NOTED(MPI_Cancel, &in.operation.request);
  complete(round, {&in.operation});
}

void play_freed_receive(Round& round) {
  const Communicator comm(round, Communicator::Kind::intra);
  const Record record = random_record(round.shared);
  // Some of MPICH's collectives overtake the later pieces of a long message.
  const int records = random_length(round.shared, record, is_mpich ? 4 << 10 : most_message_bytes);
  const int sender = round.shared.below(comm.size);
  const int receiver = (sender + 1) % comm.size;
  const Use use = comm.rank == sender ? Use::send : Use::receive;
  End end(Buffer(round, record, use == Use::send ? records : room_for(round.own, records), use),
          use, round.own.pick({Form::nonblocking, Form::persistent}));
  if (comm.rank == receiver) {
    end.peer = sender;
    end.post(round, comm.handle, true);
    end.operation.free_request();
  }
  MPI_Barrier(comm.handle);
  if (comm.rank == sender) {
    end.peer = receiver;
    end.mode = Mode::synchronous;
    post_and_complete(round, end, comm.handle);
  }
  synchronise(round, comm, sender, receiver, [&] {
    note(end.buffer.hash());
    end.buffer.fill(round.data);
  });
  MPI_Barrier(comm.handle);
  note(text("afterwards ", end.buffer.hash()));
}

void play_freed_send(Round& round) {
  const Record record = random_record(round.shared);
  const int records = random_length(round.shared, record, most_message_bytes);
  End out(Buffer(round, record, records, Use::send), Use::send,
          round.own.pick({Form::nonblocking, Form::persistent}));
  out.peer = (round.rank + 1) % round.ranks;
  out.mode = round.own.pick({Mode::standard, Mode::buffered, Mode::synchronous});
  out.post(round, MPI_COMM_WORLD, true);
  out.operation.free_request();
  End in(Buffer(round, record, records, Use::receive), Use::receive, random_form(round.own));
  in.peer = (round.rank + round.ranks - 1) % round.ranks;
  post_and_complete(round, in, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
}

void play_bad_message_argument(Round& round) {
  const Communicator comm(round, Communicator::Kind::intra);
  const Record record = random_record(round.shared);
  Buffer buffer(round, record, 24, Use::receive);
  const Buffer other(round, record, 24, Use::receive);
  const Type uncommitted = uncommitted_type();
  Envelope bad(buffer, (comm.rank + 1) % comm.size, 1, comm.handle);
  const std::string argument = round.own.pick({"count", "type", "commit", "peer", "tag", "comm"});
  note("bad " + argument);
  if (argument == "count") bad.count = -1;
  if (argument == "type") bad.type = MPI_DATATYPE_NULL;
  if (argument == "commit") bad.type = uncommitted->handle;
  if (argument == "peer") bad.peer = comm.size;
  if (argument == "tag") bad.tag = -5;
  if (argument == "comm") bad.comm = MPI_COMM_NULL;

  const Envelope good(other, MPI_PROC_NULL, 1, bad.comm);
  Operation operation;
  operation.written = &buffer;
  const Form form = random_form(round.own);
  // Open MPI's MPI_Bsend_init does not check its type.
  if (is_open_mpi && argument == "commit" && form == Form::persistent) return;
  const int call = round.own.below(7);
  if (call <= 1) send(round, random_mode(round.own), form, bad, &operation.request);
  if (call == 2 || call == 3) receive(round, Probe::none, form, bad, operation);
  if (call == 4) sendrecv(round, bad, good, MPI_STATUS_IGNORE);
  if (call == 5) sendrecv(round, good, bad, MPI_STATUS_IGNORE);
  if (call == 6) sendrecv(round, bad, bad, MPI_STATUS_IGNORE);
  note(text(buffer.hash(), " ", other.hash()));
}

void play_misfit_message(Round& round) {
  const Communicator comm(round, Communicator::Kind::intra);
  const Record record = random_record(round.shared);
  const int records = std::max(random_length(round.shared, record, most_message_bytes), 1);
  const int room_bytes = records * record.size_bytes;
  const bool is_overlong = round.shared.one_in(2);
  // Whether MPICH notices a part of an element in a long message depends on the transport.
  const int sent_bytes =
      round.shared.between(1, is_mpich ? std::min(room_bytes, 4 << 10) : room_bytes);
  // Open MPI writes all of a long message into a contiguous buffer, so the excess must fit in the
  // guard. Whether it does so depends on the sender's layout too.
  const int excess_records = std::max(round.shared.between(1, guard_bytes) / record.size_bytes, 1);
  note(text("room for ", room_bytes, " bytes, and ", is_overlong ? "more" : text(sent_bytes),
            " come"));
  // MPICH crashes on a message that ends inside an element, if it comes before its receive.
  const bool is_early = round.shared.one_in(3) || (is_mpich && !is_overlong);
  End in(Buffer(round, record, records, Use::receive), Use::receive,
         is_early ? round.own.pick({Form::nonblocking, Form::persistent}) : random_form(round.own));
  const Datatype& layout = *in.buffer.blocks.front().type;
  if (is_overlong) in.buffer.ignore_data();
  if (is_open_mpi && is_overlong && layout.size_bytes == layout.true_extent)
    in.buffer.ignore_guards_too();
  in.operation.may_fail = true;
  in.peer = 0;
  in.probe = is_early ? Probe::none : random_probe(round.own);
  if (comm.rank == 1 && is_early) in.post(round, comm.handle, false);
  MPI_Barrier(comm.handle);
  if (comm.rank == 0) {
    // Whether MPICH notices a part of an element in a dense buffer depends on the sender's layout.
    const Buffer out = is_overlong ? Buffer(round, record, records + excess_records, Use::send)
                                   : Buffer::of_bytes(round, sent_bytes);
    send(round, Mode::standard, Form::blocking, {out, 1, 0, comm.handle}, nullptr);
  }
  if (comm.rank != 1) return;
  if (!is_early) in.post(round, comm.handle, false);
  if (in.form != Form::blocking) complete(round, {&in.operation});
}
}  // namespace dtpack::differential
