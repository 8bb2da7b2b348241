// What arrives, on every path.
#include <algorithm>
#include <array>
#include <random>

#include "fixture.hpp"
#include "model/random_types.hpp"

namespace dtpack::test {
namespace {

class Messages : public OnPath {
 protected:
  /// Rank 0 sends `from`, and rank 1 receives it into `to`.
  void expect_transfer(const Sample& from, const Sample& to, std::int64_t count = 1) {
    const Data source = make(from, 1, count);
    const Data destination = make(to, 2, count);
    if (rank == 0) {
      comm.send(source.view(), peer, options(7));
      source.expect_untouched();
    } else {
      EXPECT_EQ(comm.recv(destination.view(), peer, options(7)),
                (Status{peer, 7, from.model.size() * count}));
      destination.expect_received(source.packed());
    }
  }
};

std::vector<Sample> layouts(std::int64_t size) {
  return {dense(size), short_blocks(size), long_blocks(size)};
}

TEST_P(Messages, AnyLayoutMatchesAnyOther) {
  for (const std::int64_t size : {eager_bytes, rendezvous_bytes}) {
    for (const Sample& from : layouts(size)) {
      for (const Sample& to : layouts(size)) expect_transfer(from, to);
    }
  }
}

TEST_P(Messages, RunTimeIndices) {
  const Sample row = twin::contiguous(4096, twin::basic(Basic::byte));
  const std::vector<std::int32_t> chosen{3, 0, 2};
  const Buffer indices(std::as_bytes(std::span(chosen)), GetParam().memory);
  const Sample same_rows = twin::indexed_block(1, chosen, row);
  const Data source = make(same_rows, 1);
  const Data destination = make(same_rows, 2);
  const auto selected = [&](const Data& data) {
    return indexed(View(data.buffer().data(), row.type, 4), View(indices.data(), int32, 3));
  };
  const auto exchange = [&] {
    return comm.sendrecv(selected(source), peer, selected(destination), peer, options());
  };
  if (GetParam().route == Route::datatype)
    return expect_error(exchange, ErrorCode::unsupported, {"run-time indices"});
  exchange();
  destination.expect_received(source.packed());

  // The staging buffer still holds that message, none of which may go out again.
  const Buffer none(Bytes(4), GetParam().memory);
  const View unused =
      indexed(View(source.buffer().data(), row.type, 4), View(indices.data(), int32, 3), 0,
              {.count = reinterpret_cast<const std::int32_t*>(none.data())});
  comm.sendrecv(unused, peer, destination.view(), peer, options());
  destination.expect_received(Bytes(unused.size()));
}

/// Four rows, of which run-time indices select two.
class IndexedMessages : public OnPath {
 protected:
  static constexpr std::int64_t row_bytes = 64 << 10;

  static Buffer indices_of(const std::array<std::int32_t, 2>& chosen, Memory memory) {
    return {std::as_bytes(std::span(chosen)), memory};
  }
  static View selected(const Buffer& rows, const Buffer& indices) {
    return indexed(View(rows.data(), contiguous(row_bytes, byte), 4),
                   View(indices.data(), int32, 2));
  }
  static void set_row(Bytes& rows, int row, const Bytes& from, int from_row) {
    std::copy_n(from.begin() + from_row * row_bytes, row_bytes, rows.begin() + row * row_bytes);
  }
};

TEST_P(IndexedMessages, BadHostIndicesAreRefusedBeforeTheMessageIsTaken) {
  const Memory memory = GetParam().memory;
  const Buffer rows(Bytes(4 * row_bytes), memory);
  const Buffer indices = indices_of({0, 9}, memory == Memory::host ? memory : Memory::pinned);
  const View bad = selected(rows, indices);
  send_bytes(random_bytes(8, 1));
  const auto expect_refused = [](const auto& call) {
    expect_error(call, ErrorCode::out_of_range, {"index 9"});
  };
  expect_refused([&] { return comm.recv(bad, peer); });
  expect_refused([&] { return comm.irecv(bad, peer); });
  expect_refused([&] { return comm.sendrecv(bytes(nullptr, 0), peer, bad, peer); });
  expect_refused([&] { return comm.group({{bytes(nullptr, 0), peer}}, {{bad, peer}}); });
  expect_refused([&] { comm.send(bad, peer); });
  EXPECT_EQ(receive_bytes(), random_bytes(8, 1));
}

TEST_P(IndexedMessages, IndicesMayChangeOnceTheReceiveIsPosted) {
  const Memory memory = GetParam().memory;
  Bytes expected = random_bytes(4 * row_bytes, 1);
  const Buffer rows(expected, memory);
  const Buffer indices = indices_of({3, 1}, memory);
  Request request = comm.irecv(selected(rows, indices), peer);
  const Buffer others = indices_of({0, 2}, memory);
  copy(bytes(others.data(), 8), bytes(indices.data(), 8));
  ASSERT_EQ(indices.read(), others.read());
  barrier();
  const Bytes message = random_bytes(2 * row_bytes, 2);
  send_bytes(message);
  request.wait();
  set_row(expected, 3, message, 0);
  set_row(expected, 1, message, 1);
  EXPECT_TRUE(rows.read() == expected);
}

TEST_P(IndexedMessages, RowsThatAreSentAreReadBeforeOthersArriveInThem) {
  const Buffer indices = indices_of({1, 0}, GetParam().memory);
  Bytes expected = random_bytes(4 * row_bytes, rank);
  set_row(expected, 1, random_bytes(4 * row_bytes, peer), 0);
  set_row(expected, 0, random_bytes(4 * row_bytes, peer), 1);
  for (const bool selects_source : {false, true}) {
    for (const bool in_group : {false, true}) {
      const Buffer rows(random_bytes(4 * row_bytes, rank), GetParam().memory);
      View source = bytes(rows.data(), 2 * row_bytes);
      View destination = selected(rows, indices);
      if (selects_source) std::swap(source, destination);
      if (in_group) {
        comm.group({{source, peer}}, {{destination, peer}});
      } else {
        comm.sendrecv(source, peer, destination, peer);
      }
      EXPECT_TRUE(rows.read() == expected) << selects_source << in_group;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Host, IndexedMessages, testing::Values(host_paths()[0]),
                         testing::PrintToStringParamName());
DTPACK_ON_GPU_PATHS(IndexedMessages);

TEST_P(Messages, IrregularLayouts) {
  const Sample word = twin::basic(Basic::int32);
  const Sample ragged = twin::indexed({3, 1, 40, 2}, {70, 2, 10, -9}, word);
  const Sample gather = twin::indexed_block(20, {300, 0, 170, 40, 90}, word);
  const Sample mixed = twin::structure({1, 1, 3}, {8, 40000, 90001},
                                       {long_blocks(16384), short_blocks(8192), ragged});
  const Sample dense_at_offset = twin::hindexed({50}, {-72}, word);
  for (const Sample& sample : {ragged, gather, mixed, dense_at_offset}) {
    SCOPED_TRACE(sample.type.to_string());
    for (const std::int64_t count : {1, 5}) expect_transfer(sample, sample, count);
  }
}

TEST_P(Messages, RandomTypes) {
  std::mt19937_64 random(11);
  int sent = 0;
  for (int i = 0; i < 150; ++i) {
    const Sample sample = random_sample(random, {.max_span_bytes = 1 << 16, .disjoint = true});
    SCOPED_TRACE(sample.type.to_string());
    try {
      expect_transfer(sample, sample, 1 + i % 3);
      ++sent;
    } catch (const Error& error) {  // On both ranks, since their layouts are the same.
      EXPECT_EQ(GetParam().route, Route::datatype);
      EXPECT_THAT(error.what(), testing::HasSubstr("negative strides"));
    }
  }
  EXPECT_GT(sent, 50);
}

TEST_P(Messages, TransposedTensorArrivesInLogicalOrder) {
  const std::array<std::int16_t, 6> values{0, 1, 2, 3, 4, 5};
  const Buffer buffer(std::as_bytes(std::span(values)), GetParam().memory);
  if (rank == 0) {
    comm.send(tensor(buffer.data(), int16, {3, 2}, {1, 3}), peer, options());
  } else {
    std::array<std::int16_t, 6> received{};
    MPI_Recv(received.data(), 6, MPI_INT16_T, peer, 0, raw, MPI_STATUS_IGNORE);
    EXPECT_THAT(received, testing::ElementsAre(0, 3, 1, 4, 2, 5));
  }
}

TEST_P(Messages, PlainMpiPeerUsesItsOwnDatatype) {
  for (const std::int64_t size : {eager_bytes, rendezvous_bytes}) {
    for (const Sample& layout : layouts(size)) {
      const Data source = make(layout, 1);
      const Data echo = make(layout, 2);
      if (rank == 0) {
        comm.send(source.view(), peer, options());
        comm.recv(echo.view(), peer, options());
        echo.expect_received(source.packed());
        continue;
      }
      const Data plain(short_blocks(size), Memory::host, 3);
      MPI_Datatype column = MPI_DATATYPE_NULL;
      MPI_Type_vector(static_cast<int>(size / 8), 1, 3, MPI_DOUBLE, &column);
      MPI_Type_commit(&column);
      MPI_Recv(plain.buffer().data(), 1, column, peer, 0, raw, MPI_STATUS_IGNORE);
      plain.expect_received(source.packed());
      MPI_Send(plain.buffer().data(), 1, column, peer, 0, raw);
      MPI_Type_free(&column);
    }
  }
}

TEST_P(Messages, WildcardsReportTheSenderAndTag) {
  for (const std::int64_t size : {eager_bytes, rendezvous_bytes}) {
    const Bytes message = random_bytes(size, 1);
    const Data destination = make(long_blocks(size), 2);
    if (rank == 1) {
      send_bytes(message, 42);
    } else {
      EXPECT_EQ(comm.recv(destination.view(), any_source, options(any_tag)), (Status{1, 42, size}));
      destination.expect_received(message);
    }
  }
}

TEST_P(Messages, ShortMessageWritesOnlyWhatArrived) {
  const Data destination = make(twin::vector(3, 2, 4, twin::basic(Basic::int32)), 2);
  const std::array<std::int32_t, 3> values{1, 2, 3};
  if (rank == 0) {
    MPI_Send(values.data(), 3, MPI_INT32_T, peer, 0, raw);
  } else {
    EXPECT_EQ(comm.recv(destination.view(), peer, options()).bytes, 12);
    destination.expect_received(std::as_bytes(std::span(values)));
  }
}

TEST_P(Messages, EmptyViewsNeedNoBuffer) {
  const View nothing(nullptr, contiguous(0, float64), 5, {.memory = GetParam().memory});
  if (rank == 0) {
    comm.send(nothing, peer, options(3));
    EXPECT_EQ(comm.isend(nothing, peer, options(4)).wait(), (Status{peer, 4, 0}));
  } else {
    EXPECT_EQ(comm.recv(nothing, peer, options(3)), (Status{peer, 3, 0}));
    EXPECT_EQ(comm.irecv(nothing, peer, options(4)).wait(), (Status{peer, 4, 0}));
  }
}

TEST_P(Messages, LongMessageIsTruncatedAndStaysInsideTheView) {
  std::vector<Sample> destinations = layouts(eager_bytes);
  for (const Sample& large : layouts(rendezvous_bytes)) destinations.push_back(large);
  destinations.push_back(dense(0));
  for (const Sample& layout : destinations) {
    for (const std::int64_t excess : {1, 200000}) {
      SCOPED_TRACE(testing::Message() << excess << " bytes too many for " << layout.type);
      if (rank == 0) {
        // From the same kind of memory, between which MPI copies directly.
        const Buffer message(random_bytes(layout.type.size() + excess, 1), GetParam().memory);
        barrier();
        for (int i = 0; i < 6; ++i)
          comm.send(bytes(message.data(), message.size()), peer, {.tag = 5});
        continue;
      }
      const Data data = make(layout, 2);
      const std::string size = std::to_string(layout.type.size()) + " bytes";
      // With threads, only this receive leaves its error to the handler.
      if (is_multithreaded()) MPI_Comm_set_errhandler(raw, MPI_ERRORS_RETURN);
      Request early = comm.irecv(data.view(), peer, options(5));
      barrier();
      for (int i = 0; i < 2; ++i) {
        expect_error([&] { return early.wait(); }, ErrorCode::truncated, {"irecv", size.c_str()});
      }
      MPI_Comm_set_errhandler(raw, MPI_ERRORS_ARE_FATAL);
      expect_error([&] { return comm.recv(data.view(), any_source, options(5)); },
                   ErrorCode::truncated, {"recv", "rank 0", "tag 5", size.c_str()});
      expect_error([&] { return comm.group({}, {{data.view(), peer}}, options(5)); },
                   ErrorCode::truncated, {"group", size.c_str()});
      expect_error([&] { return comm.group({}, {{data.view(), any_source, any_tag}}, options()); },
                   ErrorCode::truncated, {"group", "tag 5", size.c_str()});
      expect_error([&] { return comm.recv(data.view(), peer, {.tag = 5}); }, ErrorCode::truncated,
                   {"recv", size.c_str()});
      MPI_Probe(peer, 5, raw, MPI_STATUS_IGNORE);
      Request late = comm.irecv(data.view(), peer, options(5));
      expect_error([&] { return late.wait(); }, ErrorCode::truncated, {"irecv", size.c_str()});
      data.expect_gaps_untouched();
    }
  }
}

TEST_P(Messages, AGroupKeepsItsOrderWhileItTakesMessagesInAnyOther) {
  const Sample layout = long_blocks(rendezvous_bytes);
  const auto message = [](int seed) { return random_bytes(rendezvous_bytes, seed); };
  for (const int last_tag : {2, any_tag}) {
    if (rank == 0) {
      send_bytes(message(1), 2);
      send_bytes(message(2), 1);
      send_bytes(message(3), 1);
      continue;
    }
    const Data first = make(layout, 4);
    const Data second(layout, Memory::host, 5);
    const Data third = make(layout, 6);
    comm.group({},
               {{first.view(), peer, 1}, {second.view(), peer, 1}, {third.view(), peer, last_tag}},
               options());
    first.expect_received(message(2));
    second.expect_received(message(3));
    third.expect_received(message(1));
  }
}

TEST_P(Messages, AWildcardInAGroupTakesTheFirstMessageThatSuitsIt) {
  const auto message = [](int seed) { return random_bytes(rendezvous_bytes, seed); };
  if (rank == 0) {
    send_bytes(message(1), 3);
    send_bytes(message(2), 1);
    send_bytes(message(3), 1);
    send_bytes(message(4), 2);
    return;
  }
  std::vector<Data> data;
  data.reserve(4);
  for (int i = 0; i < 4; ++i) data.push_back(make(long_blocks(rendezvous_bytes), 10 + i));
  const std::vector<Status> statuses = comm.group({},
                                                  {{data[0].view(), any_source, 1},
                                                   {data[1].view(), peer, 2},
                                                   {data[2].view(), peer, any_tag},
                                                   {data[3].view(), peer, 1}},
                                                  options());
  data[0].expect_received(message(2));
  data[1].expect_received(message(4));
  data[2].expect_received(message(1));
  data[3].expect_received(message(3));
  EXPECT_EQ(statuses[2], (Status{peer, 3, rendezvous_bytes}));
}

TEST_P(Messages, SmallMessagesOfEveryKindOfLength) {
  for (const std::int64_t size : {1, 8, 511, 512, 513, 1024, 1025}) {
    const Data destination = make(twin::contiguous(size, twin::basic(Basic::byte)), 2);
    for (const std::int64_t length : {size - 1, size, size + 1, 2 * size + 600}) {
      const Bytes message = random_bytes(length, 1);
      const auto receive = [&] { return comm.recv(destination.view(), peer, options()); };
      if (rank == 0) {
        send_bytes(message);
      } else if (length > size) {
        expect_error(receive, ErrorCode::truncated, {"recv"});
        destination.expect_gaps_untouched();
      } else {
        EXPECT_EQ(receive().bytes, length);
        destination.expect_received(message);
      }
    }
  }
}

TEST_P(Messages, ATruncatedSendrecvStillDeliversItsOwnMessage) {
  for (const Sample& layout : {dense(eager_bytes), dense(rendezvous_bytes)}) {
    Bytes source = random_bytes(2 * rendezvous_bytes, 1);
    if (rank == 0) {
      send_bytes(source);
      EXPECT_TRUE(receive_bytes() == source);
      continue;
    }
    const Data destination = make(layout, 2);
    expect_error([&] { return comm.sendrecv(source, peer, destination.view(), peer, options()); },
                 ErrorCode::truncated, {"sendrecv", "rank 0"});
    std::ranges::fill(source, std::byte{0});
    destination.expect_gaps_untouched();
  }
}

TEST_P(Messages, ProbeDescribesAMessageAndLeavesIt) {
  const Bytes message = random_bytes(rendezvous_bytes - 8, 1);
  EXPECT_FALSE(comm.iprobe(any_source, any_tag));
  EXPECT_EQ(comm.iprobe(no_peer), Status());
  barrier();
  if (rank == 0) return send_bytes(message, 4);
  const Status expected{peer, 4, rendezvous_bytes - 8};
  EXPECT_EQ(comm.probe(any_source, any_tag), expected);
  EXPECT_EQ(comm.iprobe(peer, 4), expected);
  EXPECT_FALSE(comm.iprobe(peer, 5));
  const Data destination = make(short_blocks(rendezvous_bytes), 2);
  EXPECT_EQ(comm.recv(destination.view(), peer, options(4)), expected);
  destination.expect_received(message);
  EXPECT_FALSE(comm.iprobe(any_source, any_tag));
}

TEST_P(Messages, ARankSendsItselfHostDataAndTakesItBack) {
  // Too long for Open MPI to send at once.
  constexpr std::int64_t size = 8192;
  for (const Sample& from : layouts(size)) {
    for (const Sample& to : layouts(size)) {
      const Data source(from, Memory::host, 1);
      const auto expect_arrives = [&](const auto& transfer) {
        const Data destination = make(to, 2);
        transfer(destination.view());
        destination.expect_received(source.packed());
      };
      for (const int sender : {rank, any_source}) {
        expect_arrives(
            [&](const View& view) { comm.sendrecv(source.view(), rank, view, sender, options()); });
        expect_arrives([&](const View& view) {
          Request receiving = comm.irecv(view, sender, options());
          comm.send(source.view(), rank);
          receiving.wait();
        });
        expect_arrives([&](const View& view) {
          Request sending = comm.isend(source.view(), rank);
          comm.irecv(view, sender, options()).wait();
          sending.wait();
        });
        expect_arrives([&](const View& view) {
          comm.group({{source.view(), rank}}, {{view, sender}}, options());
        });
      }
      const Data own = make(to, 3);
      comm.sendrecv(own.view(), rank, source.view(), rank, options());
      source.expect_received(own.packed());
    }
  }
}

TEST_P(Messages, SendrecvSwapsWithoutDeadlock) {
  const Sample layout = long_blocks(rendezvous_bytes);
  const Data destination = make(short_blocks(rendezvous_bytes), 2);
  EXPECT_EQ(comm.sendrecv(make(layout, rank).view(), peer, destination.view(), peer, options(9)),
            (Status{peer, 9, rendezvous_bytes}));
  destination.expect_received(make(layout, peer).packed());
}

TEST_P(Messages, SendrecvWithItself) {
  const Data source = make(long_blocks(rendezvous_bytes), 1);
  const Data destination = make(dense(rendezvous_bytes), 2);
  comm.sendrecv(source.view(), rank, destination.view(), rank, options());
  destination.expect_received(source.packed());
}

TEST_P(Messages, SendrecvReplacesOneView) {
  for (const Sample& layout : layouts(4 * rendezvous_bytes)) {
    const Data data = make(layout, rank);
    comm.sendrecv(data.view(), peer, data.view(), peer, options());
    data.expect_received(make(layout, peer).packed());
  }
}

TEST_P(Messages, SendrecvBetweenInterleavedColumns) {
  const std::array<std::int32_t, 4> rows{10 + rank, 0, 20 + rank, 0};
  const std::array<std::int32_t, 4> expected{10 + rank, 10 + peer, 20 + rank, 20 + peer};
  const Buffer buffer(std::as_bytes(std::span(rows)), GetParam().memory);
  const Type column = vector(2, 1, 2, int32);
  comm.sendrecv(View(buffer.data(), column), peer, View(buffer.data() + 4, column), peer,
                {.checked = true, .route = GetParam().route});
  EXPECT_THAT(buffer.read(), testing::ElementsAreArray(std::as_bytes(std::span(expected))));
}

TEST_P(Messages, ShiftWithOpenEnds) {
  const Data source = make(short_blocks(eager_bytes), 1);
  const Data destination = make(long_blocks(eager_bytes), 2);
  const Status status = comm.sendrecv(source.view(), rank == 0 ? 1 : no_peer, destination.view(),
                                      rank == 1 ? 0 : no_peer, options());
  EXPECT_EQ(status, rank == 0 ? Status{} : (Status{0, 0, eager_bytes}));
  destination.expect_received(rank == 0 ? Bytes() : source.packed());
}

TEST_P(Messages, NoPeerMovesNothing) {
  const Data data = make(short_blocks(eager_bytes), 1);
  const Status nothing{no_peer, any_tag, 0};
  comm.send(data.view(), no_peer, options());
  EXPECT_EQ(comm.recv(data.view(), no_peer, options()), nothing);
  EXPECT_EQ(comm.isend(data.view(), no_peer, options()).test(), nothing);
  EXPECT_EQ(comm.irecv(data.view(), no_peer, options()).test(), nothing);
  data.expect_untouched();
}

DTPACK_ON_EVERY_PATH(Messages);

}  // namespace
}  // namespace dtpack::test
