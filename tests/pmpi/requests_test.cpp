// Messages whose requests the program frees in flight, on two ranks.
#include <chrono>
#include <functional>
#include <thread>

#include "harness.hpp"

namespace dtpack::test {
namespace {

class FreedMessages : public InMemory {
 protected:
  static constexpr int length = 20'000;
  static constexpr int tag = 7;
  const int peer = 1 - rank();
};

TEST_P(FreedMessages, AFreedRequestDoesNotHoldUpADisconnect) {
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm_dup(comm, &own);
  const Committed type(every_second(length));
  const Array source = array(spread(counting(rank(), length)));
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_HANDLED(MPI_Issend(source.data(), 1, type, peer, tag, own, &request));
  MPI_Request_free(&request);
  Ints arrived(length);
  PMPI_Barrier(comm);
  PMPI_Recv(arrived.data(), length, MPI_INT, peer, tag, own, MPI_STATUS_IGNORE);
  EXPECT_EQ(MPI_Comm_disconnect(&own), MPI_SUCCESS);
  EXPECT_EQ(arrived, counting(peer, length));
}

TEST_P(FreedMessages, NorDoesAFreedMatchedReceive) {
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm_dup(comm, &own);
  const Committed type(every_second(length));
  const Array destination = array(blank(length));
  const Ints source = spread(counting(1, length));
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank() == 0) {
    PMPI_Isend(source.data(), 1, type, 1, tag, own, &request);
    // The rest of the message then comes only after the receive has been freed.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    MPI_Message matched = MPI_MESSAGE_NULL;
    MPI_Mprobe(0, tag, own, &matched, MPI_STATUS_IGNORE);
    EXPECT_HANDLED(MPI_Imrecv(destination.data(), 1, type, &matched, &request));
    MPI_Request_free(&request);
  }
  MPI_Comm_disconnect(&own);
  EXPECT_EQ(destination.read(), rank() == 0 ? blank(length) : source);
}

TEST_P(FreedMessages, FreedRequestsAreDrained) {
  for (const bool is_persistent : {false, true}) {
    const Committed type(every_second(length));
    const Array source = array(spread(counting(rank(), length)));
    const Array destination = array(blank(length));
    std::array<MPI_Request, 2> requests{};
    EXPECT_HANDLED((is_persistent ? MPI_Recv_init : MPI_Irecv)(destination.data(), 1, type, peer,
                                                               tag, comm, &requests[0]));
    EXPECT_HANDLED((is_persistent ? MPI_Send_init : MPI_Isend)(source.data(), 1, type, peer, tag,
                                                               comm, &requests[1]));
    if (is_persistent) MPI_Startall(2, requests.data());
    for (MPI_Request& request : requests) {
      EXPECT_EQ(MPI_Request_free(&request), MPI_SUCCESS);
      EXPECT_EQ(request, MPI_REQUEST_NULL);
    }
    // MPI has no way to tell when a freed request ends, so the ranks go on until both have.
    int arrived = 0;
    for (int round = 0; round < 1000 && arrived == 0; ++round) {
      MPI_Barrier(comm);
      arrived = destination.read() == spread(counting(peer, length)) ? 1 : 0;
      PMPI_Allreduce(MPI_IN_PLACE, &arrived, 1, MPI_INT, MPI_MIN, comm);
    }
    EXPECT_EQ(arrived, 1);
  }
}

TEST_P(FreedMessages, HaveArrivedAfterAnyCallThatCommunicates) {
  int number = 0;
  MPI_Win window = MPI_WIN_NULL;
  void* exposed = nullptr;
  MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, comm, &exposed, &window);
  MPI_Comm made = MPI_COMM_NULL;
  const std::vector<std::function<void()>> calls{
      [&] { MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_SUM, comm); },
      [&] { MPI_Scan(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_SUM, comm); },
      [&] { MPI_Iprobe(peer, tag + 1, comm, &number, MPI_STATUS_IGNORE); },
      [&] { MPI_Comm_dup(comm, &made); },
      [&] { MPI_Comm_free(&made); },
      [&] { MPI_Win_fence(0, window); },
  };
  const Committed type(every_second(5));
  const Ints values = counting(1, 5);
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const Array destination = array(blank(5));
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_HANDLED(MPI_Irecv(destination.data(), 1, type, peer, tag, comm, &request));
    MPI_Request_free(&request);
    // The second message cannot overtake the first, and neither passes through the interposer.
    PMPI_Barrier(comm);
    PMPI_Ssend(values.data(), 5, MPI_INT, peer, tag, comm);
    PMPI_Sendrecv_replace(&number, 1, MPI_INT, peer, tag, peer, tag, comm, MPI_STATUS_IGNORE);
    calls[i]();
    EXPECT_EQ(destination.read(), spread(values)) << i;
  }
  MPI_Win_free(&window);
}

DTPACK_IN_ALL_MEMORIES(FreedMessages);

}  // namespace
}  // namespace dtpack::test
