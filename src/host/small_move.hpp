#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "host/kernels.hpp"

namespace dtpack::host {

/// A layout so small that choosing how to move it would cost as much as the move. The choice is
/// made once: a strided line keeps its kernels, and any other few blocks become a list of words.
class SmallMove {
 public:
  /// It is empty if `nest` is not that small.
  explicit SmallMove(const detail::Nest& nest);

  [[nodiscard]] bool empty() const { return count_ == 0 && words_.empty(); }

  /// `memory` is where the first packed byte lies.
  template <Direction direction>
  void move(std::byte* memory, std::byte* packed) const {
    if (count_ == 0) return move_words<direction>(memory, packed);
    if constexpr (direction == Direction::pack) {
      pack_(packed, memory, count_, bytes_, stride_, bytes_);
    } else {
      unpack_(memory, packed, count_, stride_, bytes_, bytes_);
    }
  }

 private:
  /// Its offsets on both sides.
  struct Word {
    std::int64_t memory;
    std::int64_t packed;
  };

  bool try_line(const detail::Nest& nest);
  template <Direction direction>
  void move_words(std::byte* memory, std::byte* packed) const;

  std::int64_t count_ = 0;
  std::int64_t stride_ = 0;
  std::int64_t bytes_ = 0;
  StridedKernel pack_ = nullptr;
  StridedKernel unpack_ = nullptr;

  std::vector<Word> words_;                    ///< The widest first.
  std::array<std::uint8_t, 5> word_counts_{};  ///< Of 16, 8, 4, 2 and 1 bytes.
};

}  // namespace dtpack::host
