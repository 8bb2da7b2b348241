// Messages whose length is not that of their destination.
#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <random>

#include "fixture.hpp"
#include "model/random_types.hpp"
#include "support/setting.hpp"

namespace dtpack::test {
namespace {

class Lengths : public OnPath {};

TEST_P(Lengths, AMessageThatEndsInsideAnElementIsRefused) {
  const std::array<float, 3> floats{1, 2, 3};
  if (rank == 0) return comm.send(floats, peer);
  const Data doubles = make(dense(16), 1);
  expect_error([&] { return comm.recv(doubles.view(), peer, options()); }, ErrorCode::mismatch,
               {"recv", "rank 0", "12 bytes", "float64"});
}

TEST_P(Lengths, AMessageMayEndAnywhereInAViewOfBytes) {
  for (const std::int64_t block : {std::int64_t{8}, std::int64_t{128}, rendezvous_bytes}) {
    const Sample layout =
        twin::vector(rendezvous_bytes / block, block, block + 16, twin::basic(Basic::byte));
    for (const std::int64_t size : {0, 1, 13, 131, 70001}) {
      SCOPED_TRACE(testing::Message() << size << " bytes into " << layout.type);
      const Bytes message = random_bytes(size, 1);
      if (rank == 0) {
        send_bytes(message);
        continue;
      }
      const Data destination = make(layout, 2);
      EXPECT_EQ(comm.recv(destination.view(), peer, options()).bytes, size);
      destination.expect_received(message);
    }
  }
}

TEST_P(Lengths, AListIsJudgedByTheViewInWhichTheMessageEnds) {
  if (rank == 0) {
    for (const int size : {5, 7, 3, 11}) send_bytes(random_bytes(size, 1));
    return;
  }
  const Data odd = make(twin::contiguous(3, twin::basic(Basic::int8)), 2);
  const Data wide = make(dense(16), 3);
  const auto receive = [&] { return comm.recv({odd.view(), wide.view()}, peer); };
  for (int i = 0; i < 2; ++i) expect_error(receive, ErrorCode::mismatch, {"float64"});
  odd.expect_untouched();
  EXPECT_EQ(receive().bytes, 3);
  EXPECT_EQ(receive().bytes, 11);
}

TEST_P(Lengths, AnOverlongMessageToTheSameRankIsTruncated) {
  if (is_multithreaded()) MPI_Comm_set_errhandler(raw, MPI_ERRORS_RETURN);
  for (const int from : {rank, any_source}) {
    for (const std::int64_t size : {eager_bytes, 4 * eager_bytes, 16 * eager_bytes}) {
      const Data destination = make(short_blocks(size), 1);
      const Data source = make(dense(size + 8), 2);
      Request receive = comm.irecv(destination.view(), from, options());
      Request send = comm.isend(source.view(), rank, options());
      expect_error([&] { return receive.wait(); }, ErrorCode::truncated, {"longer"});
      send.wait();
    }
  }
}

/// What the reference says to a message of `bytes`.
std::optional<ErrorCode> refusal_of(const Model& model, std::int64_t bytes, bool partial) {
  if (bytes > model.size()) return ErrorCode::truncated;
  if (bytes < model.size() && !partial) return ErrorCode::mismatch;
  std::int64_t whole = 0;
  for (const Model::Entry& entry : model.entries()) {
    if (whole < bytes) whole += entry.size();
  }
  return whole == bytes ? std::nullopt : std::optional(ErrorCode::mismatch);
}

TEST_P(Lengths, RandomLengthsArriveRightOrAreRefused) {
  if (is_multithreaded()) MPI_Comm_set_errhandler(raw, MPI_ERRORS_RETURN);
  std::mt19937_64 random(setting("DTPACK_TEST_SEED", 0));
  const auto below = [&](std::int64_t bound) {
    return static_cast<std::int64_t>(random() % bound);
  };
  // On both sides of the small buffer, the datatype route and the probe.
  constexpr std::array<std::int64_t, 7> sizes{256, 512, 768, 3840, 4096, 65280, 65536};
  std::map<std::optional<ErrorCode>, int> outcomes;
  for (int round = 0; round < 120; ++round) {
    const std::int64_t size = sizes.at(below(sizes.size()));
    const std::array makers{dense, short_blocks, long_blocks};
    const std::int64_t kind = below(GetParam().route == Route::datatype ? 3 : 4);
    const Sample layout = kind < 3 ? makers.at(kind)(size)
                                   : random_sample(random, {.max_elements = 300, .disjoint = true});
    const std::int64_t full = layout.model.size();
    const std::array lengths{full, below(full + 1), below(full + 1) / 8 * 8,
                             full + 1 + below(size)};
    const Bytes message = random_bytes(lengths.at(below(lengths.size())), round);
    MessageOptions how = options(round);
    how.partial = below(2) == 0;
    const std::int64_t call = below(4);
    const std::optional<ErrorCode> refusal =
        refusal_of(layout.model, std::ssize(message), how.partial);
    ++outcomes[refusal];
    SCOPED_TRACE(testing::Message() << "round " << round << ", call " << call << ": "
                                    << message.size() << " bytes into " << layout.type);
    if (rank == 0) {
      send_bytes(message, round);
      continue;
    }
    const Data destination = make(layout, round + 1);
    const View view = destination.view();
    const auto receive = [&] {
      if (call == 0) return comm.irecv(view, peer, how).wait();
      if (call == 1) return comm.group({}, {{view, peer}}, how).at(0);
      if (call == 2) return comm.sendrecv(view, no_peer, view, peer, how);
      return comm.recv(view, peer, how);
    };
    if (!refusal) {
      EXPECT_EQ(receive(), (Status{peer, round, std::ssize(message)}));
      destination.expect_received(message);
      continue;
    }
    expect_error(receive, *refusal, {"the message from rank 0"});
    // Any other receive may be in MPI's hands before its message's length is known.
    !how.partial&& call != 0 ? destination.expect_untouched() : destination.expect_gaps_untouched();
  }
  ASSERT_EQ(outcomes.size(), 3);
  for (const auto& [outcome, count] : outcomes) EXPECT_GE(count, 10);
}

DTPACK_ON_EVERY_PATH(Lengths);

}  // namespace
}  // namespace dtpack::test
