#include "comm/schedule/peer_data.hpp"

#include <bit>

#include "comm/tuning.hpp"
#include "device/scratch.hpp"
#include "view/view_access.hpp"

namespace dtpack::detail {
namespace {

/// The most that `limit` allows of a power of two of elements, so that a smaller size divides a
/// larger.
std::int64_t nested_size(std::int64_t limit, std::int64_t element_bytes) {
  const std::int64_t elements = element_bytes == 1 ? limit : limit / element_bytes;
  return element_bytes * static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(elements));
}

}  // namespace

Chunking PeerData::fragments_within(std::int64_t slot_bytes) const {
  if (fragments) return *fragments;
  // The other end's layout may be transposed, which takes large windows.
  const std::int64_t wish =
      std::max(best_fragment_bytes(chunking.bytes), chunking.bytes / tuning::standard_chunks);
  const std::int64_t limit = std::min({wish, slot_bytes, chunking.chunk_bytes});
  return {chunking.bytes,
          limit == chunking.bytes ? limit : nested_size(limit, chunking.element_bytes),
          chunking.bytes};
}

std::int64_t best_fragment_bytes(std::int64_t bytes) {
  return std::clamp(divide_up(bytes, tuning::fragments_of_a_stream), tuning::least_fragment_bytes,
                    tuning::best_fragment_bytes);
}

bool PeerData::is_pageable() const {
  if (views.empty()) return true;
  const Selection* selection = ViewAccess::selection(views[0]);
  return views[0].memory() == Memory::host ||
         (selection != nullptr && selection->memory == Memory::host);
}

std::int64_t chunk_limit(std::int64_t scratch_bytes, std::int64_t count) {
  const std::int64_t share = device::usable_scratch(scratch_bytes) / (tuning::depth * count);
  return share - share % tuning::chunk_alignment;
}

Chunking standard_chunking(const CommState& comm, int peers, std::int64_t bytes,
                           std::int64_t element_bytes) {
  const std::int64_t share = bytes / tuning::standard_chunks;
  const Backend::Capabilities& best = comm.capabilities();
  const std::int64_t wish = std::min(
      std::max(share, tuning::standard_chunk_factor * best.host_chunk_bytes), best.gpu_chunk_bytes);
  const std::int64_t limit =
      std::max(chunk_limit(tuning::collective_scratch_bytes, 2 * std::int64_t{peers}),
               tuning::chunk_alignment);
  return {bytes, std::min(nested_size(std::min(wish, limit), element_bytes), bytes), bytes,
          element_bytes};
}

}  // namespace dtpack::detail
