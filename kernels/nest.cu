// One nest of whole words, over a block or a small struct, split among the blocks by packed bytes.
#include <array>

#include "kernels/fields.cuh"
#include "kernels/launchers.hpp"
#include "kernels/words.cuh"

namespace dtpack::kernels {
namespace {

template <class Mover, bool packs, class Nest>
DTPACK_KERNEL(block_threads)
move_nest(DTPACK_GRID_CONSTANT(NestJob<Nest>) job) {
  using Index = typename Nest::Index;
  constexpr std::uint64_t tile_bytes = Mover::tile_bytes;
  for (std::uint64_t begin = job.ends.begin + block_index() * tile_bytes; begin < job.ends.end;
       begin += grid_blocks() * tile_bytes) {
    const auto bytes = static_cast<std::uint32_t>(smaller(job.ends.end - begin, tile_bytes));
    Mover::template move<packs>(job.nest, job.ends, Tile<Index>{static_cast<Index>(begin), bytes});
  }
}

template <class Nest>
struct Variant {
  Kernel<NestJob<Nest>> pack;
  Kernel<NestJob<Nest>> unpack;
  std::uint32_t tile_bytes;
  std::uint32_t shared_bytes;
};

template <class Mover, class Nest>
Variant<Nest> variant() {
  return {move_nest<Mover, true, Nest>, move_nest<Mover, false, Nest>, Mover::tile_bytes,
          Mover::shared_bytes};
}

constexpr std::size_t first_fields_variant = 5;

/// For blocks and then for structs, each by word size.
template <class Nest>
std::array<Variant<Nest>, 9> variants() {
  return {variant<StagedMover<std::uint8_t>, Nest>(),
          variant<StagedMover<std::uint16_t>, Nest>(),
          variant<StagedMover<std::uint32_t>, Nest>(),
          variant<StagedMover<std::uint64_t>, Nest>(),
          variant<VectorMover, Nest>(),
          variant<FieldsMover<std::uint8_t>, Nest>(),
          variant<FieldsMover<std::uint16_t>, Nest>(),
          variant<FieldsMover<std::uint32_t>, Nest>(),
          variant<FieldsMover<std::uint64_t>, Nest>()};
}

template <class Nest>
cudaError_t launch_variant(const NestJob<Nest>& job, const LaunchOptions& options) {
  const std::size_t first = job.nest.leaf.segments.directory != 0 ? first_fields_variant : 0;
  const Variant<Nest> chosen = variants<Nest>()[first + word_index(options.word_bytes)];
  const std::uint64_t tiles = (job.ends.end - job.ends.begin - 1) / chosen.tile_bytes + 1;
  return launch(options.packs ? chosen.pack : chosen.unpack, shape_for(tiles, chosen.shared_bytes),
                options.stream, job);
}

template <class Nest>
cudaError_t preload_variants() {
  for (const Variant<Nest>& each : variants<Nest>()) {
    if (const cudaError_t status = preload_all(std::array{each.pack, each.unpack});
        status != cudaSuccess)
      return status;
  }
  return cudaSuccess;
}

}  // namespace

cudaError_t launch_nest(const NestJob<SmallNest>& job, const LaunchOptions& options) {
  return launch_variant(job, options);
}

cudaError_t launch_nest(const NestJob<LargeNest>& job, const LaunchOptions& options) {
  return launch_variant(job, options);
}

cudaError_t preload_nest_kernels() {
  const cudaError_t status = preload_variants<SmallNest>();
  return status != cudaSuccess ? status : preload_variants<LargeNest>();
}

}  // namespace dtpack::kernels
