#include "pmpi/gain.hpp"

#include <mpi.h>

#include <algorithm>
#include <cstdlib>

#include "host/tuning.hpp"
#include "mpi/policy.hpp"
#include "plan/compile.hpp"
#include "pmpi/stand_in.hpp"

namespace dtpack::pmpi {
namespace {

// The figures lie between the cases that `pmpi_sweep --every` puts on either side of them, with
// DTPACK_FORCE=1. The sizes are doubles, so that no count that a program gives can overflow them.

constexpr double kib = 1 << 10;
constexpr double mib = 1 << 20;

std::int64_t count_steps(const detail::Nest& nest) {
  if (nest.leaf.runs != nullptr) {
    std::int64_t in_leaf = 0;
    for (const detail::Run& run : nest.leaf.runs->items) in_leaf += count_steps(run.nest());
    return nest.bytes / nest.leaf.bytes * in_leaf;
  }
  const bool ends_in_loop =
      nest.leaf.is_block() && !nest.axes.empty() && nest.axes.back().table == nullptr;
  return block_count(nest) / (ends_in_loop ? nest.axes.back().count : 1);
}

/// One message, or one block of a collective.
struct Load {
  Load(const Profile& its_type, std::int64_t count, const Use& its_use)
      : type(its_type),
        use(its_use),
        bytes(static_cast<double>(count) * static_cast<double>(type.size)),
        all_bytes(static_cast<double>(std::max(count, use.total_count)) *
                  static_cast<double>(type.size)),
        blocks(static_cast<double>(count) * static_cast<double>(type.blocks)),
        // Repetitions of a single block are one loop.
        steps(type.blocks > 1 ? static_cast<double>(count) * static_cast<double>(type.steps) : 1),
        is_transpose(type.is_transpose || (count > 1 && type.is_column)) {}

  const Profile& type;
  const Use& use;
  double bytes;
  double all_bytes;
  double blocks;
  double steps;
  bool is_transpose;
};

double cost_of_staging(const Load& load) {
  const double for_the_call = load.use.kind == CallKind::blocking  ? 2 * kib
                              : load.use.kind == CallKind::request ? 6 * kib
                                                                   : 8 * kib;
  // The staging buffers outgrow one cache after another.
  const double in_main_memory = load.use.kind == CallKind::blocking ? 2.6 : 2.25;
  const double for_each_byte = load.bytes <= mib ? 1 : load.bytes <= 4 * mib ? 1.5 : in_main_memory;
  // A collective's destination is packed as well as unpacked.
  const bool packs_first =
      load.use.kind >= CallKind::collective && load.use.access == Access::write;
  return for_the_call + load.bytes * for_each_byte * (packs_first ? 1.25 : 1);
}

#ifdef OPEN_MPI

bool has_fast_loop(const Load& load) { return OMPI_MAJOR_VERSION >= 5 && load.steps < load.blocks; }

/// Whether a walk down each column would wait for memory at most blocks.
bool misses_cache(const Load& load) {
  if (!load.is_transpose) return false;
  // Such columns fall into a few of the cache's sets. Stores suffer from that sooner than loads.
  if (load.type.inner_stride % 1024 == 0)
    return load.bytes >= (load.use.access == Access::write ? 128 * kib : 512 * kib);
  constexpr double many_blocks = 448 << 10;
  return load.blocks >= many_blocks || load.blocks * load.all_bytes / load.bytes >= 2 * many_blocks;
}

/// Whether each block has a cache line of its own, and there are more than the caches keep. Both
/// engines then wait for the same lines, and MPI's own work hides behind that.
bool waits_for_memory(const Load& load) {
  return !load.is_transpose && load.type.inner_stride >= host::cache_line_bytes &&
         load.blocks >= 6 * kib;
}

double cost_in_mpi(const Load& load) {
  constexpr double for_a_step = 40;
  double for_a_block = 2.5;
  if (misses_cache(load)) {
    for_a_block = 32;
  } else if (waits_for_memory(load)) {
    for_a_block = 0;
  } else if (OMPI_MAJOR_VERSION < 5) {
    for_a_block = load.is_transpose ? 16 : 12;
  } else if (load.bytes < mpi::policy.single_copy_min_bytes) {
    for_a_block = 24;  // Its fast loops for short blocks serve only longer messages.
  }
  return load.steps * for_a_step + (load.blocks - load.steps) * for_a_block;
}

#else

bool has_fast_loop(const Load& load) { return !load.type.needs_signature; }

// MPICH is fast at whole elements of one basic type. It is very slow at an element that has to be
// cut into fragments, and at a mixed struct.
double cost_in_mpi(const Load& load) {
  constexpr double fragment_bytes = 8 * kib;
  const double for_a_step = load.use.kind < CallKind::collective ? 600 : 300;
  constexpr double for_a_block = 128;
  if (load.type.needs_signature) {
    const bool is_message = load.use.kind < CallKind::collective;
    if (is_message && load.bytes < mpi::policy.fragment_min_bytes) return load.blocks * for_a_step;
    // MPICH would pack the stand-in again. And it can crash when it copies contiguous data straight
    // into a peer's mixed structs.
    if (!is_message || load.use.access == Access::read) return 0;
  }
  // Up to this size it packs all of an allgather at once.
  if (load.use.kind == CallKind::allgather && load.all_bytes < 512 * kib) return 0;
  if (static_cast<double>(load.type.size) >= fragment_bytes)
    return load.steps * for_a_step + (load.blocks - load.steps) * for_a_block;
  return load.is_transpose && load.bytes >= 4 * fragment_bytes ? load.blocks * for_a_block : 0;
}

#endif

/// MPI_Pack adds no pass, so it loses in only two cases.
bool packing_gains(const Load& load) {
  // Making the views takes as long as MPI spends on so few blocks.
  if (load.blocks < 128 && load.bytes < 4 * kib) return false;
  // Blocks of a few cache lines, within the second-level cache, leave nothing to improve.
  const double block_bytes = load.bytes / load.blocks;
  return !has_fast_loop(load) || load.is_transpose || block_bytes < 48 || block_bytes >= 512 ||
         load.bytes < 16 * kib || load.bytes > 512 * kib;
}

}  // namespace

Profile::Profile(const Type& type)
    : size(type.size()), needs_signature(pmpi::needs_signature(type)) {
  const detail::Nest nest = detail::plan_of(detail::node_of(type)).root.nest();
  blocks = block_count(nest);
  steps = count_steps(nest);
  is_dense = nest.is_dense() && type.extent() == size;
  if (nest.axes.empty()) return;
  inner_stride = std::abs(nest.axes.back().stride_bytes);
  is_transpose = fastest_outer_loop(nest, host::cache_line_bytes).has_value();
  is_column = type.extent() < std::min<std::int64_t>(inner_stride, host::cache_line_bytes);
}

bool staging_gains(const Profile& profile, std::int64_t count, const Use& use) {
  const Load load(profile, count, use);
  if (use.kind == CallKind::pack) return packing_gains(load);
  return cost_in_mpi(load) >= cost_of_staging(load);
}

bool copying_gains(const Profile& profile, std::int64_t count) {
  constexpr Use use{Access::read, CallKind::collective};
  const Load load(profile, count, use);
  return (load.is_transpose && load.blocks >= 2048) || staging_gains(profile, count, use);
}

std::int64_t max_count_without_gain(const Profile& profile, CallKind kind) {
  constexpr std::int64_t max_short_bytes = 64 << 10;
  // A collective of more peers may gain at a lower count, but little.
  constexpr std::int64_t peers = 32;
  std::int64_t count = 1;
  while (count <= max_short_bytes / profile.size &&
         !staging_gains(profile, count, {Access::read, kind, peers * count}))
    count *= 2;
  return count / 2;
}

}  // namespace dtpack::pmpi
