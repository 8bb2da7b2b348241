// Point-to-point calls, on two ranks.
#include <functional>
#include <thread>

#include "harness.hpp"

namespace dtpack::test {
namespace {

/// One goes eagerly, and the other is long enough for a rendezvous and for a probe.
constexpr std::array message_lengths{5, 20'000};
constexpr int tag = 7;

class Messages : public InMemory {
 protected:
  /// The peer as a plain MPI rank.
  [[nodiscard]] MPI_Request plain_send(const Ints& values, int with_tag = tag) const {
    MPI_Request request = MPI_REQUEST_NULL;
    PMPI_Isend(values.data(), static_cast<int>(values.size()), MPI_INT, peer, with_tag, comm,
               &request);
    return request;
  }
  [[nodiscard]] MPI_Request plain_receive(Ints& values) const {
    MPI_Request request = MPI_REQUEST_NULL;
    PMPI_Irecv(values.data(), static_cast<int>(values.size()), MPI_INT, peer, tag, comm, &request);
    return request;
  }
  static void plain_wait(MPI_Request request) { PMPI_Wait(&request, MPI_STATUS_IGNORE); }

  /// Gives `send` an array and its type, once the peer's receive is posted.
  void expect_sends(const std::function<void(const Array&, MPI_Datatype)>& send) const {
    for (const int length : message_lengths) {
      std::vector<char> attached(8 * length + 4 * MPI_BSEND_OVERHEAD);
      int size = static_cast<int>(attached.size());
      MPI_Buffer_attach(attached.data(), size);
      Ints arrived(length);
      MPI_Request request = plain_receive(arrived);
      PMPI_Barrier(comm);
      send(array(spread(counting(rank(), length))), Committed(every_second(length)));
      plain_wait(request);
      EXPECT_EQ(arrived, counting(peer, length));
      void* detached = nullptr;
      MPI_Buffer_detach(&detached, &size);
    }
  }

  template <class Send>
  void expect_blocking(Send send) const {
    expect_sends([&](const Array& data, MPI_Datatype type) {
      EXPECT_HANDLED(send(data.data(), 1, type, peer, tag, comm));
    });
  }

  template <class Send>
  void expect_immediate(Send send) const {
    expect_sends([&](const Array& data, MPI_Datatype type) {
      MPI_Request request = MPI_REQUEST_NULL;
      EXPECT_HANDLED(send(data.data(), 1, type, peer, tag, comm, &request));
      EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
      EXPECT_EQ(request, MPI_REQUEST_NULL);
    });
  }

  /// The data changes before each start, and the datatype is freed before the first.
  template <class SendInit, class ReceiveInit>
  void expect_persistent(SendInit send_init, ReceiveInit receive_init) const {
    for (const int length : message_lengths) {
#ifdef OPEN_MPI
      // Started again, a long buffered send delivers stale bytes there, whoever packs.
      if (send_init == MPI_Bsend_init && length == message_lengths[1]) continue;
#endif
      std::vector<char> attached(16 * length + 4 * MPI_BSEND_OVERHEAD);
      int size = static_cast<int>(attached.size());
      MPI_Buffer_attach(attached.data(), size);
      const Array source = array(blank(length));
      const Array destination = array(blank(length));
      std::array<MPI_Request, 2> requests{};
      {
        const Committed type(every_second(length));
        EXPECT_HANDLED(receive_init(destination.data(), 1, type, peer, tag, comm, &requests[0]));
        EXPECT_HANDLED(send_init(source.data(), 1, type, peer, tag, comm, &requests[1]));
      }
      for (int round = 0; round < 3; ++round) {
        source.write(spread(counting(10 * round + rank(), length)));
        MPI_Start(&requests[0]);
        PMPI_Barrier(comm);
        EXPECT_EQ(round == 1 ? MPI_Startall(1, &requests[1]) : MPI_Start(&requests[1]),
                  MPI_SUCCESS);
        MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
        EXPECT_EQ(destination.read(), spread(counting(10 * round + peer, length)));
      }
      destination.write(blank(length));
      MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
      EXPECT_EQ(destination.read(), blank(length)) << "an inactive request delivered";
      for (MPI_Request& request : requests) MPI_Request_free(&request);
      void* detached = nullptr;
      MPI_Buffer_detach(&detached, &size);
    }
  }

  using Receive = std::function<int(void*, MPI_Datatype, MPI_Status*)>;

  /// A full message, a short one that ends inside the datatype, and an empty one.
  void expect_receives(const Receive& receive) const {
    for (const int length : message_lengths) {
      for (const int sent : {length, length - 1, 0}) {
        const Committed type(every_second(length));
        const Array destination = array(blank(length));
        const Ints values = counting(rank(), sent);
        MPI_Request request = plain_send(values);
        MPI_Status status{};
        EXPECT_HANDLED(receive(destination.data(), type, &status));
        EXPECT_EQ(destination.read(), spread(counting(peer, sent), length));
        int count = 0;
        int elements = 0;
        MPI_Get_count(&status, type, &count);
        MPI_Get_elements(&status, type, &elements);
        EXPECT_EQ((Ints{status.MPI_SOURCE, status.MPI_TAG, count, elements}),
                  (Ints{peer, tag, sent == length - 1 ? MPI_UNDEFINED : sent / length, sent}));
        plain_wait(request);
      }
    }
  }

  /// `poll` gets a null request and ours, and says whether that has completed.
  void expect_completes(const std::function<bool(MPI_Request*, MPI_Status*)>& poll) const {
    expect_receives([&](void* data, MPI_Datatype type, MPI_Status* status) {
      std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
      const int code = MPI_Irecv(data, 1, type, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[1]);
      while (!poll(requests.data(), status)) std::this_thread::yield();
      if (requests[1] != MPI_REQUEST_NULL) MPI_Request_free(&requests[1]);
      return code;
    });
  }

  template <class Call>
  void expect_completes_any(Call call) const {
    expect_completes([&](MPI_Request* requests, MPI_Status* status) {
      int index = -1;
      int flag = 0;
      call(2, requests, &index, &flag, status);
      return flag != 0 && index == 1;
    });
  }

  template <class Call>
  void expect_completes_all(Call call) const {
    expect_completes([&](MPI_Request* requests, MPI_Status* status) {
      std::array<MPI_Status, 2> statuses{};
      int flag = 0;
      call(2, requests, &flag, statuses.data());
      *status = statuses[1];
      return flag != 0;
    });
  }

  template <class Call>
  void expect_completes_some(Call call) const {
    expect_completes([&](MPI_Request* requests, MPI_Status* status) {
      std::array<MPI_Status, 2> statuses{};
      std::array<int, 2> indices{};
      int how_many = 0;
      call(2, requests, &how_many, indices.data(), statuses.data());
      *status = statuses[0];
      return how_many == 1;
    });
  }

  template <class Call>
  void expect_sendrecv(Call call) const {
    for (const int length : message_lengths) {
      const Committed type(every_second(length));
      const Array data = array(spread(counting(rank(), length)));
      EXPECT_HANDLED(call(data.data(), 1, type, peer, tag, data.data() + 1, 1, type, peer, tag,
                          comm, MPI_STATUS_IGNORE));
      Ints interleaved = spread(counting(rank(), length));
      for (int i = 0; i < length; ++i) interleaved[2 * i + 1] = peer + i;
      EXPECT_EQ(data.read(), interleaved);
    }
  }

  const int peer = 1 - rank();
};

TEST_P(Messages, BlockingSends) {
  for (const auto send : {MPI_Send, MPI_Bsend, MPI_Ssend, MPI_Rsend}) expect_blocking(send);
}

TEST_P(Messages, ImmediateSends) {
  for (const auto send : {MPI_Isend, MPI_Ibsend, MPI_Issend, MPI_Irsend}) expect_immediate(send);
}

TEST_P(Messages, PersistentRequests) {
  for (const auto init : {MPI_Send_init, MPI_Bsend_init, MPI_Ssend_init, MPI_Rsend_init}) {
    expect_persistent(init, MPI_Recv_init);
  }
}

TEST_P(Messages, BlockingReceive) {
  expect_receives([&](void* data, MPI_Datatype type, MPI_Status* status) {
    return MPI_Recv(data, 1, type, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, status);
  });
}

TEST_P(Messages, Sendrecv) { expect_sendrecv(MPI_Sendrecv); }

TEST_P(Messages, SendrecvReplace) {
  for (const int length : message_lengths) {
    const Committed type(every_second(length));
    const Array data = array(spread(counting(rank(), length)));
    EXPECT_HANDLED(
        MPI_Sendrecv_replace(data.data(), 1, type, peer, tag, peer, tag, comm, MPI_STATUS_IGNORE));
    EXPECT_EQ(data.read(), spread(counting(peer, length)));
    // As at the two ends of a shift.
    EXPECT_HANDLED(MPI_Sendrecv_replace(data.data(), 1, type, rank() == 0 ? 1 : MPI_PROC_NULL, tag,
                                        rank() == 1 ? 0 : MPI_PROC_NULL, tag, comm,
                                        MPI_STATUS_IGNORE));
    EXPECT_EQ(data.read(), spread(counting(1, length)));
  }
}

TEST_P(Messages, MatchedReceives) {
  for (const bool blocks : {true, false}) {
    expect_receives([&](void* data, MPI_Datatype type, MPI_Status* status) {
      MPI_Message matched = MPI_MESSAGE_NULL;
      MPI_Mprobe(peer, tag, comm, &matched, MPI_STATUS_IGNORE);
      if (blocks) return MPI_Mrecv(data, 1, type, &matched, status);
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Imrecv(data, 1, type, &matched, &request);
      return MPI_Wait(&request, status);
    });
  }
  MPI_Message none = MPI_MESSAGE_NO_PROC;
  EXPECT_PASSED("no_data", MPI_Mrecv(array(blank(5)).data(), 1, Committed(every_second(5)), &none,
                                     MPI_STATUS_IGNORE));
}

TEST_P(Messages, Waits) {
  expect_completes([](MPI_Request* r, MPI_Status* s) { return MPI_Wait(&r[1], s) == MPI_SUCCESS; });
  expect_completes_any([](int n, MPI_Request* r, int* index, int* flag, MPI_Status* s) {
    *flag = 1 + MPI_Waitany(n, r, index, s);
  });
  expect_completes_all(
      [](int n, MPI_Request* r, int* flag, MPI_Status* s) { *flag = 1 + MPI_Waitall(n, r, s); });
  expect_completes_some(MPI_Waitsome);
}

TEST_P(Messages, Tests) {
  expect_completes([](MPI_Request* requests, MPI_Status* status) {
    int flag = 0;
    MPI_Test(&requests[1], &flag, status);
    return flag != 0;
  });
  expect_completes_any(MPI_Testany);
  expect_completes_all(MPI_Testall);
  expect_completes_some(MPI_Testsome);
}

TEST_P(Messages, GetStatusDeliversOnce) {
  const Committed type(every_second(5));
  const Array destination = array(blank(5));
  const Ints values = counting(rank(), 5);
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_HANDLED(MPI_Irecv(destination.data(), 1, type, peer, tag, comm, &request));
  plain_wait(plain_send(values));
  for (int flag = 0; flag == 0;) MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
  EXPECT_EQ(destination.read(), spread(counting(peer, 5)));
  destination.write(blank(5));
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(destination.read(), blank(5));
}

#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
TEST_P(Messages, GetStatusOfSeveral) {
  expect_completes_any(MPI_Request_get_status_any);
  expect_completes_all(MPI_Request_get_status_all);
  expect_completes_some(MPI_Request_get_status_some);
}
#endif

#if MPI_VERSION >= 4
TEST_P(Messages, LargeCountForms) {
  for (const auto send : {MPI_Send_c, MPI_Bsend_c, MPI_Ssend_c, MPI_Rsend_c}) expect_blocking(send);
  for (const auto send : {MPI_Isend_c, MPI_Ibsend_c, MPI_Issend_c, MPI_Irsend_c}) {
    expect_immediate(send);
  }
  for (const auto init : {MPI_Send_init_c, MPI_Bsend_init_c, MPI_Ssend_init_c, MPI_Rsend_init_c}) {
    expect_persistent(init, MPI_Recv_init_c);
  }
  expect_sendrecv(MPI_Sendrecv_c);
  expect_receives([&](void* data, MPI_Datatype type, MPI_Status* status) {
    return MPI_Recv_c(data, 1, type, peer, tag, comm, status);
  });
  expect_receives([&](void* data, MPI_Datatype type, MPI_Status* status) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv_c(data, 1, type, peer, tag, comm, &request);
    return MPI_Wait(&request, status);
  });
}
#endif

TEST_P(Messages, KeepTheirOrderAmongPlainOnesAndSharedHandles) {
  constexpr int messages = 40;
  const Committed type(every_second(2));
  const Ints plain = counting(0, 2 * messages);
  const Array source = array(spread(plain));
  std::vector<MPI_Request> requests(messages);
  for (int i = 0; i < messages; i += 2) {
    EXPECT_HANDLED(MPI_Isend(source.data() + 4 * i, 1, type, peer, tag, comm, &requests[i]));
    EXPECT_PASSED("predefined",
                  MPI_Isend(&plain[2 * i + 2], 2, MPI_INT, peer, tag, comm, &requests[i + 1]));
  }
  Ints arrived(plain.size());
  for (int i = 0; i < messages; ++i) {
    PMPI_Recv(&arrived[2 * i], 2, MPI_INT, peer, tag, comm, MPI_STATUS_IGNORE);
  }
  MPI_Waitall(messages, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(arrived, plain);
}

TEST_P(Messages, ProgressWhileTheirOwnerIsInAnotherCall) {
  const int length = message_lengths[1];
  const Array source = array(spread(counting(rank(), length)));
  const Array destination = array(blank(length));
  std::array<MPI_Request, 2> requests{};
  EXPECT_HANDLED(MPI_Irecv(destination.data(), 1, Committed(every_second(length)), peer, tag + 1,
                           comm, &requests[0]));
  EXPECT_HANDLED(
      MPI_Isend(source.data(), 1, Committed(every_second(length)), peer, tag, comm, &requests[1]));
  Ints relayed(length);
  plain_wait(plain_receive(relayed));
  PMPI_Ssend(relayed.data(), length, MPI_INT, peer, tag + 1, comm);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(destination.read(), source.read());
}

TEST_P(Messages, ACancelledReceiveWritesNothing) {
  const Committed type(every_second(5));
  const Array destination = array(blank(5));
  for (const bool is_persistent : {false, true}) {
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_HANDLED((is_persistent ? MPI_Recv_init : MPI_Irecv)(destination.data(), 1, type, peer,
                                                               tag, comm, &request));
    if (is_persistent) MPI_Start(&request);
    MPI_Cancel(&request);
    MPI_Status status{};
    MPI_Wait(&request, &status);
    int cancelled = 0;
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT_NE(cancelled, 0);
    EXPECT_EQ(destination.read(), blank(5));
    if (is_persistent) MPI_Request_free(&request);
  }
}

TEST_P(Messages, AnOverlongMessageStaysInsideTheBuffer) {
  constexpr int length = message_lengths[1];
  const Committed type(every_second(length));
  const Ints overlong = counting(1, 300'000);
  // MPICH raises a request's errors on the world or on self.
  for (MPI_Comm other : {MPI_COMM_WORLD, MPI_COMM_SELF})
    MPI_Comm_set_errhandler(other, MPI_ERRORS_RETURN);
  enum Way { blocking, with_a_send, posted_early, posted_late, persistent };
  for (const Way way : {blocking, with_a_send, posted_early, posted_late, persistent}) {
    const Array source = array(overlong);
    const Array destination = array(blank(length));
    const Committed all(every_second(150'000));
    MPI_Request request = MPI_REQUEST_NULL;
    const auto post = [&](auto call) {
      EXPECT_HANDLED(call(destination.data(), 1, type, peer, tag, comm, &request));
    };
    if (way == posted_early) post(MPI_Irecv);
    if (way == persistent) post(MPI_Recv_init), MPI_Start(&request);
    PMPI_Barrier(comm);
    MPI_Request sending = MPI_REQUEST_NULL;
    EXPECT_HANDLED(MPI_Isend(source.data(), 1, all, peer, tag, comm, &sending));
    PMPI_Barrier(comm);
    if (way == posted_late) post(MPI_Irecv);
    int code = MPI_SUCCESS;
    if (way == blocking) {
      code = MPI_Recv(destination.data(), 1, type, peer, tag, comm, MPI_STATUS_IGNORE);
    } else if (way == with_a_send) {
      code = MPI_Sendrecv(nullptr, 0, MPI_INT, MPI_PROC_NULL, tag, destination.data(), 1, type,
                          peer, tag, comm, MPI_STATUS_IGNORE);
    } else {
      code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (way <= with_a_send) tally("erroneous");
    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
    MPI_Wait(&sending, MPI_STATUS_IGNORE);
    EXPECT_EQ(class_of(code), MPI_ERR_TRUNCATE) << way;
    const Ints held = destination.read();
    for (int i = 0; i < length; ++i) ASSERT_EQ(held[2 * i + 1], gap) << way;
  }
  for (MPI_Comm other : {MPI_COMM_WORLD, MPI_COMM_SELF})
    MPI_Comm_set_errhandler(other, MPI_ERRORS_ARE_FATAL);
}

TEST_P(Messages, BottomAndProcNull) {
  const Array source = array(spread(counting(rank(), 5)));
  const Array destination = array(blank(5));
  const Committed strided(every_second(5));
  const auto at = [&](const Array& data) {
    MPI_Aint address = 0;
    MPI_Datatype absolute = MPI_DATATYPE_NULL;
    MPI_Get_address(data.data(), &address);
    MPI_Type_create_hindexed_block(1, 1, &address, strided, &absolute);
    return Committed(absolute);
  };
  MPI_Status status{};
  EXPECT_PASSED("no_data",
                MPI_Sendrecv(source.data(), 1, strided, MPI_PROC_NULL, tag, destination.data(), 1,
                             strided, MPI_PROC_NULL, tag, comm, &status));
  EXPECT_EQ(status.MPI_SOURCE, MPI_PROC_NULL);
  EXPECT_EQ(destination.read(), blank(5));
  // As at the two ends of a shift.
  EXPECT_HANDLED(MPI_Sendrecv(MPI_BOTTOM, 1, at(source), rank() == 0 ? 1 : MPI_PROC_NULL, tag,
                              MPI_BOTTOM, 1, at(destination), rank() == 1 ? 0 : MPI_PROC_NULL, tag,
                              comm, &status));
  EXPECT_EQ(destination.read(), rank() == 1 ? spread(counting(0, 5)) : blank(5));
}

DTPACK_IN_ALL_MEMORIES(Messages);

/// For what MPI must be able to do to the same buffers by itself.
class HostMessages : public Messages {};

TEST_P(HostMessages, TruncationIsReportedAsMpiDoes) {
  const auto outcome = [&](int length, int sent, int way, bool interposed) {
    const Committed type(every_second(length));
    const Array destination = array(blank(length));
    const Ints values = counting(1, sent);
    MPI_Request sending = plain_send(values);
    MPI_Status status{};
    int code = MPI_SUCCESS;
    if (way == 0) {
      code = (interposed ? MPI_Recv : PMPI_Recv)(destination.data(), 1, type, peer, tag, comm,
                                                 &status);
    } else {
      MPI_Request request = MPI_REQUEST_NULL;
      (interposed ? MPI_Irecv : PMPI_Irecv)(destination.data(), 1, type, peer, tag, comm, &request);
      if (way == 1) code = MPI_Wait(&request, &status);
      // Not MPI_Waitall: with threads, Open MPI 4 hangs in it on a request that has already failed.
      for (int done = 0; request != MPI_REQUEST_NULL && code == MPI_SUCCESS;) {
        code = MPI_Testall(1, &request, &done, &status);
      }
    }
    plain_wait(sending);
    if (interposed) tally(way == 0 ? "erroneous" : "handled");
    static_cast<void>(destination.read());  // Checks the guards.
    return Ints{class_of(code), way == 2 ? class_of(status.MPI_ERROR) : 0};
  };
  // MPICH raises a request's errors on the world or on self.
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  for (const int length : message_lengths) {
    for (const int sent : {length + 1, 300'000}) {
      for (int way = 0; way < 3; ++way) {
        const Ints native = outcome(length, sent, way, false);
        EXPECT_EQ(native[0], way == 2 ? MPI_ERR_IN_STATUS : MPI_ERR_TRUNCATE);
        EXPECT_EQ(outcome(length, sent, way, true), native) << length << " " << sent << " " << way;
      }
    }
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

TEST_P(HostMessages, OneThatEndsInsideAnElementFailsAsInMpi) {
  const auto outcome = [&](bool blocks, bool interposed) {
    const Committed type(every_second(4));
    Ints data = blank(4);
    MPI_Request sending = MPI_REQUEST_NULL;
    PMPI_Isend("12345", 5, MPI_BYTE, peer, tag, comm, &sending);
    MPI_Status status{};
    MPI_Request request = MPI_REQUEST_NULL;
    if (!blocks)
      (interposed ? MPI_Irecv : PMPI_Irecv)(data.data(), 1, type, peer, tag, comm, &request);
    const int code =
        blocks ? (interposed ? MPI_Recv : PMPI_Recv)(data.data(), 1, type, peer, tag, comm, &status)
               : MPI_Wait(&request, &status);
    plain_wait(sending);
    if (interposed) tally(blocks && code != MPI_SUCCESS ? "erroneous" : "handled");
    MPI_Get_count(&status, MPI_BYTE, &data.emplace_back());
    data.push_back(class_of(code));
    return data;
  };
  for (const bool blocks : {true, false}) {
    const Ints native = outcome(blocks, false);
    EXPECT_EQ(outcome(blocks, true), native);
#ifdef MPICH
    EXPECT_EQ(native.back(), MPI_ERR_TYPE);
#endif
  }
}

// MPICH cuts a long message to its own rank into fragments, and cannot resume inside an element.
TEST_P(HostMessages, ALongOneOfMixedStructsReachesAPlainRank) {
  constexpr int count = 5000;
  for (MPI_Datatype second : {MPI_DOUBLE, MPI_2INT}) {
    const std::array lengths{1, 1};
    const std::array<MPI_Aint, 2> places{0, 8};
    const std::array<MPI_Datatype, 2> members{MPI_CHAR, second};
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Type_create_struct(2, lengths.data(), places.data(), members.data(), &made);
    const Committed record(made);
    const Bytes source = random_bytes(16 * count, 1);
    const auto sent_by = [&](auto send) {
      Bytes arrived(source.size());
      MPI_Request request = MPI_REQUEST_NULL;
      PMPI_Irecv(arrived.data(), count, record, rank(), tag, comm, &request);
      send(source.data(), count, record, rank(), tag, comm);
      EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
      return arrived;
    };
    EXPECT_TRUE(sent_by(MPI_Send) == sent_by(PMPI_Send));
    tally("handled");
  }
}

TEST_P(HostMessages, ThreadsShareTypesAndReuseHandles) {
  constexpr int threads = 4;
  constexpr int rounds = 100;
  const Committed shared(every_second(5));
  const auto work = [&](int thread) {
    for (int round = 0; round < rounds; ++round) {
      const Ints source = spread(counting(1000 * thread + round, 5));
      Ints destination = blank(5);
      std::array<MPI_Request, 2> requests{};
      MPI_Irecv(destination.data(), 1, Committed(every_second(5)), rank(), thread, comm,
                &requests[0]);
      MPI_Isend(source.data(), 1, shared, rank(), thread, comm, &requests[1]);
      for (MPI_Request& request : requests) MPI_Wait(&request, MPI_STATUS_IGNORE);
      EXPECT_EQ(destination, source);
    }
  };
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) running.emplace_back(work, thread);
  tally("handled", 2 * threads * rounds);
}

INSTANTIATE_TEST_SUITE_P(Host, HostMessages, testing::Values(Memory::host));

}  // namespace
}  // namespace dtpack::test
