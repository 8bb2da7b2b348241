#include "comm/exchange/proposals.hpp"

#include <algorithm>
#include <numeric>

namespace dtpack::detail {
namespace {

/// Into parts of a field, or else into at most `most_fields` whole ones.
Chunking cut(const ChunkProposal& sender, const ChunkProposal& receiver, int fields,
             std::int64_t chunk, std::int64_t most_fields) {
  const std::int64_t field_bytes = receiver.field_bytes;
  const std::int64_t bytes = field_bytes * fields;
  const std::int64_t element_bytes = std::lcm(sender.element_bytes, receiver.element_bytes);
  // NOLINTNEXTLINE(*.DivideZero): neither end has elements of 0 bytes
  if (field_bytes > chunk) return {bytes, chunk - chunk % element_bytes, field_bytes};
  const std::int64_t together = std::min(most_fields, chunk / field_bytes) * field_bytes;
  return {bytes, together, together};
}

}  // namespace

std::optional<Basic> negotiate_type(ChunkProposal& sender, ChunkProposal& receiver) {
  if (sender.convertible == receiver.convertible) return std::nullopt;
  const Basic wire = narrower(sender.convertible, receiver.convertible);
  const std::int64_t bytes = std::min(sender.field_bytes, receiver.field_bytes);
  for (ChunkProposal* end : {&sender, &receiver}) {
    end->field_bytes = bytes;
    end->element_bytes = Type(wire).size();
    end->prefers_in_place = false;
  }
  return wire;
}

Chunking negotiate_chunking(const ChunkProposal& sender, const ChunkProposal& receiver,
                            int fields) {
  const std::int64_t field_bytes = sender.field_bytes;
  const std::int64_t bytes = field_bytes * fields;
  if (goes_whole(sender, receiver)) return {bytes, field_bytes, field_bytes};

  // A direct end needs a datatype for each chunk, so it wants few, and none across two fields.
  const bool has_direct_end = sender.is_direct || receiver.is_direct;
  std::int64_t chunk = std::min(sender.max_chunk_bytes, receiver.max_chunk_bytes);
  if (!has_direct_end) {
    chunk = std::min(chunk, std::max(sender.best_chunk_bytes, receiver.best_chunk_bytes));
  }
  return cut(sender, receiver, fields, chunk, has_direct_end ? 1 : fields);
}

Chunking negotiate_fragments(const ChunkProposal& sender, const ChunkProposal& receiver, int fields,
                             std::int64_t slot_bytes) {
  const std::int64_t best = std::max(sender.best_fragment_bytes, receiver.best_fragment_bytes);
  return cut(sender, receiver, fields,
             std::min({best, slot_bytes, sender.max_chunk_bytes, receiver.max_chunk_bytes}),
             fields);
}

}  // namespace dtpack::detail
