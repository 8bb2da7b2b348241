// Memory that processes of one user share. It has no name in any file system, so nothing is left of
// it however they end, and the size of /dev/shm does not limit it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace dtpack::detail {

/// How another process of this machine finds a Segment.
struct SegmentAddress {
  std::int32_t process = 0;
  std::int32_t descriptor = -1;
  std::uint64_t inode = 0;

  /// Whether its owner has died, or has freed it.
  [[nodiscard]] bool is_gone() const;
};

struct Unmap {
  std::int64_t lead_bytes = 0;  ///< From the start of the first page.
  std::int64_t bytes = 0;
  void operator()(std::byte* data) const noexcept;
};
/// Some of a Segment, which it keeps in being.
using Mapping = std::unique_ptr<std::byte, Unmap>;

/// All of these throw `std::system_error`.
class Segment {
 public:
  /// It is empty until `reserve`.
  Segment();
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  [[nodiscard]] const SegmentAddress& address() const { return address_; }
  /// Takes all its pages now, as zeros, so that a lack of memory is an error and never a SIGBUS.
  void reserve(std::int64_t bytes) const;

  /// Some of any process's segment. It may be touched once that has reserved it.
  [[nodiscard]] static Mapping map(const SegmentAddress& address, std::int64_t offset,
                                   std::int64_t bytes);

 private:
  SegmentAddress address_;
};

/// The same for all processes that can find one another's segments: those of one user, under one
/// kernel, that see the same process ids. `DTPACK_HOST_ID` parts them further.
[[nodiscard]] std::uint64_t machine_id();

}  // namespace dtpack::detail
