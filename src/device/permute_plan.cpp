#include "device/permute_plan.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <vector>

#include "base/fail.hpp"
#include "device/permute_loops.hpp"

namespace dtpack::device {
namespace {

using detail::divide_up;
using kernels::PermuteJob;
using kernels::TileOffset;
using kernels::TilePass;
using kernels::warp_lanes;

constexpr std::int64_t min_permute_tile_bytes = 4096;
constexpr std::int64_t max_permute_tile_bytes = 16384;
/// Tiles shrink until there are this many, about two for each multiprocessor.
constexpr std::int64_t wanted_tiles = 256;
constexpr std::int64_t max_permute_shared_bytes = 40 << 10;
constexpr std::int64_t bank_bytes = 4;
constexpr std::int64_t all_banks_bytes = bank_bytes * warp_lanes;

/// A number for each loop.
using PerLoop = std::array<std::int64_t, PermuteLoops::capacity>;
/// Loops, from the one that is fastest in a side's memory on.
using LoopOrder = std::vector<std::size_t>;

LoopOrder order_of(const PermuteLoops& shape, std::size_t side) {
  LoopOrder order(shape.rank);
  std::iota(order.begin(), order.end(), 0);
  // A loop that stays in place gains nothing from coming early.
  std::ranges::stable_sort(order, {}, [&](std::size_t d) {
    return static_cast<std::uint64_t>(std::abs(shape.loops[d].stride[side])) - 1;
  });
  return order;
}

/// Widens a tile until it has about `cells` that are consecutive in `order`. The loop that it cuts
/// is divided evenly, so that the last tile overlaps little.
void widen(PerLoop& lengths, const PermuteLoops& shape, const LoopOrder& order,
           std::int64_t cells) {
  for (const std::size_t d : order) {
    if (cells <= 1) return;
    const std::int64_t count = shape.loops[d].count;
    if (2 * count > 3 * cells) {
      const std::int64_t grain = cells >= 32 ? 8 : cells >= 4 ? 4 : 1;
      const std::int64_t even = divide_up(count, divide_up(count, cells));
      lengths[d] = std::max(lengths[d], std::min(divide_up(even, grain) * grain, count));
      return;
    }
    lengths[d] = count;
    cells = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(cells / count)));
  }
}

/// Ever larger tiles, each as square as it can be, up to the size that suits the move.
std::vector<PerLoop> candidate_tiles(const PermuteLoops& shape, const BySide<LoopOrder>& orders) {
  const auto product = [&](const auto& length) {
    std::int64_t bytes = std::int64_t{1} << shape.cell_shift[0];
    for (std::size_t d = 0; d < shape.rank; ++d) bytes *= length(d);
    return bytes;
  };
  const std::int64_t total = product([&](std::size_t d) { return shape.loops[d].count; });
  const std::int64_t most =
      std::clamp(total / wanted_tiles, min_permute_tile_bytes, max_permute_tile_bytes) * 3 / 2;
  std::vector<PerLoop> tiles;
  BySide<std::int64_t> cells{4, 4};
  for (std::size_t side = 0; cells[side] <= most; cells[side] *= 2, side = 1 - side) {
    PerLoop lengths;
    lengths.fill(1);
    if (shape.is_struct[0] || shape.is_struct[1]) lengths[0] = shape.loops[0].count;
    for (const std::size_t each : {0, 1}) widen(lengths, shape, orders[each], cells[each]);
    if (product([&](std::size_t d) { return lengths[d]; }) > most) break;
    if (tiles.empty() || tiles.back() != lengths) tiles.push_back(lengths);
  }
  return tiles;
}

/// One loop inside a tile.
struct Run {
  std::int64_t count;
  std::int64_t memory;
  std::int64_t shared;
  std::int64_t marks;

  [[nodiscard]] Run grouped(std::int64_t size) const {
    return {count / size, memory * size, shared * size, marks * size};
  }
  [[nodiscard]] TileOffset stride() const {
    return {static_cast<std::int32_t>(memory), static_cast<std::uint32_t>(shared),
            static_cast<std::uint32_t>(marks)};
  }
};

TileOffset advanced(TileOffset offset, const TileOffset& stride, std::uint32_t steps) {
  return {offset.memory + stride.memory * static_cast<std::int32_t>(steps),
          offset.shared + stride.shared * steps, offset.marks + stride.marks * steps};
}

/// A job for one tile and one order of it in shared memory, with its cost in warp instructions.
class Candidate {
 public:
  Candidate(const PermuteLoops& shape, const BySide<LoopOrder>& orders, const PerLoop& lengths,
            std::size_t stored_side, std::uint32_t group)
      : shape_(shape), orders_(orders), lengths_(lengths), group_(group) {
    job_.cell_shift = shape.cell_shift[0];
    if (!add_tile_axes() || !lay_out(stored_side)) return;
    const double loads = plan_pass(0, job_.loads);
    cost_ = (loads + plan_pass(1, job_.stores)) * job_.tiles;
  }

  static constexpr double impossible = std::numeric_limits<double>::infinity();

  [[nodiscard]] double cost() const { return cost_; }
  [[nodiscard]] const PermuteJob& job() const { return job_; }

 private:
  bool add_tile_axes() {
    std::int64_t tiles = 1;
    std::int64_t mark = 1;
    for (const std::size_t d : orders_[1]) {
      const CommonLoop& loop = shape_.loops[d];
      if (lengths_[d] == loop.count) continue;
      if (job_.rank == kernels::max_permute_rank) return false;
      // Each side cuts one loop at most, so two marks suffice.
      if (shape_.counts_visits && loop.count % lengths_[d] != 0)
        marks_[d] = std::exchange(mark, 1 << 16);
      const std::int64_t count = divide_up(loop.count, lengths_[d]);
      job_.axes[job_.rank++] = {kernels::make_axis(count),
                                loop.stride[0],
                                loop.stride[1],
                                static_cast<std::uint32_t>(lengths_[d]),
                                static_cast<std::uint32_t>(loop.count - lengths_[d]),
                                static_cast<std::uint32_t>(marks_[d])};
      tiles *= count;
    }
    job_.tiles = static_cast<std::uint32_t>(tiles);
    return tiles <= std::numeric_limits<std::int32_t>::max();
  }

  /// Shared memory follows one side's order. Long strides are padded so that the cells which a warp
  /// takes in the other side's order fall in different banks.
  bool lay_out(std::size_t stored_side) {
    const std::int64_t cell = std::int64_t{1} << shape_.cell_shift[0];
    const std::int64_t slot = std::max(cell, bank_bytes);
    PerLoop residues{};
    std::int64_t residue = slot;
    for (const std::size_t d : orders_[1 - stored_side]) {
      if (residue < all_banks_bytes && lengths_[d] > 1) residues[d] = residue;
      residue *= lengths_[d];
    }
    std::int64_t stride = cell;
    for (const std::size_t d : orders_[stored_side]) {
      if (residues[d] != 0 && stride >= all_banks_bytes / 2) {
        const std::int64_t period = residues[d] == slot ? 2 * slot : all_banks_bytes;
        stride += (residues[d] - stride) & (period - 1);
      }
      shared_strides_[d] = stride;
      stride *= lengths_[d];
    }
    job_.shared_bytes = static_cast<std::uint32_t>(stride);
    return stride <= max_permute_shared_bytes;
  }

  /// The tile's loops in a side's order, joined where they continue one another.
  [[nodiscard]] std::vector<Run> runs_of(std::size_t side) const {
    std::vector<Run> runs;
    for (const std::size_t d : orders_[side]) {
      if (lengths_[d] == 1) continue;
      const Run run{lengths_[d], shape_.loops[d].stride[side], shared_strides_[d], marks_[d]};
      const Run next = runs.empty() ? Run{} : runs.back().grouped(runs.back().count);
      if (runs.size() > (shape_.is_struct[side] ? 1U : 0U) && next.memory == run.memory &&
          next.shared == run.shared && next.marks == run.marks) {
        runs.back().count *= run.count;
      } else {
        runs.push_back(run);
      }
    }
    return runs;
  }

  /// Makes narrow cells go 4 bytes at a time, if every such word is whole and aligned.
  void try_words(std::size_t side, std::vector<Run>& runs, TilePass& pass) const {
    const std::int64_t cell = std::int64_t{1} << pass.word_shift;
    if (cell >= bank_bytes || !shape_.takes_words[side] || shape_.is_struct[side] || runs.empty() ||
        runs[0].memory != cell)
      return;
    std::int64_t memory_bits = runs[0].count * cell;
    std::int64_t shared_bits = 0;
    for (const Run& run : std::span(runs).subspan(1))
      memory_bits |= run.memory, shared_bits |= run.shared;
    for (const kernels::TileAxis& axis : std::span(job_.axes, job_.rank)) {
      const std::int64_t stride = side == 0 ? axis.from_stride : axis.to_stride;
      memory_bits |= stride * axis.length | stride * axis.last_start;
    }
    if (memory_bits % bank_bytes != 0) return;
    if (runs[0].shared != cell || shared_bits % bank_bytes != 0)
      pass.cell_pitch = static_cast<std::uint32_t>(runs[0].shared);
    runs[0] = runs[0].grouped(bank_bytes / cell);
    pass.word_shift = 2;
  }

  /// Gives the fastest loops to at most `limit` threads, and makes steps of the rest.
  [[nodiscard]] bool share_out(const std::vector<Run>& runs, std::int64_t limit,
                               TilePass& pass) const {
    pass.threads = pass.step_count = 1;
    for (const Run& run : runs) {
      std::int64_t threads =
          pass.rank < kernels::max_thread_rank ? std::min(run.count, limit / pass.threads) : 1;
      while (run.count % threads != 0) --threads;
      if (&run == runs.data() && threads < std::min<std::int64_t>(run.count, warp_lanes / 2))
        return false;
      if (threads > 1) {
        pass.axes[pass.rank++] = {static_cast<std::uint32_t>(threads),
                                  static_cast<std::uint32_t>(divide_up(1 << 16, threads)),
                                  run.stride()};
        pass.threads *= static_cast<std::uint32_t>(threads);
      }
      const Run rest = run.grouped(threads);
      if (pass.step_count * rest.count > kernels::max_permute_steps) return false;
      const std::uint32_t inner = pass.step_count;
      pass.step_count *= static_cast<std::uint32_t>(rest.count);
      for (std::uint32_t i = inner; i < pass.step_count; ++i)
        pass.steps[i] = advanced(pass.steps[i - inner], rest.stride(), 1);
    }
    std::fill(pass.steps + pass.step_count, std::end(pass.steps), pass.steps[pass.step_count - 1]);
    return true;
  }

  /// How many times the first warp's accesses to shared memory must be repeated.
  [[nodiscard]] static std::int64_t bank_conflicts(const TilePass& pass) {
    const std::int64_t slot =
        std::max<std::int64_t>(std::int64_t{1} << pass.word_shift, bank_bytes);
    std::vector<std::int64_t> slots;
    for (std::uint32_t thread = 0;
         thread < std::min<std::int64_t>(pass.threads, all_banks_bytes / slot); ++thread) {
      TileOffset offset{};
      for (std::uint32_t d = 0, rest = thread; d < pass.rank; rest /= pass.axes[d++].count)
        offset = advanced(offset, pass.axes[d].stride, rest % pass.axes[d].count);
      if (std::ranges::count(slots, offset.shared / slot) == 0)
        slots.push_back(offset.shared / slot);
    }
    std::array<std::int64_t, warp_lanes> visits{};
    for (const std::int64_t each : slots) ++visits[each % (all_banks_bytes / slot)];
    return std::ranges::max(visits);
  }

  /// Whether most steps along a contiguous line start inside a sector. A warp's 128 bytes then lie
  /// in five sectors, and not in four.
  [[nodiscard]] static bool splits_sectors(const std::vector<Run>& runs, const TilePass& pass) {
    constexpr std::int64_t half_sector_bytes = 16;
    if (pass.rank == 0 || runs[0].memory != std::int64_t{1} << pass.word_shift) return false;
    const std::int64_t threads = pass.axes[0].count;
    return threads < runs[0].count && threads * runs[0].memory % half_sector_bytes != 0;
  }

  double plan_pass(std::size_t side, TilePass& best) const {
    std::vector<Run> runs = runs_of(side);
    double reach = 0;
    for (const Run& run : runs)
      reach += std::abs(static_cast<double>(run.memory)) * static_cast<double>(run.count);
    if (2 * reach > std::numeric_limits<std::int32_t>::max()) return impossible;
    TilePass empty{};
    empty.word_shift = shape_.cell_shift[side];
    try_words(side, runs, empty);
    if (shape_.is_struct[side]) {
      empty.last_entry = static_cast<std::uint32_t>(runs[0].count - 1);
      if (runs[0].count < warp_lanes)
        runs[0].count = static_cast<std::int64_t>(std::bit_ceil(empty.last_entry + 1));
    }
    double least = impossible;
    for (std::int64_t limit = kernels::max_permute_threads; limit > warp_lanes; limit /= 2) {
      TilePass pass = empty;
      if (!share_out(runs, limit, pass) ||
          (shape_.is_struct[side] && pass.axes[0].count != runs[0].count))
        continue;
      // These are rough counts of the kernel's instructions. A warp waits for each group of steps
      // before the next, so many steps cost more than they count.
      constexpr std::int64_t for_each_warp = 60;
      constexpr std::int64_t for_each_step = 6;
      const std::int64_t cells = pass.cell_pitch != 0 ? bank_bytes >> job_.cell_shift : 1;
      const std::int64_t groups = divide_up(pass.step_count, group_);
      const std::int64_t step = for_each_step + groups / 2 + cells * (1 + bank_conflicts(pass));
      auto cost = static_cast<double>(divide_up(pass.threads, warp_lanes) *
                                      (for_each_warp + groups * group_ * step));
      if (splits_sectors(runs, pass)) cost *= 1.25;
      if (cost < least) least = cost, best = pass;
    }
    return least;
  }

  const PermuteLoops& shape_;
  const BySide<LoopOrder>& orders_;
  PerLoop lengths_;
  std::uint32_t group_;  ///< The steps that a thread has in flight.
  PerLoop marks_{};
  PerLoop shared_strides_{};
  PermuteJob job_{};
  double cost_ = impossible;
};

std::optional<PermuteJob> cheapest_job(const PermuteLoops& shape, std::uint32_t group) {
  const BySide<LoopOrder> orders{order_of(shape, 0), order_of(shape, 1)};
  std::vector<PerLoop> tiles = candidate_tiles(shape, orders);
  std::optional<PermuteJob> job;
  double least = Candidate::impossible;
  // Smaller tiles than these have too short lines to be worth a block of threads.
  for (int tried = 0; tried < 4 && !tiles.empty(); ++tried, tiles.pop_back()) {
    for (const std::size_t stored_side : {0, 1}) {
      const Candidate candidate(shape, orders, tiles.back(), stored_side, group);
      if (candidate.cost() < least) least = candidate.cost(), job = candidate.job();
    }
  }
  return job;
}

/// Short blocks of narrow words cost the direct kernel an address for each word on both sides.
bool gains_from_staging(const Pairing& pairing, const Word& word, const Tuning& tuning) {
  return pairing.operation.is_plain() && word.tick_shift < 2 && !realigns(pairing, 4) &&
         pairing.end - pairing.begin >= tuning.staging_min_bytes;
}

const std::optional<PermuteJob>& job_for(const PermuteLoops& shape, kernels::Round round) {
  struct Kept {
    PermuteLoops shape;
    kernels::Round round;
    std::optional<PermuteJob> job;
  };
  constexpr std::size_t capacity = 16;
  thread_local std::vector<Kept> kept;
  thread_local std::size_t oldest = 0;
  for (const Kept& each : kept) {
    if (each.round == round && each.shape == shape) return each.job;
  }
  const Kept made{shape, round, cheapest_job(shape, words_of(round) / warp_lanes)};
  return (kept.size() < capacity ? kept.emplace_back(made) : kept[oldest++ % capacity] = made).job;
}

}  // namespace

std::optional<PermutePlan> plan_permute(const Pairing& pairing, const Tuning& tuning) {
  const std::optional<Word> word = word_of(pairing);
  if (!word || tuning.always_list || pairing.operation.atomic ||
      !(transposes(pairing, tuning) || gains_from_staging(pairing, *word, tuning)))
    return std::nullopt;
  BySide<kernels::Address> bases{};
  const std::optional<PermuteLoops> shape = common_loops(pairing, *word, bases);
  if (!shape) return std::nullopt;
  const kernels::Round round =
      word->round == kernels::Round::eight_of_4 ? word->round : kernels::Round::four_of_16;
  const std::optional<PermuteJob>& job = job_for(*shape, round);
  if (!job) return std::nullopt;
  std::optional<PermutePlan> plan({*job, round});
  plan->job.arithmetic = pairing.arithmetic();
  plan->job.loads.base = bases[0];
  plan->job.stores.base = bases[1];
  return plan;
}

}  // namespace dtpack::device
