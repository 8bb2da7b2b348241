// Several unlike nests in one launch. Each tile searches for its run once, and then moves with the
// widest words that this run allows.
#include <array>

#include "kernels/launchers.hpp"
#include "kernels/realign.cuh"
#include "kernels/words.cuh"

namespace dtpack::kernels {
namespace {

template <class Mover, bool packs>
DTPACK_DEVICE void move_range(const StoredNest& nest, const Ends& ends, std::uint64_t begin,
                              std::uint64_t end) {
  for (; begin < end; begin += Mover::tile_bytes) {
    const auto bytes =
        static_cast<std::uint32_t>(smaller<std::uint64_t>(end - begin, Mover::tile_bytes));
    Mover::template move<packs>(nest, ends, Tile<std::uint64_t>{begin, bytes});
  }
}

DTPACK_DEVICE std::uint64_t first_tile_of(const RunsJob& job, std::uint32_t run) {
  return load<std::uint64_t>(job.first_tiles + run * sizeof(std::uint64_t));
}

/// The job's ends as one repetition of one run sees them.
DTPACK_DEVICE Ends ends_of(const RunsJob& job, const StoredRun& run, std::uint64_t repetition) {
  const std::uint64_t repetition_start = repetition * job.repetitions.leaf.bytes.value;
  const std::uint64_t start = repetition_start + run.packed_offset;
  Ends ends = job.ends;
  ends.memory += locate(job.repetitions, repetition_start).offset + run.offset;
  ends.packed += start;
  ends.begin = larger(ends.begin, start) - start;
  ends.end = smaller(ends.end - start, run.bytes);
  return ends;
}

template <bool packs>
DTPACK_KERNEL(block_threads)
move_runs(DTPACK_GRID_CONSTANT(RunsJob) job) {
  for (std::uint64_t tile = job.first_tile + block_index(); tile < job.end_tile;
       tile += grid_blocks()) {
    std::uint64_t repetition = tile;
    const std::uint64_t tile_in_runs = divide(repetition, job.tiles_per_repetition);
    const std::uint32_t index = last_at_most(
        job.run_count, tile_in_runs, [&](std::uint32_t i) { return first_tile_of(job, i); });
    const auto run = load<StoredRun>(job.runs + index * sizeof(StoredRun));
    const Ends ends = ends_of(job, run, repetition);
    const std::uint64_t tile_start = (tile_in_runs - first_tile_of(job, index)) * run_tile_bytes;
    const std::uint64_t begin = larger(tile_start, ends.begin);
    const std::uint64_t end = smaller(tile_start + run_tile_bytes, ends.end);

    // The same for all of a run's tiles: a realigned vector may reach into the next one.
    const std::uint64_t bits =
        run.alignment_bits | ends.memory | ends.packed | ends.begin | ends.end;
    if (bits % vector_bytes == 0) {
      move_range<VectorMover, packs>(run.nest, ends, begin, end);
    } else if (run.mean_block_bytes >= job.realign_min_block_bytes) {
      move_range<RealigningMover, packs>(run.nest, ends, begin, end);
    } else if (bits % 8 == 0) {
      move_range<StagedMover<std::uint64_t>, packs>(run.nest, ends, begin, end);
    } else if (bits % 4 == 0) {
      move_range<StagedMover<std::uint32_t>, packs>(run.nest, ends, begin, end);
    } else if (bits % 2 == 0) {
      move_range<StagedMover<std::uint16_t>, packs>(run.nest, ends, begin, end);
    } else {
      move_range<StagedMover<std::uint8_t>, packs>(run.nest, ends, begin, end);
    }
  }
}

}  // namespace

cudaError_t launch_runs(const RunsJob& job, const LaunchOptions& options) {
  return launch(options.packs ? move_runs<true> : move_runs<false>,
                shape_for(job.end_tile - job.first_tile, StagedMover<std::uint64_t>::shared_bytes),
                options.stream, job);
}

cudaError_t preload_runs_kernels() {
  return preload_all(std::array{move_runs<true>, move_runs<false>});
}

}  // namespace dtpack::kernels
