// A Channel whose messages are copied through links, in fragments.
#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <vector>

#include "base/fail.hpp"
#include "comm/links/backend.hpp"
#include "comm/links/peer_links.hpp"
#include "device/runtime.hpp"

namespace dtpack::detail {
namespace {

class LinkChannel final : public Channel {
 public:
  LinkChannel(PeerLinks& links, std::string_view call, int tag)
      : links_(links), call_(call), tag_(PeerLinks::tag_of_channel(tag)) {}

  void begin(std::optional<Stream> stream, std::int64_t /*rounds*/) override { stream_ = stream; }

  void post(int slot, std::span<const Chunk> sends, std::span<const Chunk> receives) override {
    if (stream_) device::wait_for(*stream_);
    outward_.post(slot, sends);
    inward_.post(slot, receives);
    move_fragments();
  }

  [[nodiscard]] bool complete(int slot) override {
    move_fragments();
    const auto is_over = [&](const CopiedChunk& one) {
      return one.is_copied && links_.has_sent(call_, one.chunk.peer, one.last_fragment);
    };
    if (std::ranges::all_of(inward_.slots[slot], is_over) &&
        std::ranges::all_of(outward_.slots[slot], is_over))
      return true;
    links_.yield_if_crowded();
    return false;
  }

  [[nodiscard]] std::int64_t received_bytes(int slot, std::size_t index) const override {
    return inward_.slots[slot][index].moved;
  }

  // Only its own calls touch the chunks' memory.
  void abandon() noexcept override {
    outward_.by_peer.clear();
    inward_.by_peer.clear();
  }

 private:
  struct CopiedChunk {
    Chunk chunk;
    std::int64_t moved = 0;
    bool is_copied = false;
    std::uint64_t last_fragment = 0;
  };

  /// The chunks of one direction.
  struct Chunks {
    void post(int slot, std::span<const Chunk> chunks) {
      slots[slot].clear();
      for (const Chunk& chunk : chunks) slots[slot].push_back({chunk});
      for (CopiedChunk& one : slots[slot]) by_peer[one.chunk.peer].push_back(&one);
    }

    /// Gives each peer's oldest chunk to `move`, and says whether that has done anything.
    template <class Move>
    bool for_each_peer(const Move& move) {
      bool has_moved = false;
      for (auto next = by_peer.begin(); next != by_peer.end();) {
        std::deque<CopiedChunk*>& waiting = next->second;
        if (move(*waiting.front())) has_moved = true;
        if (waiting.front()->is_copied) waiting.pop_front();
        next = waiting.empty() ? by_peer.erase(next) : std::next(next);
      }
      return has_moved;
    }

    std::array<std::vector<CopiedChunk>, tuning::depth> slots;
    std::map<int, std::deque<CopiedChunk*>> by_peer;  ///< Those that are not yet copied.
  };

  void move_fragments() {
    for (bool has_moved = true; has_moved;) {
      has_moved = outward_.for_each_peer([&](CopiedChunk& one) { return send_fragment(one); });
      has_moved |= inward_.for_each_peer([&](CopiedChunk& one) { return receive_fragment(one); });
    }
  }

  bool send_fragment(CopiedChunk& one) {
    const Chunk& chunk = one.chunk;
    const std::int64_t left = chunk.bytes - one.moved;
    const std::int64_t bytes = std::min(left, links_.fragment_bytes(chunk.peer, chunk.bytes));
    const auto fill = [&](std::byte* place) { std::copy_n(chunk.data + one.moved, bytes, place); };
    const auto number = links_.try_send(call_, chunk.peer, tag_, bytes, bytes < left, fill);
    if (!number) return false;
    one = {chunk, one.moved + bytes, bytes == left, *number};
    return true;
  }

  bool receive_fragment(CopiedChunk& one) {
    const Chunk& chunk = one.chunk;
    return links_.try_receive(call_, chunk.peer, tag_, [&](const SharedLink::Fragment& fragment) {
      if (std::ssize(fragment.bytes) > chunk.bytes - one.moved) {
        fail(ErrorCode::truncated, call_, ": rank ", chunk.peer, " sent more than the ",
             chunk.bytes, " bytes that were expected");
      }
      std::ranges::copy(fragment.bytes, chunk.data + one.moved);
      one.moved += std::ssize(fragment.bytes);
      one.is_copied = !fragment.is_continued;
      return true;
    });
  }

  PeerLinks& links_;
  std::string_view call_;
  int tag_;
  std::optional<Stream> stream_;
  Chunks outward_;
  Chunks inward_;
};

}  // namespace

std::unique_ptr<Channel> make_link_channel(PeerLinks& links, std::string_view call, int tag) {
  return std::make_unique<LinkChannel>(links, call, tag);
}

}  // namespace dtpack::detail
