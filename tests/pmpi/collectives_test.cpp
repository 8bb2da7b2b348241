// Collective calls, on any number of ranks from two.
#include "harness.hpp"

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
constexpr auto alltoallw_init = MPIX_Alltoallw_init;
#else
constexpr auto alltoallw_init = MPI_Alltoallw_init;
#endif

namespace dtpack::test {
namespace {

constexpr int per_peer = 6;

void ignore_error(MPI_Comm* /*comm*/, int* /*code*/, ...) {}

class Collectives : public InMemory {
 protected:
  /// What `from` sends to `to`.
  static Ints block(int from, int to, int elements = 1) {
    return counting(10'000 * from + 1000 * to, elements * per_peer);
  }
  static void append(Ints& all, const Ints& more) {
    all.insert(all.end(), more.begin(), more.end());
  }

  template <class Call>
  void expect_broadcast(Call call) const {
    for (const int count : {1, 20'000}) {
      for (int root = 0; root < ranks(); ++root) {
        const Ints values = counting(root, count * per_peer);
        const bool is_root = rank() == root;
        if (rank() == 1) {  // A rank without the interposer.
          Ints data = is_root ? spread(values) : blank(count * per_peer);
          PMPI_Bcast(data.data(), count, type, root, comm);
          EXPECT_EQ(data, spread(values));
        } else {
          const Array data = array(is_root ? spread(values) : blank(count * per_peer));
          EXPECT_HANDLED(call(data.data(), count, type, root, comm));
          EXPECT_EQ(data.read(), spread(values));
        }
      }
    }
  }

  /// Two ranks exchange `elements(a, b)` elements. The blocks lie in the order of `order`, and
  /// `call` gets the source or MPI_IN_PLACE, the destination, and each block's count and place.
  template <class Elements, class Call>
  void expect_exchange(const Ints& order, const Elements& elements, const Call& call) const {
    Ints sent;
    Ints expected;
    Ints counts(ranks());
    Ints places(ranks());
    for (const int peer : order) {
      counts[peer] = elements(rank(), peer);
      places[peer] = static_cast<int>(sent.size()) / per_peer;
      append(sent, block(rank(), peer, counts[peer]));
      append(expected, block(peer, rank(), counts[peer]));
    }
    for (const bool in_place : {false, true}) {
      const Array source = array(spread(sent));
      const Array destination =
          array(in_place ? spread(sent) : blank(static_cast<int>(sent.size())));
      EXPECT_HANDLED(
          call(in_place ? MPI_IN_PLACE : source.data(), destination.data(), counts, places));
      EXPECT_EQ(destination.read(), spread(expected));
    }
  }

  template <class Call>
  void expect_alltoall(Call call) const {
    expect_exchange(
        counting(0, ranks()), [](int, int) { return 3; },
        [&](const void* source, void* destination, const Ints&, const Ints&) {
          return call(source, 3, type, destination, 3, type, comm);
        });
  }

  template <class Count, class Place, class Call, class Types>
  void expect_varying(Call call, Types datatypes, int unit) const {
    const Ints forwards = counting(0, ranks());
    expect_exchange(
        {forwards.rbegin(), forwards.rend()}, [](int a, int b) { return a + b; },
        [&](const void* source, void* destination, const Ints& counts, const Ints& places) {
          const std::vector<Count> c(counts.begin(), counts.end());
          std::vector<Place> p(places.begin(), places.end());
          for (Place& place : p) place *= unit;
          return call(source, c.data(), p.data(), datatypes, destination, c.data(), p.data(),
                      datatypes, comm);
        });
  }

  /// On a line, whose ends have MPI_PROC_NULL for a neighbour.
  template <class Count, class Call>
  void expect_neighbors(Call call, MPI_Comm line, std::array<int, 2> neighbors) const {
    Ints sent;
    Ints expected;
    for (const int peer : neighbors) {
      append(sent, block(rank(), peer));
      append(expected, peer == MPI_PROC_NULL ? Ints(per_peer, gap) : block(peer, rank()));
    }
    const Array source = array(spread(sent));
    const Array destination = array(blank(2 * per_peer));
    const std::array<Count, 2> counts{1, 1};
    const std::array<MPI_Aint, 2> places{0, extent};
    EXPECT_HANDLED(call(source.data(), counts.data(), places.data(), types.data(),
                        destination.data(), counts.data(), places.data(), types.data(), line));
    EXPECT_EQ(destination.read(), spread(expected));
    MPI_Comm_free(&line);
  }

  template <class Count, class Call>
  void expect_cartesian(Call call) const {
    const int size = ranks();
    const int periodic = 0;
    MPI_Comm line = MPI_COMM_NULL;
    MPI_Cart_create(comm, 1, &size, &periodic, 0, &line);
    std::array<int, 2> neighbors{};
    MPI_Cart_shift(line, 0, 1, &neighbors[0], &neighbors[1]);
    expect_neighbors<Count>(call, line, neighbors);
  }

  static constexpr int extent = 8 * per_peer;
  const Committed type{every_second(per_peer)};
  const std::vector<MPI_Datatype> types = std::vector<MPI_Datatype>(ranks(), type);
};

TEST_P(Collectives, OneThatTheProgramsOwnHandlerLetsFailWritesNothing) {
  MPI_Errhandler ignores = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(ignore_error, &ignores);
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm_dup(comm, &own);
  MPI_Comm_set_errhandler(own, ignores);
  const Array data = array(spread(counting(7, per_peer)));
  // MPICH then reports success.
  tally(MPI_Bcast(data.data(), 1, type, ranks(), own) == MPI_SUCCESS ? "no_data" : "erroneous");
  EXPECT_EQ(data.read(), spread(counting(7, per_peer)));
  MPI_Comm_free(&own);
  MPI_Errhandler_free(&ignores);
}

TEST_P(Collectives, Bcast) { expect_broadcast(MPI_Bcast); }
TEST_P(Collectives, Alltoall) { expect_alltoall(MPI_Alltoall); }
TEST_P(Collectives, Alltoallv) { expect_varying<int, int>(MPI_Alltoallv, types[0], 1); }
TEST_P(Collectives, Alltoallw) { expect_varying<int, int>(MPI_Alltoallw, types.data(), extent); }
TEST_P(Collectives, CartesianNeighbors) { expect_cartesian<int>(MPI_Neighbor_alltoallw); }

TEST_P(Collectives, GatherAndScatterWithTheRootInPlaceOrNot) {
  const int root = ranks() - 1;
  const bool is_root = rank() == root;
  Ints all;
  for (int r = 0; r < ranks(); ++r) append(all, block(r, root));
  const Ints own = spread(block(rank(), root));
  for (const bool in_place : {false, true}) {
    Ints before(all.size() - per_peer, gap);
    append(before, in_place ? block(root, root) : Ints(per_peer, gap));
    const Array gathered = array(spread(before));
    const Array part = array(own);
    void* const one = in_place && is_root ? MPI_IN_PLACE : part.data();
    // Any other rank may give anything for the root's buffer.
    void* const whole = is_root ? gathered.data() : nullptr;
    MPI_Datatype whole_type = is_root ? type : MPI_DATATYPE_NULL;
    EXPECT_HANDLED(MPI_Gather(one, 1, type, whole, 1, whole_type, root, comm));
    EXPECT_EQ(gathered.read(), spread(is_root ? all : before));
    part.write(blank(per_peer));
    EXPECT_HANDLED(MPI_Scatter(whole, 1, whole_type, one, 1, type, root, comm));
    EXPECT_EQ(part.read(), one == MPI_IN_PLACE ? blank(per_peer) : own);
  }
}

TEST_P(Collectives, NonBlockingOnesOutliveTheirTypesAndEndInAnyOrder) {
  const Ints counts(ranks(), 1);
  const Ints forwards = counting(0, ranks());
  const Ints backwards(forwards.rbegin(), forwards.rend());
  Ints expected;
  for (const int peer : backwards) append(expected, block(peer, 0));
  const Array source = array(spread(block(rank(), 0)));
  const Array gathered = array(blank(ranks() * per_peer));
  // On one rank, a request is complete from the start and may share its handle.
  const std::array alone{array(blank(per_peer)), array(blank(per_peer))};
  std::array<MPI_Request, 3> requests{};
  {
    const Committed own(every_second(per_peer));
    EXPECT_HANDLED(MPI_Iallgatherv(source.data(), 1, own, gathered.data(), counts.data(),
                                   backwards.data(), own, comm, &requests[2]));
    for (const int i : {0, 1}) {
      EXPECT_HANDLED(MPI_Iallgather(source.data(), 1, own, alone[i].data(), 1, own, MPI_COMM_SELF,
                                    &requests[i]));
    }
  }
  for (const int i : {1, 0}) {
    MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    EXPECT_EQ(alone[i].read(), source.read());
  }
  MPI_Wait(&requests[2], MPI_STATUS_IGNORE);
  EXPECT_EQ(gathered.read(), spread(expected));
}

TEST_P(Collectives, APersistentOnePacksAtEveryStart) {
  const Ints counts(ranks(), 1);
  Ints places = counting(0, ranks());
  for (int& place : places) place *= extent;
  const Array source = array(blank(ranks() * per_peer));
  const Array destination = array(blank(ranks() * per_peer));
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_HANDLED(alltoallw_init(source.data(), counts.data(), places.data(), types.data(),
                                destination.data(), counts.data(), places.data(), types.data(),
                                comm, MPI_INFO_NULL, &request));
  for (int round = 0; round < 3; ++round) {
    Ints sent;
    Ints expected;
    for (int peer = 0; peer < ranks(); ++peer) {
      append(sent, block(rank() + round, peer));
      append(expected, block(peer + round, rank()));
    }
    source.write(spread(sent));
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(destination.read(), spread(expected));
  }
  MPI_Request_free(&request);
}

TEST_P(Collectives, GraphNeighbors) {
  const std::array<int, 2> neighbors{(rank() + 1) % ranks(), (rank() + ranks() - 1) % ranks()};
  const std::array<int, 2> weights{1, 1};
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Dist_graph_create_adjacent(comm, 2, neighbors.data(), weights.data(), 2, neighbors.data(),
                                 weights.data(), MPI_INFO_NULL, 0, &ring);
  expect_neighbors<int>(MPI_Neighbor_alltoallw, ring, neighbors);

  Ints ends;
  Ints edges;
  for (int r = 0; r < ranks(); ++r) {
    append(edges, {(r + 1) % ranks(), (r + ranks() - 1) % ranks()});
    ends.push_back(2 * r + 2);
  }
  MPI_Graph_create(comm, ranks(), ends.data(), edges.data(), 0, &ring);
  expect_neighbors<int>(MPI_Neighbor_alltoallw, ring, neighbors);
}

#if MPI_VERSION >= 4
TEST_P(Collectives, LargeCountForms) {
  expect_broadcast(MPI_Bcast_c);
  expect_alltoall(MPI_Alltoall_c);
  expect_varying<MPI_Count, MPI_Aint>(MPI_Alltoallv_c, types[0], 1);
  expect_varying<MPI_Count, MPI_Aint>(MPI_Alltoallw_c, types.data(), extent);
  expect_cartesian<MPI_Count>(MPI_Neighbor_alltoallw_c);
}
#endif

TEST_P(Collectives, BetweenTwoGroups) {
  const bool is_first = rank() == 0;
  MPI_Comm group = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(comm, is_first ? 0 : 1, 0, &group);
  MPI_Intercomm_create(group, 0, comm, is_first ? 1 : 0, 0, &inter);

  const Array data = array(rank() == 1 ? spread(block(1, 0)) : blank(per_peer));
  const int root = is_first ? 0 : rank() == 1 ? MPI_ROOT : MPI_PROC_NULL;
  EXPECT_TRUE(
      ended_as(rank() < 2 ? "handled" : "no_data", MPI_Bcast(data.data(), 1, type, root, inter)));
  EXPECT_EQ(data.read(), rank() < 2 ? spread(block(1, 0)) : blank(per_peer));

  Ints sent;
  Ints expected;
  for (const int peer : is_first ? counting(1, ranks() - 1) : Ints{0}) {
    append(sent, block(rank(), peer));
    append(expected, block(peer, rank()));
  }
  const Array source = array(spread(sent));
  Ints arrived(sent.size());
  EXPECT_HANDLED(MPI_Alltoall(source.data(), 1, type, arrived.data(), per_peer, MPI_INT, inter));
  EXPECT_EQ(arrived, expected);
  MPI_Comm_free(&inter);
  MPI_Comm_free(&group);
}

DTPACK_IN_ALL_MEMORIES(Collectives);

class HostCollectives : public Collectives {};

// The stack is too far from a staging buffer for an int, and MPI_BOTTOM is no base for a dense
// type.
TEST_P(HostCollectives, AlltoallwStagesSomeBlocksAndLeavesOthers) {
  constexpr int room = 2 * per_peer;
  for (const bool from_bottom : {false, true}) {
    std::array<int, 16 * room> data{};
    ASSERT_LE(ranks(), 16);
    Ints expected;
    Ints places;
    std::vector<MPI_Datatype> mixed;
    for (int peer = 0; peer < ranks(); ++peer) {
      const bool is_staged = peer != rank();
      const auto laid_out = [&](Ints values) {
        if (is_staged) return spread(values);
        values.resize(room, gap);
        return values;
      };
      std::ranges::copy(laid_out(block(rank(), peer)), &data[peer * room]);
      append(expected, laid_out(block(peer, rank())));
      places.push_back(from_bottom ? 0 : peer * extent);
      MPI_Aint address = 0;
      if (from_bottom) MPI_Get_address(&data[peer * room], &address);
      MPI_Type_create_hindexed_block(1, is_staged ? 1 : per_peer, &address,
                                     is_staged ? types[0] : MPI_INT, &mixed.emplace_back());
      (is_staged ? MPI_Type_commit : PMPI_Type_commit)(&mixed.back());
    }
    const Ints counts(ranks(), 1);
    EXPECT_HANDLED(MPI_Alltoallw(MPI_IN_PLACE, nullptr, nullptr, nullptr,
                                 from_bottom ? MPI_BOTTOM : data.data(), counts.data(),
                                 places.data(), mixed.data(), comm));
    EXPECT_EQ(Ints(data.begin(), data.begin() + ranks() * room), expected);
    for (MPI_Datatype& datatype : mixed) MPI_Type_free(&datatype);
  }
}

TEST_P(HostCollectives, MixedSignaturesReachAPlainRank) {
  const std::array<int, 4> lengths{1, 2, 0, 1};
  const std::array<MPI_Aint, 4> places{40, 0, 8, 24};
  const std::array<MPI_Datatype, 4> members{MPI_CHAR, MPI_SHORT_INT, MPI_FLOAT,
                                            MPI_C_DOUBLE_COMPLEX};
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(4, lengths.data(), places.data(), members.data(), &made);
  const Committed record(made);
  constexpr int count = 5000;
  for (int root = 0; root < 2; ++root) {
    Bytes expected = random_bytes(48 * count, rank());
    Bytes data = expected;
    PMPI_Bcast(expected.data(), count, record, root, comm);
    if (rank() == 1) {
      PMPI_Bcast(data.data(), count, record, root, comm);
    } else {
      EXPECT_HANDLED(MPI_Bcast(data.data(), count, record, root, comm));
    }
    EXPECT_TRUE(data == expected);
  }
}

TEST_P(HostCollectives, AShortOrOverlongBroadcastEndsAsInMpi) {
  constexpr int length = 3000;
  const Committed wide(every_second(length));
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_split(comm, rank() < 2 ? 0 : MPI_UNDEFINED, 0, &pair);
  if (pair == MPI_COMM_NULL) return;
  const auto outcome = [&](int sent, auto broadcast) {
    Ints data = rank() == 0 ? counting(sent, sent) : blank(length);
    const int code = rank() == 0 ? PMPI_Bcast(data.data(), sent, MPI_INT, 0, pair)
                                 : broadcast(data.data(), 1, wide, 0, pair);
    if (rank() == 1 && broadcast == MPI_Bcast) tally(code == MPI_SUCCESS ? "handled" : "erroneous");
    // After an error, what was sent may have arrived or not. Nothing else may.
    for (int i = 0; code != MPI_SUCCESS && i < length; ++i) {
      if (i < sent && data[2 * i] == sent + i) data[2 * i] = gap;
    }
    data.push_back(class_of(code));
    return data;
  };
  // The first leaves its bytes in the staging buffer. The last goes past the end of its mapping.
  for (const int sent : {length, length - 1, 10, length + 1, 1 << 20, 20 << 20}) {
#ifndef OPEN_MPI  // MPICH's broadcast through shared memory would wait for the rest for ever.
    if (sent > length + 1) continue;
#endif
    EXPECT_EQ(outcome(sent, MPI_Bcast), outcome(sent, PMPI_Bcast)) << sent;
  }
  MPI_Comm_free(&pair);
}

INSTANTIATE_TEST_SUITE_P(Host, HostCollectives, testing::Values(Memory::host));

}  // namespace
}  // namespace dtpack::test
