#pragma once

#include <cstdint>

#include "cli/sample.hpp"

namespace dtpack::bench {

/// One layout's device buffers, and the moves between them, which go on the default stream.
class GpuSetup {
 public:
  /// Throws unless pack and unpack give the right bytes on these very buffers.
  explicit GpuSetup(const Type& type);

  [[nodiscard]] std::int64_t payload_bytes() const { return data_view_.size(); }

  void pack() const;
  void unpack() const;
  /// A dense copy of as many bytes as the layout holds.
  void copy_payload() const;

 private:
  void verify();

  cli::Sample data_;
  cli::Sample packed_;
  View data_view_;
  View packed_view_;
};

}  // namespace dtpack::bench
