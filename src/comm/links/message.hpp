// One of the caller's messages on its way through a link. Its first fragment begins with its
// length and its type, so a receive that does not fit it writes nothing.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "comm/links/peer_links.hpp"
#include "move/staged_view.hpp"

namespace dtpack::detail {

/// The sends, and the receives, of each peer and tag take turns in the order of their start.
class MessageOrder {
 public:
  /// The direction is `pack` for sends.
  using Envelope = std::tuple<Direction, int, int>;

  explicit MessageOrder(PeerLinks& links) : links_(links) {}

  [[nodiscard]] PeerLinks& links() const { return links_; }

  void enter(const Envelope& envelope, const void* message);
  /// Whether it is the message's turn, and the link is ready for it.
  [[nodiscard]] bool may_begin(std::string_view call, const Envelope& envelope,
                               const void* message);
  /// One that `is_halfway` leaves it to the next to end its fragments, or to drop the rest of them.
  void leave(const Envelope& envelope, const void* message, bool is_halfway) noexcept;

  /// The length of the message that a receive would get if it started now.
  [[nodiscard]] std::optional<std::int64_t> peek(std::string_view call, int peer, int tag);

 private:
  struct Turns {
    std::list<const void*> waiting;
    bool is_halfway = false;
  };

  PeerLinks& links_;
  std::mutex mutex_;
  std::map<Envelope, Turns> turns_;
};

/// The CPU packs it straight into the link, or unpacks it from there. Device data, and a message
/// with `Route::packed`, has a staging buffer in between.
class LinkMessage {
 public:
  /// Checks the views. A send with a staging buffer has read them when this returns. One that
  /// `outlasts_call` copies its run-time indices.
  LinkMessage(MessageOrder& order, const CommState& comm, std::string_view call,
              Direction direction, Views views, int peer, const MessageOptions& options,
              bool outlasts_call);
  LinkMessage(const LinkMessage&) = delete;
  LinkMessage& operator=(const LinkMessage&) = delete;
  ~LinkMessage() { leave(); }

  [[nodiscard]] bool is_send() const { return direction_ == Direction::pack; }
  [[nodiscard]] Views views() const { return views_; }
  [[nodiscard]] const Placement& placement() const { return staged_->placement(); }
  [[nodiscard]] bool has_begun() const { return length_.has_value(); }

  void start();
  /// Moves one fragment, and says whether it could.
  bool move_fragment();
  [[nodiscard]] bool has_moved_all();
  /// After that. It throws for a message that the receive has not taken.
  Status finish();
  /// Gives up its turn, and touches nothing afterwards.
  void leave() noexcept;

 private:
  [[nodiscard]] MessageOrder::Envelope envelope() const { return {direction_, peer_, tag_}; }
  bool send_fragment();
  bool receive_fragment();
  void copy(ByteRange window, std::byte* place) const;

  MessageOrder& order_;
  std::string_view call_;
  Direction direction_;
  std::vector<View> views_;
  int peer_;
  int tag_;
  bool is_partial_;
  std::optional<Basic> type_;
  std::optional<StagedView> staged_;

  bool is_waiting_ = false;  ///< From its start to its last fragment.
  std::optional<std::int64_t> length_;
  bool is_refused_ = false;
  std::optional<Basic> other_type_;  ///< The message's, if it is refused for that.
  std::int64_t moved_ = 0;
  std::uint64_t last_fragment_ = 0;
};

}  // namespace dtpack::detail
