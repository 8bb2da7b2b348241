#pragma once

#include <cstdint>
#include <string_view>

#include "comm/schedule/peer_data.hpp"
#include "comm/shared_memory/link.hpp"
#include "move/staged_view.hpp"

namespace dtpack::detail {

class Schedule;

/// One peer's data on its way through shared memory. Each fragment is packed straight into a slot,
/// or unpacked or combined straight from one.
class FragmentStream {
 public:
  /// Without `staged`, it sends empty fragments and drops those that come. If kernels move the
  /// data, `bounce` is pinned memory of a fragment's size, and otherwise null.
  FragmentStream(const Schedule& schedule, SharedLink& link, const PeerData& data,
                 const StagedView* staged, std::byte* bounce);

  /// The bytes that have gone or come.
  [[nodiscard]] std::int64_t moved() const { return moved_; }
  [[nodiscard]] bool is_done() const { return moved_ == fragments_.bytes; }
  /// Whether the peer has sent empty fragments.
  [[nodiscard]] bool was_refused() const { return was_refused_; }

  // Each moves one fragment, and says whether it could.
  bool send_next();
  /// It takes none that reaches beyond `limit`.
  bool receive_next(std::int64_t limit);

 private:
  void pack(ByteRange window, std::byte* place, bool is_cached) const;
  void unpack(ByteRange window, std::byte* place) const;
  void move_with_kernels(Direction direction, ByteRange window) const;

  const Schedule& schedule_;
  SharedLink& link_;
  const PeerData& data_;
  const StagedView* staged_;
  std::byte* bounce_;
  std::byte* dense_ = nullptr;  ///< Its first byte, if all lie in order.
  Chunking fragments_;
  std::int64_t moved_ = 0;
  bool was_refused_ = false;
};

}  // namespace dtpack::detail
