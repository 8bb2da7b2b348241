// The numbers behind Exchange and the collectives, whatever library carries them.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace dtpack::detail::tuning {

/// Rounds that are in flight at once. One is packed, one travels and one is unpacked.
inline constexpr int depth = 3;

/// The alignment of each chunk in scratch memory, and so the smallest chunk.
inline constexpr std::int64_t chunk_alignment = 64;

/// A chunk of a transposed layout is at least this large, and covers this much of each line.
inline constexpr std::int64_t tiled_min_chunk_bytes = 256 << 10;
inline constexpr std::int64_t tile_line_bytes = 256;

/// A collective's chunks are at least so many times a backend's best for packed data. They must
/// also suit dense and transposed data, since the two ends do not know each other's layout.
inline constexpr std::int64_t standard_chunk_factor = 4;

/// A long stream has so many: enough to overlap, but few enough for a GPU, which waits for its
/// stream at each.
inline constexpr std::int64_t standard_chunks = 16;

/// The shared memory that a rank takes for one communicator, however many peers it has, and the
/// communicators for which a process does so. Each holds a file descriptor.
inline constexpr std::int64_t most_shared_bytes = 4 << 20;
inline constexpr int most_segments = 64;

/// The slots that each end of a link may fill ahead of the other.
inline constexpr int slots_for_each_rank = 4;
inline constexpr std::int64_t largest_slot_bytes = 256 << 10;

/// A stream through shared memory is cut into about so many fragments, so that its two ends work at
/// once, but into none outside these sizes. Only a transposed layout takes larger ones.
inline constexpr std::int64_t fragments_of_a_stream = 2;
inline constexpr std::int64_t least_fragment_bytes = 16 << 10;
inline constexpr std::int64_t best_fragment_bytes = 64 << 10;
/// A larger tensor that a rank sends itself repays matching its loops with the destination's, for a
/// direct copy. For a halo's faces of float32 the two ways were level here.
inline constexpr std::int64_t small_own_tensor_elements = 512;
/// A planned transpose travels in strips that are so wide, since a fragment then holds enough rows
/// for whole cache lines on both sides.
inline constexpr std::int64_t strip_bytes = 2048;
/// A receiver asks for so much of a fragment at once, before it unpacks it.
inline constexpr std::int64_t fetched_fragment_bytes = 8 << 10;

/// The largest fragment that goes through a caller's transport, and how many may wait at each end.
inline constexpr std::int64_t frame_bytes = 1 << 20;
inline constexpr std::int64_t frames_ahead = 3;
/// A larger one lies in a buffer of the largest size, which is used again.
inline constexpr std::int64_t small_frame_bytes = 128 << 10;
/// A thread that serves such a transport ends when it has had nothing to do for so long.
inline constexpr std::chrono::seconds idle_thread_life{2};
/// A wait sleeps at most so long for those threads, since it drives other operations too.
inline constexpr std::chrono::microseconds longest_rest{100};

/// A sender that has found no room so often moves what has come to the heap.
inline constexpr std::int64_t polls_before_making_room = 64;

/// A wait for shared memory enters the library once in so many polls, for the program's own
/// messages, and looks so often whether the peers that it waits for are alive.
inline constexpr std::int64_t polls_for_each_library_call = 64;
inline constexpr std::chrono::milliseconds watch_period{50};

/// The scratch that a collective's chunks may take, which makes 64 MiB with the shared memory.
inline constexpr std::int64_t collective_scratch_bytes = (64 << 20) - most_shared_bytes;

/// Up to this average size, all peers' data is packed in one launch of the list kernel. Beyond
/// it, the specialised kernels should gain more than their launches cost. Not measured.
inline constexpr std::int64_t one_launch_max_peer_bytes = 512 << 10;

/// Up to so many ranks, each sends straight to every other. More take about log2(ranks) rounds.
/// The order of a reduction's terms follows from this, so changing it changes results.
inline constexpr int direct_max_ranks = 8;

/// A reduction is small if all that a rank receives in one round is at most this. Every rank then
/// computes the whole result, which takes half the rounds, and the data travels with the vote.
inline constexpr std::int64_t small_reduction_round_bytes = 32 << 10;

/// From this size on, a tensor that is dense in another order than its own is moved as it lies.
inline constexpr std::int64_t storage_order_min_bytes = 4 << 10;

/// From this size on, a broadcast scatters its data and the ranks then gather it, so that the root
/// sends it once or twice, and not once in each round.
inline constexpr std::int64_t scattered_broadcast_min_bytes = 256 << 10;

/// A call compares its bounds with those of so many operations in flight, one by one. The views of
/// any more are sorted by address.
inline constexpr std::int64_t most_unsorted_operations = 8;

/// While a view is in flight, its blocks are visited at most so often, to compare it with views
/// that are irregular or lie among its own irregular blocks. So many answers are kept.
inline constexpr std::int64_t most_walks_of_a_held_view = 16;
inline constexpr std::size_t most_kept_comparisons = 1 << 16;

/// A view with run-time indices is compared with those in flight by its first slices: so many, and
/// one more for so many bytes, which keeps the cost a part of the transfer's.
inline constexpr std::int64_t compared_slices = 16;
inline constexpr std::int64_t bytes_for_each_compared_slice = 4 << 10;

/// Up to so many of an Exchange's pointers whose regions interleave are compared in pairs, whose
/// answers are kept. More are compared as one list.
inline constexpr std::int64_t most_fields_in_pairs = 64;

/// A call stops looking for abandoned operations that have ended after so many that have not.
inline constexpr std::int64_t most_abandoned_misses = 4;

/// A wait polls what it waits for this many times for each turn that it gives the other operations,
/// and from the second number on gives them every turn, and yields its core too.
inline constexpr std::int64_t polls_for_each_drive = 8;
inline constexpr std::int64_t polls_before_yielding = 1024;
inline constexpr std::chrono::milliseconds interrupt_period{10};

/// The progress thread's passes over the operations between two naps.
inline constexpr std::int64_t background_burst = 16;
inline constexpr std::chrono::microseconds background_nap{20};

}  // namespace dtpack::detail::tuning
