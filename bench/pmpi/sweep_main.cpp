// The interposer beside MPI on two ranks, over calls, layouts and sizes. The races are
//
//   sweep/CALL/LAYOUT/SIDES/SIZE   SIDES have the derived type, and SIZE goes to each peer
//   once/SHAPE/LAYOUT/SIZE         commit, exchange and free, of the same shape or a new one
//
// `--every` adds the combinations that are left out for time. `--ratios` is the readable output.
#include <algorithm>
#include <cstdio>
#include <string_view>

#include "bench/harness/race.hpp"
#include "bench/harness/two_ranks.hpp"
#include "bench/pmpi/calls.hpp"
#include "workloads/mpi_version.hpp"

namespace dtpack::bench {
namespace {

constexpr int kib = 1 << 10;
constexpr int mib = 1 << 20;

std::string size_name(int bytes) {
  if (bytes < kib) return std::to_string(bytes) + "B";
  return bytes < mib ? std::to_string(bytes / kib) + "KiB" : std::to_string(bytes / mib) + "MiB";
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Memory that both contenders use, and that is kept from race to race.
class Arena {
 public:
  explicit Arena(std::uint64_t seed) : seed_(seed) {}

  std::byte* reserve(std::size_t bytes) {
    used_words_ = bytes / sizeof(std::uint64_t) + margin_words;
    if (words_.size() < used_words_) words_.resize(used_words_);
    return reinterpret_cast<std::byte*>(words_.data());
  }

  /// The words differ within an arena, and between the two arenas of the two ranks.
  void fill() {
    const std::uint64_t first = 2 * seed_ + workloads::world_rank();
    for (std::size_t i = 0; i < used_words_; ++i) words_[i] = (first + 4 * i) * 0x9e3779b97f4a7c15;
  }

  [[nodiscard]] std::size_t digest() const {
    return std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(words_.data()), used_words_ * sizeof(std::uint64_t)});
  }

 private:
  static constexpr std::size_t margin_words = 16;

  std::uint64_t seed_;
  std::vector<std::uint64_t> words_;
  std::size_t used_words_ = 0;
};

/// Among thousands of races, noise alone would give the lowest ratio. So a race that seems lost
/// goes on for longer, and each contender keeps its best round of all.
std::vector<double> briefly_unless_lost(const std::vector<Contender>& contenders) {
  constexpr workloads::TimeLimits limits{.min_rounds = 2, .max_rounds = 6, .total_seconds = 0.05};
  std::vector<double> best = workloads::best_call_seconds(contenders, limits);
  for (int retry = 0; retry < 4 && best[1] / best[0] < 0.93; ++retry) {
    const std::vector<double> again = workloads::best_call_seconds(contenders, limits);
    std::ranges::transform(best, again, best.begin(), std::ranges::min);
  }
  return best;
}

class Sweep {
 public:
  explicit Sweep(Races& races) : races_(races) {}

  void race_call(benchmark::State& state, const Call& call, const Layout& layout, Sides sides,
                 int bytes) {
    const auto arguments = [&](const MpiCalls& mpi) {
      return Arguments{mpi,
                       call.form,
                       {mpi, layout, {bytes, call.send_blocks}, sides != Sides::recv},
                       {mpi, layout, {bytes, call.receive_blocks}, sides != Sides::send}};
    };
    Arguments interposed = arguments(interposed_calls());
    Arguments native = arguments(native_calls());
    interposed.send.base = native.send.base = source_.reserve(native.send.span_bytes);
    interposed.receive.base = native.receive.base = target_.reserve(native.receive.span_bytes);
    const Job interposed_job = call.prepare(interposed);
    race(state, native.send.payload_bytes, interposed_job, call.prepare(native));
  }

  /// The shape changes with each exchange, and comes round again after `variants`.
  void race_once(benchmark::State& state, const Layout& layout, int bytes, int variants) {
    const Operand first(native_calls(), layout, {bytes});
    const Operand last(native_calls(), layout, {bytes, 1, variants - 1});
    // The last variant has the widest gaps, though it may have an eighth fewer blocks.
    const std::size_t span_bytes = 2 * std::max(first.span_bytes, last.span_bytes);
    std::byte* const out = source_.reserve(span_bytes);
    std::byte* const in = target_.reserve(span_bytes);
    const auto job = [&, peer = 1 - workloads::world_rank()](const MpiCalls& mpi) -> Job {
      return [=, &mpi, &layout, variant = 0]() mutable {
        auto [count, type] = layout.build(mpi, {bytes, 1, variant});
        variant = (variant + 1) % variants;
        mpi.Type_commit(&type);
        std::array<MPI_Request, 2> requests{};
        mpi.Irecv(in, count, type, peer, 0, MPI_COMM_WORLD, &requests[0]);
        mpi.Isend(out, count, type, peer, 0, MPI_COMM_WORLD, &requests[1]);
        mpi.Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
        mpi.Type_free(&type);
      };
    };
    race(state, first.payload_bytes, job(interposed_calls()), job(native_calls()));
  }

 private:
  void race(benchmark::State& state, int payload_bytes, const Job& interposed, const Job& native) {
    source_.fill();
    target_.fill();
    const std::size_t untouched = target_.digest();
    const auto digest_after = [&](const Job& job) {
      for (int call = 0; call < warming_calls(payload_bytes); ++call) job();
      target_.fill();
      job();
      return target_.digest();
    };
    const std::size_t expected = digest_after(native);
    require_right_bytes(expected != untouched, native_calls().contender);
    require_right_bytes(digest_after(interposed) == expected, interposed_calls().contender);
    races_.run(state, payload_bytes,
               {on_both_ranks(interposed_calls().contender, interposed),
                on_both_ranks(native_calls().contender, native)},
               briefly_unless_lost);
  }

  Races& races_;
  Arena source_{0};
  Arena target_{1};
};

/// The commonest calls get every combination, and the rest enough to show a difference from them.
bool is_in_default_sweep(const Call& call, const Layout& layout, Sides sides, int bytes) {
  const bool is_main_side = sides == call.sides.front();
  if (bytes > 2 * mib) return is_main_side && is_among(call.name, {"Pack", "Unpack", "Send"});
  if (layout.name == "transposed" && bytes == 2 * mib)
    return is_main_side || call.form == Form::blocking;
  if (is_among(call.name, {"Pack", "Unpack", "Send", "Isend", "Bcast", "Alltoall"}))
    return is_main_side || bytes < 2 * mib;
  if (bytes != 64 && bytes != 4 * kib && bytes != 256 * kib) return false;
  const bool is_main_layout = is_among(layout.name, {"strided_8", "strided_1024", "structs"});
  if (call.form != Form::blocking) return is_main_side && is_main_layout;
  return is_main_side || (is_main_layout && bytes == 4 * kib);
}

void add_call(Races& races, Sweep& sweep, const Call& call, bool every) {
  constexpr std::array side_names{"both", "send", "recv"};
  for (const Layout& layout : layouts()) {
    for (const Sides sides : call.sides) {
      // No plain array matches a mixed struct, and MPICH may refuse packed bytes in its place.
      if (layout.element == MPI_PACKED && sides != call.sides.front()) continue;
      for (int bytes = 64; bytes <= 16 * mib; bytes *= 8) {
        if (bytes < layout.min_bytes) continue;
        if (!every && !is_in_default_sweep(call, layout, sides, bytes)) continue;
        races.add("sweep/" + call.name + '/' + std::string(layout.name) + '/' +
                      side_names[static_cast<int>(sides)] + '/' + size_name(bytes),
                  [=, &sweep, &layout](benchmark::State& state) {
                    sweep.race_call(state, call, layout, sides, bytes);
                  });
      }
    }
  }
}

void add_types_used_once(Races& races, Sweep& sweep) {
  for (const int variants : {1, layout_variants}) {
    const std::string group = variants == 1 ? "once/same/" : "once/new/";
    for (const Layout& layout : layouts()) {
      if (!is_among(layout.name, {"strided_8", "strided_64", "face", "indexed_short", "structs"}))
        continue;
      for (const int bytes : {64, 512, 4 * kib, 32 * kib, 256 * kib, mib}) {
        if (bytes < layout.min_bytes) continue;
        races.add(group + std::string(layout.name) + '/' + size_name(bytes),
                  [=, &sweep, &layout](benchmark::State& state) {
                    sweep.race_once(state, layout, bytes, variants);
                  });
      }
    }
  }
}

bool run_sweep(int argc, char** argv) {
  const bool every = take_flag(argc, argv, "--every");
  Races races;
  if (!races.read_options(argc, argv, workloads::world_rank())) return false;
  Sweep sweep(races);
  for (const Call& call : calls()) add_call(races, sweep, call, every);
  add_types_used_once(races, sweep);
  benchmark::AddCustomContext("MPI", workloads::mpi_version());
  return races.run_all({});
}

}  // namespace
}  // namespace dtpack::bench

int main(int argc, char** argv) {
  const dtpack::bench::MpiCalls& mpi = dtpack::bench::interposed_calls();
  mpi.Init(nullptr, nullptr);
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks != 2) std::fputs("pmpi_sweep runs on two ranks\n", stderr);
  const bool succeeded = ranks == 2 && dtpack::bench::run_sweep(argc, argv);
  if (succeeded) std::printf("rank %d of 2 passed\n", dtpack::workloads::world_rank());
  mpi.Finalize();
  return succeeded ? 0 : 1;
}
