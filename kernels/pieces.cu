// The general kernel: ragged and misaligned layouts, runs, lists of layouts, layout to layout,
// run-time indices, ops and conversions.
#include <algorithm>
#include <array>

#include "kernels/atomics.cuh"
#include "kernels/compute.cuh"
#include "kernels/launchers.hpp"
#include "kernels/planning.cuh"

namespace dtpack::kernels {
namespace {

/// Returns whether any of the source is left out.
DTPACK_DEVICE bool list_sides(Op op) {
  bool source_has_gaps = false;
  DTPACK_NO_UNROLL
  for (std::uint32_t side = 0; side < 2; ++side) {
    // Only a replacement can use the zeros that a bad index reads as.
    const bool has_gaps = list_blocks(side, side == source && op == Op::replace);
    if (side == source) source_has_gaps = has_gaps;
  }
  source_has_gaps = barrier_any(source_has_gaps);
  const auto& stretches = workspace().stretches;
  if (!stretches[source].is_uniform || !stretches[destination].is_uniform) {
    DTPACK_NO_UNROLL
    for (std::uint32_t side = 0; side < 2; ++side) Blocks(side).make_directory();
    barrier();
  }
  return source_has_gaps;
}

/// Stores word by word, each of which lies in one block of the source too.
DTPACK_DEVICE void store_around_gaps(std::uint8_t* buffer, bool converts) {
  const Workspace& shared = workspace();
  const std::uint32_t shift = smaller(shared.stretches[destination].word_shift,
                                      converts ? trailing_zeros(shared.sizes[destination].bytes)
                                               : shared.stretches[source].word_shift);
  write_each(buffer, shift, true, [&](bool is_wanted, Address address, Unit unit) {
    store_unit(is_wanted, address, 1U << shift, unit);
  });
}

DTPACK_DEVICE void store_atomically(std::uint8_t* buffer, Op op, bool source_has_gaps) {
  const Basic type = workspace().types[destination];
  const std::uint32_t bytes = workspace().sizes[destination].bytes;
  write_each(buffer, trailing_zeros(bytes), source_has_gaps,
             [&](bool is_wanted, Address address, Unit unit) {
               if (is_wanted) combine_atomically(address, type, bytes, op, unit);
             });
}

template <bool is_typed>
DTPACK_DEVICE void move_step(arithmetic::Operation operation) {
  auto& buffers = workspace().buffers;
  const bool source_has_gaps = list_sides(operation.op);
  const bool is_atomic = is_typed && operation.atomic;
  const bool converts = is_typed && operation.converts;
  const bool reads_target = is_typed && operation.op != Op::replace && !is_atomic;
  DTPACK_NO_UNROLL
  for (std::uint32_t side = 0; side < (reads_target ? 2U : 1U); ++side)
    move_side<true>(side, buffers[side]);
  barrier();

  std::uint8_t* result = buffers[source];
  if (converts || reads_target) {
    compute(reads_target ? operation.op : Op::replace);
    result = buffers[destination];
    barrier();
  }
  if (is_atomic) {
    store_atomically(result, operation.op, source_has_gaps);
  } else if (source_has_gaps) {
    store_around_gaps(result, converts);
  } else {
    move_side<false>(destination, result);
  }
}

/// Without types it only moves bytes, and needs neither the arithmetic nor the second buffer.
/// It then fits in 64 registers, and so four blocks on a multiprocessor; with types, three.
template <class Job, bool is_typed>
DTPACK_KERNEL(block_threads, is_typed ? 3 : 4)
move_pieces(DTPACK_GRID_CONSTANT(Job) job) {
  if (thread_index() == 0) start_cursor(job.header);
  for (bool is_done = false; !is_done;) {
    if (thread_index() == 0) plan_step(job.header, Reader{job.words}, is_typed);
    barrier();
    is_done = workspace().is_last_step;
    if (workspace().rows > 0) move_step<is_typed>(job.header.operation);
    barrier();
  }
}

template <class Job>
std::array<Kernel<Job>, 2> plain_and_typed() {
  return {move_pieces<Job, false>, move_pieces<Job, true>};
}

template <class Job>
cudaError_t launch_as(const PiecesHeader& header, std::span<const std::uint64_t> words,
                      cudaStream_t stream) {
  Job job{.header = header, .words = {}};
  std::ranges::copy(words, job.words);
  const bool is_plain = header.operation.is_plain();
  const std::uint32_t shared_bytes = sizeof(Workspace) - (is_plain ? buffer_bytes : 0);
  return launch(plain_and_typed<Job>()[is_plain ? 0 : 1],
                shape_for(header.end_tile - header.first_tile, shared_bytes), stream, job);
}

}  // namespace

cudaError_t launch_pieces(const PiecesHeader& header, std::span<const std::uint64_t> words,
                          cudaStream_t stream) {
  if (words.size() <= SmallPiecesJob::capacity)
    return launch_as<SmallPiecesJob>(header, words, stream);
  return launch_as<LargePiecesJob>(header, words, stream);
}

cudaError_t preload_pieces_kernels() {
  const cudaError_t status = preload_all(plain_and_typed<SmallPiecesJob>());
  return status != cudaSuccess ? status : preload_all(plain_and_typed<LargePiecesJob>());
}

}  // namespace dtpack::kernels
