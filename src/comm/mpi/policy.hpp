// What dtpack does differently from one MPI to another, for speed or to avoid a fault.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <limits>

#include "plan/plan.hpp"

namespace dtpack::mpi {

struct Policy {
  static constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

  // A host layout goes as a datatype if the message and its average block are at least this long.
  std::int64_t datatype_min_bytes = never;
  std::int64_t datatype_min_strided_block_bytes = never;
  std::int64_t datatype_min_listed_block_bytes = never;

  // The same within an Exchange, where the alternative is chunks that overlap too.
  std::int64_t exchange_datatype_min_block_bytes = never;

  /// The best size for the chunks of an Exchange that the CPU packs, and that kernels pack.
  std::int64_t host_chunk_bytes = 128 << 10;
  std::int64_t gpu_chunk_bytes = 4 << 20;  // Not measured.

  /// The widest integer that such a datatype is made of.
  std::int64_t max_word_bytes = 1;

  /// Whether MPI writes all of an overlong message into a contiguous buffer, past its end.
  bool overruns_receive_buffers = false;
  /// If so, a blocking receive of at least this size measures its message first, and others are
  /// fenced. Measuring costs a fixed time; a fence keeps MPI from copying straight between ranks.
  std::int64_t probe_min_bytes = never;

  /// Whether MPI rounds the stride between complex numbers down to a multiple of their size.
  bool rounds_complex_strides = false;
};

#ifdef OPEN_MPI
// Open MPI overlaps the sender's packing with the receiver's unpacking, which a packed message
// cannot. The block lengths are estimates from its packing rates, not measured crossovers.
inline constexpr Policy policy{
    .datatype_min_bytes = 4096,
    .datatype_min_strided_block_bytes = 24,
    .datatype_min_listed_block_bytes = 64,
    .exchange_datatype_min_block_bytes = 64,
    .max_word_bytes = 8,               // It has fast loops for blocks of a few elements.
    .overruns_receive_buffers = true,  // Seen in 4.1.4 and 5.0.11, from the first rendezvous size.
    .probe_min_bytes = 64 << 10,
    .rounds_complex_strides = OMPI_MAJOR_VERSION >= 5,  // Seen in 5.0.11.
};
#else
// Between two ranks MPICH's engine is slower than packing, and it cannot end a short message inside
// an element wider than a byte. An unknown MPI is treated alike.
inline constexpr Policy policy{};
#endif

/// Whether this MPI's own engine sends a host layout that is not dense as fast as packing does.
[[nodiscard]] bool prefers_datatype(const detail::Nest& nest);
/// Whether it is as fast as packing in overlapping chunks, too.
[[nodiscard]] bool prefers_datatype_to_chunks(const detail::Nest& nest);

}  // namespace dtpack::mpi
