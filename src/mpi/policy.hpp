// What dtpack does differently from one MPI to another, for speed or to avoid a fault.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <limits>

#include "plan/plan.hpp"

namespace dtpack::mpi {

struct Policy {
  static constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

  /// The average block from which a kind of host layout is better off as a datatype.
  struct MinBlockBytes {
    std::int64_t strided = never;
    std::int64_t transposed = never;
    std::int64_t listed = never;
  };

  std::int64_t datatype_min_bytes = never;
  /// MPI gets a loop that steps backwards as a list. That is worth its memory only for a message
  /// whose staging buffer would crowd the cache.
  std::int64_t reversed_min_bytes = never;
  MinBlockBytes beats_packing{};
  MinBlockBytes beats_chunks{};  ///< In an Exchange, where packing overlaps the transfer too.
  /// An Exchange packs a stream of up to this size all the same, if its blocks are at least so
  /// long. It has its scratch memory ready, and such packing is over too soon for overlap to pay.
  std::int64_t quickly_packed_max_bytes = 16 << 10;
  std::int64_t quickly_packed_min_block_bytes = 32;

  /// The best size for the chunks of an Exchange that the CPU packs, and that kernels pack.
  std::int64_t host_chunk_bytes = 64 << 10;
  std::int64_t gpu_chunk_bytes = 4 << 20;  // Not measured.

  /// Within one machine, MPI takes a contiguous message of this size or more straight from the
  /// sender's memory, by a system call that pins each page. Up to the second size that costs more
  /// than its two copies through shared memory, which overlap.
  std::int64_t single_copy_min_bytes = never;
  std::int64_t slow_single_copy_max_bytes = 0;

  /// The widest integer that such a datatype is made of.
  std::int64_t max_word_bytes = 1;

  /// Whether MPI writes all of an overlong message into a contiguous buffer, past its end.
  bool overruns_receive_buffers = false;
  /// If so, a blocking receive of at least this size measures its message first, and others are
  /// guarded. Measuring costs a fixed time; a guard keeps MPI from copying straight between ranks.
  std::int64_t probe_min_bytes = never;
  /// Whether the CPU copies a contiguous host message from a rank to itself, even into device
  /// memory.
  bool copies_to_itself_on_cpu = false;
  /// Whether a small, overlong message from a rank to itself is cut short without an error.
  bool hides_truncation_to_itself = false;
  /// Whether MPI_Mrecv raises its errors on the message's communicator. MPICH takes another.
  bool matched_receives_use_own_handler = false;
  /// Whether a message that ends inside a basic element fails, if the receive buffer has gaps
  /// and the message is too short for a single copy.
  bool refuses_split_elements = false;
  /// Through shared memory, MPI cuts a long message of bytes at multiples of this. If a buffer with
  /// gaps receives it, that fails wherever a cut falls inside an element. With 0, no cut does harm.
  std::int64_t fragment_alignment = 0;
  std::int64_t fragment_min_bytes = never;
  /// Whether a collective fails if a rank's own block has the same address and type on both sides.
  bool refuses_aliased_blocks = false;

  /// Whether MPI's windows crash, even on host memory, once its CUDA support is on.
  bool windows_fail_with_cuda = false;
  /// Whether the windows of two disjoint communicators may get the same shared memory.
  bool windows_of_parts_collide = false;

  /// Whether MPI rounds the stride between complex numbers down to a multiple of their size.
  bool rounds_complex_strides = false;
  /// Whether a collective write reports full success when the rank that wrote for all has failed,
  /// or a collective read leaves out bytes where the ranks' layouts overlap.
  bool collective_io_is_faulty = false;
  /// The longest path that MPI_File_open is known to survive.
  std::int64_t max_path_bytes = never;
};

#ifdef OPEN_MPI
// Open MPI overlaps the sender's packing with the receiver's unpacking, which a packed message
// cannot. The lengths lie between layouts that `scripts/bench --two-ranks` puts on either side.
inline constexpr Policy policy{
    .datatype_min_bytes = 4096,
    .reversed_min_bytes = 256 << 10,
    .beats_packing = {.strided = 4, .transposed = 16, .listed = 64},
    .beats_chunks = {.strided = 4, .transposed = 64, .listed = 64},
    .single_copy_min_bytes = 4000,
    .slow_single_copy_max_bytes = 1 << 20,
    .max_word_bytes = 8,               // It has fast loops for blocks of a few elements.
    .overruns_receive_buffers = true,  // Seen in 4.1.4 and 5.0.11, from the first rendezvous size.
    .probe_min_bytes = 64 << 10,
    .copies_to_itself_on_cpu = true,     // Seen in 5.0.11, above 1 KiB.
    .hides_truncation_to_itself = true,  // Seen in 4.1.4 and 5.0.11, under 1 KiB.
    .matched_receives_use_own_handler = true,
    .windows_fail_with_cuda = OMPI_MAJOR_VERSION >= 5,   // Seen in 5.0.11, over smcuda.
    .windows_of_parts_collide = OMPI_MAJOR_VERSION < 5,  // Seen in 4.1.4.
    .rounds_complex_strides = OMPI_MAJOR_VERSION >= 5,   // Seen in 5.0.11.
    .collective_io_is_faulty = true,                     // Writes: 4.1.4 and 5.0.11. Reads: 4.1.4.
    .max_path_bytes = 160,  // It makes the names of its own files from it, in 256 bytes.
};
#else
// MPICH's engine is slower than packing, unless long blocks make a message that outgrows the
// caches. It cannot end a short message inside an element wider than a byte. An unknown MPI is
// treated alike.
inline constexpr Policy policy{
    .datatype_min_bytes = 4 << 20,
    .reversed_min_bytes = 4 << 20,
    .beats_packing = {.strided = 1024, .listed = 1024},
    .single_copy_min_bytes = 8 << 10,
    .refuses_split_elements = true,
    .fragment_alignment = 16,  // Seen in 5.0.2 from 8 KiB, wherever it makes no single copy.
    .fragment_min_bytes = 4096,
    .refuses_aliased_blocks = true,
};
#endif

/// Whether this MPI's own engine sends a host layout that is not dense as fast as packing does.
[[nodiscard]] bool prefers_datatype(const detail::Nest& nest);
/// Whether it is as fast as packing in overlapping chunks, too.
[[nodiscard]] bool prefers_datatype_to_chunks(const detail::Nest& nest);

/// Whether a contiguous host message comes sooner into a guarded buffer, which MPI cannot fill in a
/// single copy. It never does in a job on several machines, whose network may write it in place.
[[nodiscard]] bool avoids_single_copy(std::int64_t bytes);

/// Whether `to_mpi` may refuse the layout for the lists that MPI would write out.
[[nodiscard]] bool has_too_many_listed_blocks(const detail::Nest& nest);

}  // namespace dtpack::mpi
