// Both ends of a link on one array. Ranks each have their own mapping, across which ThreadSanitizer
// would see neither a race nor what prevents it.
#include "comm/shared_memory/link.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

namespace dtpack::test {
namespace {

using detail::SharedLink;

constexpr std::int64_t slot_bytes = 1024;

class Link : public testing::Test {
 protected:
  struct alignas(4096) Half {
    std::array<std::byte, 4096 + detail::tuning::slots_for_each_rank * slot_bytes> bytes{};
  };

  /// The size of a stream's nth message: in a cell, at its edge, or in a slot.
  static std::int64_t size_of(int tag, int number) {
    constexpr std::array<std::int64_t, 7> sizes{0, 1, 240, 241, 700, slot_bytes, slot_bytes};
    return sizes.at((number + tag) % sizes.size());
  }
  static std::byte value_of(int tag, int number) { return std::byte(tag * 31 + number); }

  static bool send(SharedLink& link, int tag, int number) {
    const std::int64_t size = size_of(tag, number);
    return link.try_send(tag, size, number % 3 == 0, [&](std::byte* place, bool /*is_cached*/) {
      std::fill_n(place, size, value_of(tag, number));
    });
  }
  static bool receive(SharedLink& link, int tag, int number) {
    return link.try_receive(tag, [&](const SharedLink::Fragment& fragment) {
      EXPECT_EQ(std::ssize(fragment.bytes), size_of(tag, number));
      EXPECT_EQ(std::ranges::count(fragment.bytes, value_of(tag, number)), size_of(tag, number));
      EXPECT_EQ(fragment.is_continued, number % 3 == 0);
      return true;
    });
  }

  std::vector<Half> halves{2};
  SharedLink first{halves[0].bytes.data(), halves[1].bytes.data(), slot_bytes, true, true};
  SharedLink second{halves[1].bytes.data(), halves[0].bytes.data(), slot_bytes, false, true};
};

TEST_F(Link, StreamsOfManyThreadsArriveWholeAndInOrder) {
  constexpr int messages = 3000;
  std::vector<std::jthread> threads;
  for (SharedLink* link : {&first, &second}) {
    // The last two share the bit that pauses them.
    for (const int tag : {1, 2, 2 + 7 * 64}) {
      threads.emplace_back([link, tag] {
        for (int sent = 0, received = 0; sent < messages || received < messages;) {
          const int before = sent + received;
          if (sent < messages && send(*link, tag, sent)) ++sent;
          if (received < messages && receive(*link, tag, received)) ++received;
          if (sent + received == before) std::this_thread::yield();
        }
      });
    }
  }
}

TEST_F(Link, TheFlowMayTurnAtAnyPoint) {
  std::mt19937 random(1);  // NOLINT(cert-msc*,bugprone-random-generator-seed)
  for (int turn = 0; turn < 2000; ++turn) {
    SharedLink& from = random() % 2 == 0 ? first : second;
    SharedLink& to = &from == &first ? second : first;
    const int messages = static_cast<int>(random() % 30);
    for (int sent = 0, received = 0; received < messages;) {
      while (sent < messages && send(from, 1, sent)) ++sent;
      ASSERT_TRUE(receive(to, 1, received++)) << "turn " << turn;
    }
  }
}

TEST_F(Link, AStreamThatNobodyReceivesIsPausedAndLetsOthersPass) {
  int early = 0;
  for (int number = 0; number < 1000; ++number) {
    while (send(first, 1, early)) ++early;
    while (!send(first, 2, number)) ASSERT_FALSE(receive(second, 2, number));
    while (!receive(second, 2, number)) {
    }
  }
  // What the heap takes before the pause, and what was in the link until the sender saw that.
  EXPECT_LT(early, 50);
  for (int number = 0; number < 1000; ++number) {
    if (early < 1000 && send(first, 1, early)) ++early;
    ASSERT_TRUE(receive(second, 1, number)) << number;
  }
}

TEST_F(Link, ARankThatMustSendFirstGetsASlotFromWhatHasCome) {
  // The second end keeps the slots that it receives, since its own are all on their way.
  constexpr int full = 4;
  const auto fill = [](SharedLink& link) {
    int sent = 0;
    while (send(link, 1, full)) ++sent;
    return sent;
  };
  const int share = detail::tuning::slots_for_each_rank;
  ASSERT_EQ(fill(first), share);
  ASSERT_EQ(fill(second), share);
  for (int i = 0; i < share; ++i) ASSERT_TRUE(receive(second, 1, full));
  std::int64_t refusals = 0;
  while (!send(first, 1, full)) ASSERT_LE(++refusals, detail::tuning::polls_before_making_room);
  for (int i = 0; i < share; ++i) EXPECT_TRUE(receive(first, 1, full));
}

}  // namespace
}  // namespace dtpack::test
