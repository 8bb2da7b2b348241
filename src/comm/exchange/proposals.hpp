// How the two ends of each of an Exchange's streams choose its chunks.
#pragma once

#include <cstdint>
#include <optional>

#include "comm/schedule/peer_data.hpp"

namespace dtpack::detail {

/// What one end says of a stream.
struct ChunkProposal {
  std::int64_t field_bytes = 0;
  std::int64_t max_chunk_bytes = 0;
  std::int64_t best_chunk_bytes = 0;
  std::int64_t best_fragment_bytes = 0;  ///< 0 if it takes no shared memory.
  std::int64_t element_bytes = 1;        ///< An op or a conversion takes whole elements.
  Basic convertible = Basic::byte;  ///< The type of all its data, if the other end's may differ.
  bool prefers_in_place = false;    ///< Which needs no chunks.
  bool is_direct = false;           ///< Whether it goes in place whatever the other end does.
};

/// What a rank tells a peer at set-up.
struct PeerProposal {
  ChunkProposal sends;
  ChunkProposal receives;
  int fields = 0;
};

[[nodiscard]] inline bool goes_whole(const ChunkProposal& sender, const ChunkProposal& receiver) {
  return sender.prefers_in_place && receiver.prefers_in_place;
}

/// The type in which data travels from one floating-point type to another.
[[nodiscard]] inline Basic narrower(Basic sent, Basic received) {
  return Type(sent).size() < Type(received).size() ? sent : received;
}

/// If the two ends' types differ: the one that travels, which both proposals then describe.
[[nodiscard]] std::optional<Basic> negotiate_type(ChunkProposal& sender, ChunkProposal& receiver);

/// For a stream that is not empty.
[[nodiscard]] Chunking negotiate_chunking(const ChunkProposal& sender,
                                          const ChunkProposal& receiver, int fields);
/// The same through shared memory.
[[nodiscard]] Chunking negotiate_fragments(const ChunkProposal& sender,
                                           const ChunkProposal& receiver, int fields,
                                           std::int64_t slot_bytes);

}  // namespace dtpack::detail
