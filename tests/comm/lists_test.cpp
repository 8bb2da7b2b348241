// A list of views as one message.
#include <algorithm>
#include <array>
#include <iterator>

#include "fixture.hpp"
#include "spy.hpp"

namespace dtpack::test {
namespace {

std::vector<View> views_of(const std::vector<Data>& list) {
  std::vector<View> views;
  views.reserve(list.size());
  for (const Data& data : list) views.push_back(data.view());
  return views;
}

Bytes packed(const std::vector<Data>& list) {
  Bytes message;
  for (const Data& data : list) std::ranges::copy(data.packed(), std::back_inserter(message));
  return message;
}

void expect_received(const std::vector<Data>& list, std::span<const std::byte> message) {
  for (const Data& data : list) {
    const std::size_t length = std::min<std::size_t>(data.view().size(), message.size());
    data.expect_received(message.first(length));
    message = message.subspan(length);
  }
}

class ListMessages : public OnPath {
 protected:
  /// Several types and layouts, of `2 * size + 21` bytes together.
  static std::vector<Data> mixed(std::int64_t size, std::uint64_t seed) {
    std::vector<Data> list;
    for (const Sample& layout :
         {dense(0), twin::vector(3, 1, 2, twin::basic(Basic::int8)), short_blocks(size), dense(0),
          twin::vector(3, 3, 4, twin::basic(Basic::int16)), dense(size)})
      list.push_back(make(layout, seed++));
    return list;
  }
};

TEST_P(ListMessages, AListIsOneMessageOfItsPackedBytes) {
  for (const std::int64_t size : {std::int64_t{64}, rendezvous_bytes}) {
    const std::vector<Data> list = mixed(size, 1);
    if (rank == 1) {
      for (int i = 0; i < 2; ++i) EXPECT_TRUE(same_bytes(receive_bytes(), packed(list)));
      continue;
    }
    comm.send(views_of(list), peer, options());
    // The request keeps the views, whose list has gone.
    Request request = comm.isend(views_of(list), peer, options());
    EXPECT_EQ(request.wait().bytes, 2 * size + 21);
  }
}

TEST_P(ListMessages, AMessageFillsTheViewsInOrderAndMayEndInAny) {
  for (const std::int64_t size : {std::int64_t{64}, rendezvous_bytes}) {
    for (const std::int64_t length :
         {std::int64_t{0}, std::int64_t{3}, size - 5, size + 9, 2 * size + 21}) {
      const Bytes message = random_bytes(length, 1);
      if (rank == 0) {
        send_bytes(message);
        barrier();
        send_bytes(message);
        continue;
      }
      const std::vector<Data> first = mixed(size, 10);
      const std::vector<Data> second = mixed(size, 20);
      EXPECT_EQ(comm.recv(views_of(first), peer, options()), (Status{peer, 0, length}));
      Request request = comm.irecv(views_of(second), peer, options());
      barrier();
      EXPECT_EQ(request.wait(), (Status{peer, 0, length}));
      expect_received(first, message);
      expect_received(second, message);
    }
  }
}

TEST_P(ListMessages, ALongMessageIsTruncated) {
  if (rank == 0) return send_bytes(random_bytes(rendezvous_bytes, 1));
  const std::vector<Data> list = mixed(eager_bytes, 2);
  expect_error([&] { return comm.recv(views_of(list), peer, options()); }, ErrorCode::truncated,
               {"recv", "533 bytes"});
  for (const Data& data : list) data.expect_gaps_untouched();
}

TEST_P(ListMessages, ViewsThatAreOneArrayGoInPlace) {
  const Data data = make(dense(rendezvous_bytes), rank);
  std::byte* const start = data.buffer().data();
  const std::vector<View> parts{bytes(start, 0), View(start, int32, 4),
                                bytes(start + 16, rendezvous_bytes - 16)};
  if (rank == 1) {
    comm.recv(parts, peer, options());
    return data.expect_received(make(dense(rendezvous_bytes), 0).packed());
  }
  comm.send(parts, peer, options());
  const Path& path = GetParam();
  const bool is_reachable = path.memory == Memory::host || path.memory == Memory::pinned ||
                            (path.memory == Memory::device && path.cuda_aware);
  EXPECT_EQ(Spy::sent_address == start, is_reachable && path.route != Route::packed);
}

TEST_P(ListMessages, PagesOfSeveralLayersGoThroughRunTimeIndices) {
  constexpr std::int64_t page = 64;
  const std::array<std::int32_t, 2> order{3, 1};
  const Buffer indices(
      Bytes(std::as_bytes(std::span(order)).begin(), std::as_bytes(std::span(order)).end()),
      GetParam().memory);
  std::vector<Data> layers;
  std::vector<View> pages;
  for (int i = 0; i < 3; ++i) {
    layers.push_back(make(dense(4 * page), 10 * rank + i));
    pages.push_back(indexed(tensor(layers.back().buffer().data(), byte, {4, page}, {page, 1}),
                            View(indices.data(), int32, 2)));
  }
  if (rank == 0) return comm.send(pages, peer, options());
  comm.irecv(pages, peer, options()).wait();
  for (int i = 0; i < 3; ++i) {
    Bytes expected = layers[i].packed();
    const Bytes sent = make(dense(4 * page), i).packed();
    for (const std::int32_t index : order)
      std::copy_n(&sent[index * page], page, &expected[index * page]);
    layers[i].expect_received(expected);
  }
}

TEST_P(ListMessages, TenThousandColumnsOfOneMatrix) {
  constexpr std::int64_t count = 10000;
  const Data matrix = make(dense(count * 2 * 8), rank);
  std::vector<View> columns;
  columns.reserve(count);
  for (std::int64_t i = 0; i < count; ++i)
    columns.push_back(tensor(matrix.buffer().data() + 8 * i, int64, {2}, {count}));
  if (rank == 0) return comm.send(columns, peer, options());
  comm.recv(columns, peer, options());
  matrix.expect_received(make(dense(count * 2 * 8), 0).packed());
}

INSTANTIATE_TEST_SUITE_P(Host, ListMessages, testing::Values(host_paths()[0], host_paths()[1]),
                         testing::PrintToStringParamName());
DTPACK_ON_GPU_PATHS(ListMessages);

class Lists : public TwoRanks {
 protected:
  std::array<int, 8> values{};
};

TEST_F(Lists, AnEmptyListIsAnEmptyMessage) {
  if (rank == 0) return comm.send(Views(), peer, {.tag = 3});
  EXPECT_EQ(comm.recv(Views(), peer, {.tag = 3}), (Status{peer, 3, 0}));
}

TEST_F(Lists, RefusalsPostNothing) {
  const std::vector<View> overlapping{View(&values[0], int32, 3), View(&values[2], int32, 3)};
  expect_error([&] { return comm.recv(overlapping, peer); }, ErrorCode::overlap, {"recv"});
  expect_error([&] { return comm.irecv(overlapping, peer); }, ErrorCode::overlap, {"irecv"});
  expect_error([&] { comm.send(overlapping, peer, {.route = Route::datatype}); },
               ErrorCode::unsupported, {"send", "one view"});
  const std::array<std::int32_t, 1> outside{8};
  const std::vector<View> bad{View(values),
                              indexed(tensor(values.data(), int32, {8}, {1}), outside)};
  EXPECT_THROW(comm.send(bad, peer), Error);
  barrier();
  EXPECT_FALSE(comm.iprobe(any_source, any_tag));
}

using GpuLists = Lists;

TEST_F(GpuLists, PinnedMemoryGoesWithEitherSideButPageableNotWithADevice) {
  DTPACK_SKIP_WITHOUT_GPU();
  const auto list_in = [](Memory memory, std::uint64_t seed) {
    std::vector<Data> list;
    list.emplace_back(short_blocks(eager_bytes), Memory::pinned, seed);
    list.emplace_back(dense(eager_bytes), memory, seed + 1);
    return list;
  };
  const std::vector<Data> source = list_in(Memory::device, 1);
  const std::vector<Data> destination = list_in(Memory::host, 3);
  const std::vector<View> unreachable{source[1].view(), destination[1].view()};
  expect_error([&] { comm.send(unreachable, peer); }, ErrorCode::wrong_memory,
               {"send", "pageable"});
  if (rank == 0) return comm.send(views_of(source), peer);
  comm.recv(views_of(destination), peer);
  expect_received(destination, packed(source));
}

}  // namespace
}  // namespace dtpack::test
