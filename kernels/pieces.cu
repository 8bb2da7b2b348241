// The general kernel: lists of layouts, layout to layout, run-time indices, ops and conversions.
// Each element goes straight from its source to its destination.
#include <algorithm>
#include <array>

#include "kernels/launchers.hpp"
#include "kernels/side.cuh"
#include "kernels/units.cuh"

namespace dtpack::kernels {
namespace {

constexpr std::uint32_t per_thread = piece_tile_bytes / vector_bytes / block_threads;

/// One side of one tile.
struct Stretch {
  Side side;
  std::uint64_t begin;  ///< In this side's packed bytes.
  Basic type;
  UnitShape unit;

  /// Locates the calling thread's units from `first` on; those from `end` on are absent.
  DTPACK_DEVICE void locate(std::uint32_t first, std::uint32_t end,
                            Registers<Slot, per_thread>& slots) const {
    Registers<std::uint64_t, per_thread> positions;
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      positions[k] = begin + std::uint64_t{smaller(first + word_start<1>(k), end - 1)} * unit.bytes;
    }
    side.locate(positions, slots);
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < per_thread; ++k) {
      if (first + word_start<1>(k) >= end) slots[k].presence = Presence::absent;
    }
  }
};

DTPACK_DEVICE void move_units(const Stretch& source, const Stretch& destination,
                              std::uint32_t first, std::uint32_t end,
                              arithmetic::Operation operation) {
  Registers<Slot, per_thread> from;
  Registers<Slot, per_thread> to;
  source.locate(first, end, from);
  destination.locate(first, end, to);
  const bool replaces = operation.op == Op::replace;
  const bool reads_target = !replaces && !operation.atomic;
  Registers<bool, per_thread> writes;
  Registers<Unit, per_thread> origins{};
  Registers<Unit, per_thread> targets{};
  DTPACK_UNROLL
  for (std::uint32_t k = 0; k < per_thread; ++k) {
    // A bad index reads as zeros, which only a replacement can use.
    writes[k] = to[k].presence == Presence::present &&
                from[k].presence <= (replaces ? Presence::bad_index : Presence::present);
    if (writes[k] && from[k].presence == Presence::present)
      origins[k] = source.unit.read(from[k].address);
    if (writes[k] && reads_target) targets[k] = destination.unit.read(to[k].address);
  }
  DTPACK_UNROLL
  for (std::uint32_t k = 0; k < per_thread; ++k) {
    if (!writes[k]) continue;
    Unit unit = origins[k];
    if (source.type != destination.type) unit = convert_unit(source.type, destination.type, unit);
    if (reads_target) unit = combine_units(destination.type, operation.op, targets[k], unit);
    if (operation.atomic) {
      combine_atomically(to[k].address, destination.type, destination.unit.bytes, operation.op,
                         unit);
    } else {
      destination.unit.write(to[k].address, unit);
    }
  }
}

/// Elements in a unit: as many as are contiguous and aligned, within one vector.
DTPACK_DEVICE std::uint32_t lanes_for(ElementSize size, std::uint32_t alignment_bits) {
  return size.value_bytes != 0 ? 1
                               : larger(lowest_bit(alignment_bits | vector_bytes) / size.bytes, 1U);
}

DTPACK_DEVICE UnitShape unit_shape(ElementSize size, std::uint32_t lanes,
                                   std::uint32_t alignment_bits, bool is_packed) {
  const std::uint32_t bytes = size.bytes * lanes;
  return {bytes, size.value_bytes == 0 && (alignment_bits & (bytes - 1)) == 0, size.value_bytes,
          is_packed ? size.value_bytes : size.index_offset};
}

DTPACK_DEVICE void move_tile(const PiecesHeader& job, Reader words, std::uint64_t tile) {
  const Reader table =
      job.stored_table != 0 ? Reader(pointer_to<std::uint64_t>(job.stored_table)) : words;
  const Reader pieces = table.after<std::uint64_t>(job.pieces_word);
  const std::uint32_t index = last_at_most(
      job.piece_count, tile, [&](std::uint32_t i) { return pieces.at<PieceRecord>(i).first_tile; });
  const auto piece = pieces.at<PieceRecord>(index);
  const std::uint64_t tile_start =
      piece.bytes_before + (tile - piece.first_tile) * piece_tile_bytes;
  const std::uint64_t piece_end = smaller(pieces.at<PieceRecord>(index + 1).bytes_before, job.end);
  const std::uint64_t begin = larger(tile_start, job.begin) - piece.bytes_before;
  const auto bytes = static_cast<std::uint32_t>(smaller(tile_start + piece_tile_bytes, piece_end) -
                                                piece.bytes_before - begin);

  const arithmetic::Operation operation = job.operation;
  const bool is_typed = operation.op != Op::replace || operation.converts || operation.atomic;
  const Basic other_type = operation.converts ? operation.other_type : piece.type;
  const ElementSize size = is_typed ? size_of(piece.type) : ElementSize{1, 0, 0};
  const ElementSize other_size = operation.converts ? size_of(other_type) : size;
  const std::uint32_t elements = bytes / size.bytes;
  const std::uint64_t other_begin =
      operation.converts ? (piece.elements_before + begin / size.bytes) * other_size.bytes
                         : piece.bytes_before + begin;

  const Side side(table.after<std::uint64_t>(piece.side_word),
                  job.pointers_word != 0 ? words.at<Address>(job.pointers_word + index) : 0);
  const Side other(words, 0);
  const std::uint32_t bits = side.alignment_bits(begin, begin + bytes);
  const std::uint32_t other_bits =
      other.alignment_bits(other_begin, other_begin + std::uint64_t{elements} * other_size.bytes);
  const std::uint32_t lanes =
      operation.atomic ? 1 : smaller(lanes_for(size, bits), lanes_for(other_size, other_bits));

  const Stretch own{side, begin, piece.type, unit_shape(size, lanes, bits, false)};
  const Stretch opposite{other, other_begin, other_type,
                         unit_shape(other_size, lanes, other_bits, job.other_is_packed)};
  const Stretch source = job.pieces_are_source ? own : opposite;
  const Stretch destination = job.pieces_are_source ? opposite : own;
  const std::uint32_t units = elements / lanes;
  for (std::uint32_t first = 0; first + thread_index() < units;
       first += per_thread * block_threads) {
    move_units(source, destination, first, units, operation);
  }
}

template <class Job>
DTPACK_KERNEL(block_threads)
move_pieces(DTPACK_GRID_CONSTANT(Job) job) {
  for (std::uint64_t tile = job.header.first_tile + block_index(); tile < job.header.end_tile;
       tile += grid_blocks()) {
    move_tile(job.header, Reader(job.words), tile);
  }
}

template <class Job>
cudaError_t launch_as(const PiecesHeader& header, std::span<const std::uint64_t> words,
                      cudaStream_t stream) {
  Job job{.header = header, .words = {}};
  std::ranges::copy(words, job.words);
  return launch(move_pieces<Job>, shape_for(header.end_tile - header.first_tile, 0), stream, job);
}

}  // namespace

cudaError_t launch_pieces(const PiecesHeader& header, std::span<const std::uint64_t> words,
                          cudaStream_t stream) {
  if (words.size() <= SmallPiecesJob::capacity)
    return launch_as<SmallPiecesJob>(header, words, stream);
  if (words.size() <= MediumPiecesJob::capacity)
    return launch_as<MediumPiecesJob>(header, words, stream);
  return launch_as<LargePiecesJob>(header, words, stream);
}

cudaError_t preload_pieces_kernels() {
  cudaError_t status = preload(move_pieces<SmallPiecesJob>);
  if (status == cudaSuccess) status = preload(move_pieces<MediumPiecesJob>);
  return status != cudaSuccess ? status : preload(move_pieces<LargePiecesJob>);
}

}  // namespace dtpack::kernels
