// The one way in which a view's data becomes the dense array that a communication library takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "device/queued_scratch.hpp"
#include "move/move.hpp"

namespace dtpack::detail {

/// Whether dense data in `memory` can stand in for a staging buffer in `staging`.
[[nodiscard]] inline bool serves_as(Memory memory, Memory staging) {
  return memory == staging || (memory == Memory::pinned && staging == Memory::host);
}

/// Whether the views' packed bytes are in place as they lie: dense, back to back, aligned, in
/// memory that serves as `staging`, and on a GPU all in one allocation.
[[nodiscard]] bool is_one_array(std::span<const View> views, Memory staging,
                                std::int64_t alignment = 1);

/// The same for one view, with the commonest case inline.
[[nodiscard]] inline bool is_one_array(const View& view, Memory staging) {
  return (ViewAccess::known_dense(view) && view.memory() == staging) ||
         (is_dense(view) && is_one_array({&view, 1}, staging));
}

/// The views with copies of their run-time indices, so that the caller's may change before the data
/// moves. On a GPU the copying is queued on the stream, into new items of `copies`.
[[nodiscard]] std::vector<View> with_kept_indices(std::string_view call,
                                                  std::span<const View> views,
                                                  const Placement& placement,
                                                  std::vector<device::QueuedScratch>& copies);

struct StagingOptions {
  Memory memory = Memory::host;  ///< Where the library takes its array.
  std::int64_t alignment = 1;
  bool must_stage = false;
  /// For unpacking, and if it converts for packing too. Any but the plain one needs staging.
  arithmetic::Operation operation{};
  bool in_order = false;  ///< The views may share bytes, so they are unpacked one after another.
  /// If the views convert differently: for each, the type that it has in the array, unless that is
  /// its own. The list is borrowed.
  std::span<const std::optional<Basic>> wire_types{};
  /// For a sum into views that all have the same run-time indices: a factor for each index.
  Weights weights{};
};

/// The packed bytes of some views as one array. That is the views' own memory if they are one array
/// already, and then packing and unpacking do nothing. Otherwise it is a staging buffer: one for
/// all the bytes, from `allocate` or `use`, or the caller's for each chunk.
///
/// It borrows the views, which have passed `check_source` or `check_destination`. Kernels are
/// queued on the placement's stream, and nothing here waits for them.
class StagedView {
 public:
  /// When a buffer of its own goes back to the pool.
  enum class Release : std::uint8_t {
    at_once,       ///< By then the host has waited for all that uses it.
    after_stream,  ///< Only the stream may touch it before the host has waited for that.
  };

  StagedView(std::span<const View> views, const Placement& placement,
             const StagingOptions& options);
  StagedView(const View& view, const Placement& placement, const StagingOptions& options)
      : StagedView(std::span(&view, 1), placement, options) {}
  StagedView(View&&, const Placement&, const StagingOptions&) = delete;

  [[nodiscard]] bool is_staged() const { return is_staged_; }
  [[nodiscard]] std::int64_t size() const { return bytes_; }
  [[nodiscard]] Memory memory() const { return memory_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  /// If it is staged, null until it has a buffer.
  [[nodiscard]] std::byte* data() const { return data_; }
  /// Some of the array, as bytes.
  [[nodiscard]] View part(std::int64_t offset, std::int64_t length) const {
    return bytes(data_ + offset, length, {.memory = memory_});
  }

  /// If it is staged, gets a buffer for all of it and `spare_bytes` more.
  void allocate(Release release, std::int64_t spare_bytes = 0);
  /// The same with the caller's buffer.
  void use(std::byte* buffer) {
    if (is_staged_) data_ = buffer;
  }
  /// Stages it in other memory after all. It then has no buffer.
  void restage(Memory memory);
  void set_stream(Stream stream) { placement_.stream = stream; }

  /// Goes on `with_kept_indices`.
  void keep_indices(std::string_view call);

  /// Brings the array up to date. The places of indices that are not in use become zeros.
  void pack() const;
  /// Brings the views up to date, from all of the array or from its first `bytes`.
  void unpack() const { unpack(bytes_); }
  void unpack(std::int64_t bytes) const { move(Direction::unpack, {0, bytes}, data_); }
  /// Moves a window of the array, which lies at `chunk`. Windows in rising order cost least.
  void move(Direction direction, ByteRange window, std::byte* chunk) const;

 private:
  [[nodiscard]] arithmetic::Operation operation_of(std::size_t view) const;
  [[nodiscard]] std::int64_t bytes_of(std::size_t view) const;
  [[nodiscard]] std::span<const View> views_in(ByteRange& window) const;
  void move_alike(Direction direction, std::span<const View> views, ByteRange window,
                  std::byte* chunk) const;

  std::span<const View> views_;
  Placement placement_;
  arithmetic::Operation operation_;
  std::span<const std::optional<Basic>> wire_types_;
  Weights weights_;
  Memory memory_;
  bool in_order_;
  bool is_staged_ = false;
  std::int64_t bytes_ = 0;
  std::byte* data_ = nullptr;
  std::optional<device::QueuedScratch> buffer_;

  std::vector<View> kept_views_;  ///< After `keep_indices`, `views_` are these.
  std::vector<device::QueuedScratch> kept_indices_;
  // The view in which the last window began, and where that begins in the array.
  mutable std::size_t cursor_ = 0;
  mutable std::int64_t cursor_offset_ = 0;
};

}  // namespace dtpack::detail
