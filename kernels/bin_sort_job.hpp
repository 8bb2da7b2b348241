// Sorting a Dispatch's entries by their bins, as the host and the device both do it.
#pragma once

#include <cstdint>

namespace dtpack::kernels {

/// What one rank tells another is a record of 64-bit words: these, and then how many entries go to
/// each of the other's bins.
enum RecordWord : std::uint8_t {
  word_bins_per_rank,
  word_bad_row,  ///< The first row with a bin out of range, or -1.
  word_bad_bin,
  word_is_signed,  ///< Whether the bad bin is.
  header_words,
};

/// An entry is a place in the bins: `row * columns + column`.
struct BinSort {
  const void* bins;  ///< Dense and aligned.
  std::int64_t bin_bytes;
  bool is_signed;
  std::int64_t entries;
  std::int64_t columns;
  std::int64_t bins_per_rank;
  std::int64_t ranks;
  std::int64_t record_words;  ///< Any that are left over become zeros.

  // The results.
  std::int64_t* records;         ///< One for each rank.
  std::int64_t* sorted_entries;  ///< Those that are sent, by bin and then in their own order.
  std::int64_t* sorted_rows;     ///< Their rows. With one column it is the same array.
};

}  // namespace dtpack::kernels
