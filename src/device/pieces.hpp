#pragma once

#include <cstdint>
#include <memory>

#include "dtpack/memory.hpp"
#include "plan/pieces.hpp"

namespace dtpack::device {

/// The records of a batch's layouts, in device memory.
struct StoredPieces;
using SharedPieces = std::shared_ptr<const StoredPieces>;

/// Uploads to the current device. The pieces' bases are left out.
[[nodiscard]] SharedPieces store_pieces(const detail::PieceList& pieces);

/// Queues the move on the current device. With `stored` pieces only their bases travel as kernel
/// arguments; without, it takes as many launches as it needs to pass all their records.
void enqueue(const detail::PiecesMove& move, const SharedPieces& stored, Stream stream);

// For checked mode. These read run-time indices in the stream's order, and wait.

[[nodiscard]] std::int64_t read_entry(const detail::Table& table, std::int64_t index,
                                      Stream stream);
/// Of the first `count`, at least one.
[[nodiscard]] detail::IndexSummary summarize_indices(const detail::Table& indices,
                                                     std::int64_t count, Stream stream);

}  // namespace dtpack::device
