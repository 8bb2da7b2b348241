#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "arithmetic/operation.hpp"
#include "comm/site.hpp"
#include "device/queued_scratch.hpp"

namespace dtpack::detail {

/// The packed data of some views as one array: their own memory if they are one already, or else a
/// staging buffer.
class Flat {
 public:
  /// With a `type`, the array is aligned for it, and data of any other type is converted.
  Flat(const Site& site, Views views, Memory memory, std::optional<Basic> type = {},
       bool must_stage = false);

  [[nodiscard]] Array array() const { return {data_, bytes_, site_.kernels()}; }
  [[nodiscard]] View part(std::int64_t offset, std::int64_t length) const;

  /// These bring the array, or the views, up to date.
  void load() const { move(Direction::pack); }
  void store() const { move(Direction::unpack); }

 private:
  [[nodiscard]] bool is_one_array(std::int64_t alignment) const;
  void move(Direction direction) const;

  const Site& site_;
  std::vector<View> views_;
  Memory memory_;
  arithmetic::Operation operation_;
  std::int64_t bytes_ = 0;
  std::optional<device::QueuedScratch> staging_;
  std::byte* data_ = nullptr;
};

}  // namespace dtpack::detail
