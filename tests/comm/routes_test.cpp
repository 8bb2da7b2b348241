// What MPI is handed, seen through its profiling interface.
#include <array>

#include "dtpack/exchange.hpp"
#include "dtpack/mpi.hpp"
#include "fixture.hpp"
#include "mpi/policy.hpp"
#include "spy.hpp"

namespace dtpack::test {
namespace {

enum class Handed { dense_view, datatype, staging };

Handed last_send_of(const Data& data) {
  if (Spy::sent_datatype != MPI_PACKED) return Handed::datatype;
  return Spy::sent_address == data.buffer().data() ? Handed::dense_view : Handed::staging;
}

/// Sends to the peer, which does the same, and checks what arrives.
void swap(const Comm& comm, const Data& data, Route route) {
  Bytes received(data.view().size());
  Request request = comm.irecv(received, 1 - comm.rank());
  comm.send(data.view(), 1 - comm.rank(), {.route = route});
  request.wait();
  EXPECT_TRUE(received == data.packed());
}

class Routes : public TwoRanks {
 protected:
  Handed handed(const Sample& sample, Route route) {
    const Data data(sample, Memory::host, 1);
    swap(comm, data, route);
    return last_send_of(data);
  }

  /// Moves a tensor of `rows` rows as a datatype, with no other derived datatype involved.
  void move_rows(const Type& element, std::int64_t rows) {
    std::array<std::int32_t, 1024> memory{};
    comm.sendrecv(tensor(memory.data(), element, {rows}, {2}), rank,
                  tensor(&memory[512], element, {rows}, {2}), rank, {.route = Route::datatype});
  }
};

TEST_F(Routes, DenseViewGoesStraightToMpi) {
  EXPECT_EQ(handed(dense(rendezvous_bytes), Route::automatic), Handed::dense_view);
  EXPECT_EQ(handed(twin::vector(4, 2, 2, twin::basic(Basic::int8)), Route::automatic),
            Handed::dense_view);
}

TEST_F(Routes, ForcedRouteIsTaken) {
  EXPECT_EQ(handed(dense(eager_bytes), Route::packed), Handed::staging);
  EXPECT_EQ(handed(long_blocks(rendezvous_bytes), Route::packed), Handed::staging);
  EXPECT_EQ(handed(short_blocks(eager_bytes), Route::datatype), Handed::datatype);
}

TEST_F(Routes, AutomaticRouteFollowsBlockLength) {
  const Sample byte_sample = twin::basic(Basic::byte);
  EXPECT_EQ(handed(twin::vector(65536, 1, 3, byte_sample), Route::automatic), Handed::staging);
  const bool has_fast_engine = mpi::policy.datatype_min_bytes <= 64 * 4096;
  EXPECT_EQ(handed(twin::vector(64, 4096, 5000, byte_sample), Route::automatic),
            has_fast_engine ? Handed::datatype : Handed::staging);
}

TEST_F(Routes, AShortListBesideLoopsGoesAsTheyWould) {
  const Sample number = twin::basic(Basic::float32);
  const auto face_and_list = [&](std::int64_t listed) {
    std::vector<std::int64_t> starts(listed);
    for (std::int64_t i = 0; i < listed; ++i) starts[i] = 8 * i + i * i % 5;
    return twin::structure(
        {1, 1}, {0, 1 << 16},
        {twin::vector(2000, 1, 8, number), twin::indexed_block(1, starts, number)});
  };
  const bool has_fast_engine = mpi::policy.datatype_min_bytes <= 8000;
  EXPECT_EQ(handed(face_and_list(900), Route::automatic),
            has_fast_engine ? Handed::datatype : Handed::staging);
  EXPECT_EQ(handed(face_and_list(1100), Route::automatic), Handed::staging);
}

TEST_F(Routes, ManyLongBlocksInReverseGoAsAList) {
  const std::int64_t rows = mpi::policy.reversed_min_bytes / 4096;
  const Sample row = dense(4096);
  EXPECT_EQ(handed(twin::vector(rows - 1, 1, -2, row), Route::automatic), Handed::staging);
  for (const Sample& sample :
       {twin::vector(rows, 1, -2, row),
        twin::hvector(2, 1, -rows * 3 * 4096, twin::vector(rows / 2, 1, -2, row)),
        twin::hvector(2, 1, -rows * 3 * 4096, twin::vector(rows / 2, 1, 2, row))}) {
    EXPECT_EQ(handed(sample, Route::automatic), Handed::datatype);
    const Data source(sample, Memory::host, 1);
    const Data destination(sample, Memory::host, 2);
    comm.sendrecv(source.view(), peer, destination.view(), peer);
    destination.expect_received(source.packed());
  }
}

TEST_F(Routes, AReversedTensorIsStagedSoThatItsShapesKeepNoLists) {
  const std::int64_t rows = 2 * mpi::policy.reversed_min_bytes / 4096;
  const std::vector<std::byte> array(rows * 4096);
  const View reversed = tensor(&array[(rows - 1) * 4096], byte, {rows, 4096}, {-4096, 1});
  EXPECT_EQ(comm.explain(reversed).staging_bytes, reversed.size());
}

TEST_F(Routes, BlockingCallsMoveEachKindOfLayoutAroundTheStacksLimit) {
  for (const std::int64_t size : {256, 3840, 4096}) {
    for (const auto make_source : {dense, short_blocks, long_blocks}) {
      for (const auto make_destination : {dense, short_blocks, long_blocks}) {
        const Data source(make_source(size), Memory::host, rank);
        const Bytes expected = Data(make_source(size), Memory::host, peer).packed();
        const Data swapped(make_destination(size), Memory::host, 2);
        comm.sendrecv(source.view(), peer, swapped.view(), peer);
        swapped.expect_received(expected);

        const Data received(make_destination(size), Memory::host, 3);
        if (rank == 0) comm.send(source.view(), peer);
        comm.recv(received.view(), peer);
        if (rank == 1) comm.send(source.view(), peer);
        received.expect_received(expected);
      }
    }
  }
}

TEST_F(Routes, AnExchangeOnOneMachineAvoidsASlowSingleCopy) {
  const Comm over_mpi(raw, {.shared_memory = false});
  constexpr std::int64_t mebibyte = 1 << 20;
  for (const std::int64_t size :
       {std::int64_t{3840}, std::int64_t{4096}, mebibyte, mebibyte + 256}) {
    const Sample array = dense(size);
    const Data source(array, Memory::host, 1);
    const Data destination(array, Memory::host, 2);
    Exchange exchange(over_mpi, {{peer, array.type}}, {{peer, array.type}},
                      {.memory = Memory::host});
    exchange.start({source.view().data()}, {destination.buffer().data()});
    exchange.wait();
    destination.expect_received(source.packed());
    EXPECT_EQ(Spy::received_datatype != MPI_PACKED,
              size >= mpi::policy.single_copy_min_bytes &&
                  size <= mpi::policy.slow_single_copy_max_bytes);
  }
}

TEST_F(Routes, AnExchangePacksASmallStreamOfLongBlocks) {
  const Comm over_mpi(raw, {.shared_memory = false});
  const auto goes_as_datatype = [&](std::int64_t blocks, std::int64_t length) {
    const Sample rows = twin::vector(blocks, length, 2 * length, twin::basic(Basic::byte));
    const Data source(rows, Memory::host, 1);
    const Data destination(rows, Memory::host, 2);
    Exchange exchange(over_mpi, {{peer, rows.type}}, {{peer, rows.type}}, {.memory = Memory::host});
    exchange.start({source.view().data()}, {destination.buffer().data()});
    exchange.wait();
    destination.expect_received(source.packed());
    return last_send_of(source) == Handed::datatype;
  };
  const bool has_fast_engine = mpi::policy.datatype_min_bytes <= 8192;
  EXPECT_FALSE(goes_as_datatype(512, 32));
  EXPECT_EQ(goes_as_datatype(513, 32), has_fast_engine);
  EXPECT_EQ(goes_as_datatype(512, 16), has_fast_engine);
}

TEST_F(Routes, NegativeStridesAndExtentsAreNeverHandedToMpi) {
  const Sample row = dense(4096);
  const Sample backwards = twin::vector(16, 1, -2, row);
  for (const Sample& sample :
       {backwards, twin::contiguous(16, twin::resized(row, 0, -5000)),
        twin::structure({1, 1}, {0, 1 << 20}, {long_blocks(1 << 17), backwards})}) {
    EXPECT_EQ(handed(sample, Route::automatic), Handed::staging);
  }
  const Data data(backwards, Memory::host, 1);
  expect_error([&] { comm.send(data.view(), peer, {.route = Route::datatype}); },
               ErrorCode::unsupported, {"send", "negative strides"});
}

TEST_F(Routes, DatatypeIsMadeOncePerLayout) {
  const Type element = dup(int32);
  const int commits = Spy::commits;
  for (int i = 0; i < 3; ++i) {
    move_rows(element, 5);
    move_rows(element, 6);
  }
  EXPECT_EQ(Spy::commits - commits, 2);
}

TEST_F(Routes, DroppingATypeCallsNoMpi) {
  std::optional<Type> element = dup(int32);
  const auto frees_in = [](const auto& call) {
    const int before = Spy::frees;
    call();
    return Spy::frees - before;
  };
  move_rows(*element, 2);
  const Type other = dup(int32);
  const int frees_of_a_first_use = frees_in([&] { move_rows(other, 3); });
  EXPECT_EQ(frees_in([&] { element.reset(); }), 0);
  EXPECT_EQ(frees_in([&] { move_rows(other, 4); }), frees_of_a_first_use + 1);
}

TEST_F(Routes, MoreLayoutsInFlightThanAreCached) {
  const Sample element = twin::resized(twin::basic(Basic::int32), 0, 12);
  std::vector<Data> destinations;
  std::vector<Request> requests;
  for (int count = 2; count < 200; ++count) {
    destinations.emplace_back(element, Memory::host, count, count);
    requests.push_back(comm.irecv(destinations.back().view(), peer, {.route = Route::datatype}));
  }
  barrier();
  for (const Data& data : destinations) send_bytes(random_bytes(data.view().size(), 1));
  for (std::size_t i = 0; i < requests.size(); ++i) {
    destinations[i].expect_received(random_bytes(requests[i].wait().bytes, 1));
  }
}

TEST_F(Routes, AbsoluteAddresses) {
  for (const Route route : {Route::packed, Route::datatype}) {
    std::array<std::int32_t, 2> first{rank, rank + 10};
    std::int32_t second = rank + 20;
    const auto address = [](void* pointer) { return reinterpret_cast<std::intptr_t>(pointer); };
    const View view(nullptr, hindexed({2, 1}, {address(&first), address(&second)}, int32));
    comm.sendrecv(view, peer, view, peer, {.route = route});
    EXPECT_THAT(first, testing::ElementsAre(peer, peer + 10));
    EXPECT_EQ(second, peer + 20);
  }
}

class DeviceRoutes : public OnPath {
 protected:
  static Memory memory_sent() { return bytes(Spy::sent_address, 1).memory(); }
};

TEST_P(DeviceRoutes, MpiGetsDeviceMemoryOnlyIfItIsCudaAware) {
  const Data block = make(dense(rendezvous_bytes), 1);
  swap(comm, block, Route::automatic);
  EXPECT_EQ(last_send_of(block), GetParam().cuda_aware ? Handed::dense_view : Handed::staging);

  const Data rows = make(long_blocks(rendezvous_bytes), 1);
  swap(comm, rows, Route::automatic);
  EXPECT_EQ(last_send_of(rows), Handed::staging);
  EXPECT_EQ(memory_sent(), GetParam().cuda_aware ? Memory::device : Memory::pinned);
}

TEST_P(DeviceRoutes, WithoutAnOverrideMpiIsAsked) {
  swap(Comm(raw), make(long_blocks(eager_bytes), 1), Route::automatic);
  EXPECT_EQ(memory_sent(), mpi_is_cuda_aware() ? Memory::device : Memory::pinned);
}

TEST_P(DeviceRoutes, DatatypeRouteIsRefused) {
  const Data data = make(long_blocks(eager_bytes), 1);
  expect_error([&] { comm.send(data.view(), peer, {.route = Route::datatype}); },
               ErrorCode::unsupported, {"host memory"});
}

INSTANTIATE_TEST_SUITE_P(Gpu, DeviceRoutes,
                         testing::Values(Path{"staged", Memory::device},
                                         Path{"aware", Memory::device, Route::automatic, true}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dtpack::test
