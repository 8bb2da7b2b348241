// Random calls on random views of one array, in which one rank often makes a mistake. Each must
// give the model's result on all ranks, or an error on all with nothing written.
// DTPACK_TEST_SEED is the first seed, and DTPACK_TEST_MISTAKES the number of calls.
#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>

#include "comm/tuning.hpp"
#include "dtpack/exchange.hpp"
#include "fixture.hpp"
#include "support/setting.hpp"

namespace dtpack::test {
namespace {

namespace tuning = detail::tuning;
using enum Collective;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(engine_() % bound); }
  bool one_in(std::int64_t cases) { return below(cases) == 0; }

 private:
  std::mt19937_64 engine_;
};

/// A matrix in a rank's array of 4-byte elements. With indices, those choose its rows.
struct Matrix {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t first = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;
  std::vector<std::int64_t> indices{};

  /// How many rows the indices choose from.
  [[nodiscard]] std::int64_t all_rows() const { return indices.empty() ? rows : rows + 2; }
  [[nodiscard]] std::int64_t at(std::int64_t row, std::int64_t column) const {
    return first + (indices.empty() ? row : indices[row]) * row_stride + column * column_stride;
  }
  template <class Visit>
  void for_each_place(const Visit& visit) const {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column) visit(at(row, column));
    }
  }
};

enum class Mistake : std::uint8_t {
  none,
  // The ranks disagree.
  call,
  op,
  root,
  type,
  size,
  shape,
  dimension,
  shard_sizes,
  // One rank's arguments are wrong by themselves.
  read_only,
  bad_index,
  padding,
  // These may turn out to be legal.
  near_views,
  near_request,
};

/// One rank's call.
struct Draw {
  std::optional<Collective> collective;  ///< Unset for an Exchange round a ring.
  Op op = Op::sum;
  int root = 0;
  std::int64_t rows = 0;  ///< These two are of one shard, or of one tensor of a bucket.
  std::int64_t columns = 0;
  std::int64_t dimension = 0;
  bool as_lists = false;
  bool blocks = false;
  bool has_request = false;
  Mistake mistake = Mistake::none;

  std::vector<Matrix> sources{};
  std::vector<Matrix> destinations{};
  Matrix request{2, 3};  ///< What rank 0 broadcasts meanwhile.
  std::int64_t length = 0;

  [[nodiscard]] bool is(std::span<const Collective> kinds) const {
    return collective && std::ranges::count(kinds, *collective) > 0;
  }
  [[nodiscard]] bool is_sharded() const { return collective && has_shards(*collective); }

  /// The place of an element of a shard, or of a bucket's tensor.
  [[nodiscard]] std::int64_t place(const std::vector<Matrix>& side, std::int64_t shard,
                                   std::int64_t row, std::int64_t column) const {
    if (as_lists) return side[shard].at(row, column);
    return dimension == 0 ? side[0].at(shard * rows + row, column)
                          : side[0].at(row, shard * columns + column);
  }
};

/// Every rank draws the same job from a seed.
class Job {
 public:
  Job(std::uint64_t seed, int ranks, bool on_gpu, bool over_nccl)
      : dice_(seed), ranks_(ranks), on_gpu_(on_gpu), over_nccl_(over_nccl) {
    const Draw usual = draw_call();
    const int odd = static_cast<int>(dice_.below(ranks));
    for (int rank = 0; rank < ranks; ++rank) {
      Draw& own = draws.emplace_back(usual);
      if (rank == odd) make_mistake(own, rank);
      lay_out(own, rank);
    }
    mistake = draws[odd].mistake;
  }

  std::vector<Draw> draws;
  Mistake mistake;

 private:
  Draw draw_call() {
    Draw draw;
    if (const std::int64_t kind = dice_.below(std::ssize(all_collectives) + 1); kind > 0)
      draw.collective = all_collectives.at(kind - 1);
    draw.op = dice_.one_in(2) ? Op::sum : draw.collective ? Op::max : Op::replace;
    draw.root = static_cast<int>(dice_.below(ranks_));
    draw.dimension = draw.is_sharded() ? dice_.below(2) : 0;
    draw.as_lists = draw.collective && dice_.one_in(3);
    draw.blocks = dice_.one_in(2);
    draw.has_request = dice_.one_in(3);

    const std::array thresholds{
        tuning::chunk_alignment,
        tuning::storage_order_min_bytes,
        tuning::small_reduction_round_bytes / std::min(ranks_, tuning::direct_max_ranks),
        tuning::scattered_broadcast_min_bytes,
        tuning::tiled_min_chunk_bytes,
        tuning::one_launch_max_peer_bytes,
        tuning::depth * tuning::standard_chunk_factor * (64 << 10)};
    std::int64_t bytes = thresholds.at(dice_.below(dice_.one_in(5) ? std::ssize(thresholds) : 3));
    if (draw.is_sharded() && ranks_ > 2 && bytes > tuning::small_reduction_round_bytes)
      bytes /= ranks_;
    draw.rows = dice_.one_in(2) ? 2 : 4;
    draw.columns = bytes / 4 / draw.rows + dice_.below(3) - 1;
    if (draw.columns == draw.rows) ++draw.columns;
    if (dice_.one_in(3)) std::swap(draw.rows, draw.columns);
    return draw;
  }

  /// Leaves the draw as it is if the call has no such argument.
  void make_mistake(Draw& draw, int rank) {
    const auto kind = static_cast<Mistake>(
        dice_.one_in(3) ? static_cast<int>(Mistake::near_views) + dice_.below(2)
                        : dice_.below(static_cast<int>(Mistake::near_views)));
    if (!is_possible(kind, draw, rank)) return;
    draw.mistake = kind;
    if (kind == Mistake::call) {
      draw.collective = draw.collective == all_reduce ? broadcast : all_reduce;
      draw.op = Op::sum;
      draw.dimension = 0;
    }
    if (kind == Mistake::op) draw.op = draw.op == Op::sum ? Op::max : Op::sum;
    if (kind == Mistake::root) draw.root = (draw.root + 1) % ranks_;
    if (kind == Mistake::size) draw.columns = dice_.one_in(2) ? draw.columns + 1 : 1;
    if (kind == Mistake::shape) std::swap(draw.rows, draw.columns);
    if (kind == Mistake::dimension) draw.dimension = 1 - draw.dimension;
  }

  [[nodiscard]] bool is_possible(Mistake kind, const Draw& draw, int rank) const {
    const bool is_root = rank == draw.root;
    const bool is_cut = draw.is_sharded() && !draw.as_lists;
    if (kind <= Mistake::shard_sizes && ranks_ == 1) return false;
    switch (kind) {
      case Mistake::op:
        return draw.is(reductions);
      case Mistake::root:
        return draw.is(rooted_collectives);
      case Mistake::shape:
      case Mistake::bad_index:
        return draw.collective.has_value();
      case Mistake::dimension:
        return is_cut && !draw.is(rooted_collectives);
      case Mistake::shard_sizes:
        return is_cut && (is_root || !draw.is(rooted_collectives));
      case Mistake::read_only:
        return draw.collective && writes(draw, rank);
      case Mistake::padding:
        return draw.is(reductions) && draw.op == Op::max;
      // Over NCCL a stream orders requests, and no other rank hears of a refused start.
      case Mistake::near_request:
        return draw.has_request && !over_nccl_;
      case Mistake::near_views:
        return draw.collective || !over_nccl_;
      default:
        return true;
    }
  }

  static bool writes(const Draw& draw, int rank) {
    if (draw.collective == broadcast) return rank != draw.root;
    return rank == draw.root || (draw.collective != reduce && draw.collective != gather);
  }

  void lay_out(Draw& draw, int rank) {
    std::vector<Matrix> placed;
    const auto add = [&](std::vector<Matrix>& side, std::int64_t shards) {
      const bool is_written = &side == &draw.destinations;
      for (std::int64_t i = 0; i < (draw.as_lists ? shards : 1); ++i) {
        Matrix matrix{draw.rows, draw.columns};
        if (!draw.as_lists) (draw.dimension == 0 ? matrix.rows : matrix.columns) *= shards;
        if (has_indices(draw, matrix)) choose_indices(matrix, draw.rows, is_written);
        put(draw, matrix, draw.mistake == Mistake::near_views ? placed : std::vector<Matrix>());
        side.push_back(placed.emplace_back(matrix));
      }
    };
    const bool is_root = rank == draw.root;
    if (draw.collective && !draw.is_sharded()) {
      add(draw.destinations, draw.as_lists ? 2 : 1);
      draw.sources = draw.destinations;
      if (!writes(draw, rank)) draw.destinations.clear();
    } else {
      const bool splits = draw.is(std::array{reduce_scatter, scatter, all_to_all});
      const bool joins = draw.is(std::array{all_gather, gather, all_to_all});
      if (draw.collective != scatter || is_root) add(draw.sources, splits ? ranks_ : 1);
      if (writes(draw, rank)) add(draw.destinations, joins ? ranks_ : 1);
    }
    if (draw.mistake != Mistake::near_request) placed.clear();
    put(draw, draw.request, placed);
  }

  bool has_indices(const Draw& draw, const Matrix& matrix) {
    if (draw.mistake == Mistake::bad_index || draw.mistake == Mistake::padding) return true;
    // Only so many are compared with a request.
    if (draw.mistake == Mistake::near_request && (on_gpu_ || matrix.rows > tuning::compared_slices))
      return false;
    return draw.collective && dice_.one_in(3);
  }

  void choose_indices(Matrix& matrix, std::int64_t shard_rows, bool is_written) {
    std::vector<std::int64_t>& indices = matrix.indices;
    indices.resize(matrix.rows + 2);
    std::iota(indices.begin(), indices.end(), 0);
    for (std::int64_t i = 1; i < std::ssize(indices); ++i)
      std::swap(indices[i], indices[dice_.below(i + 1)]);
    indices.resize(matrix.rows);
    const std::int64_t from = dice_.below(matrix.rows);
    const std::int64_t to = dice_.below(matrix.rows);
    // Within one shard a GPU may keep either slice, and the model keeps the last.
    if (!on_gpu_ || !is_written || from / shard_rows != to / shard_rows)
      indices[to] = indices[from];
  }

  /// Gives it strides, and a place beyond all others, or at or just after the start of one of
  /// `near`.
  void put(Draw& draw, Matrix& matrix, const std::vector<Matrix>& near) {
    const std::int64_t rows = matrix.all_rows();
    const std::int64_t kind = dice_.below(4);
    matrix.column_stride = kind == 0 ? rows : kind == 1 ? 2 : 1;
    matrix.row_stride = kind == 0 ? 1 : matrix.columns * matrix.column_stride;
    std::int64_t lowest = draw.length;
    if (!near.empty()) {
      const Matrix& other = near[dice_.below(std::ssize(near))];
      lowest = std::min(other.first, other.first + (other.all_rows() - 1) * other.row_stride) +
               dice_.below(3);
    }
    const std::int64_t last_row = (rows - 1) * matrix.row_stride;
    draw.length =
        std::max(draw.length, lowest + last_row + (matrix.columns - 1) * matrix.column_stride + 2);
    const bool is_reversed = dice_.one_in(5);
    matrix.first = is_reversed ? lowest + last_row : lowest;
    if (is_reversed) matrix.row_stride = -matrix.row_stride;
  }

  Dice dice_;
  int ranks_;
  bool on_gpu_;
  bool over_nccl_;
};

/// In rising order of precedence among the ranks.
enum class Verdict : std::uint8_t { right, right_or_refused, refused };

Verdict verdict_on(const Draw& draw, int rank) {
  if (draw.mistake == Mistake::none) return Verdict::right;
  if (draw.mistake < Mistake::near_views) return Verdict::refused;
  std::vector<bool> is_marked(draw.length);
  bool meets = false;
  const auto look = [&](std::int64_t place) { meets = meets || is_marked[place]; };
  const auto mark = [&](std::int64_t place) { is_marked[place] = true; };
  if (draw.mistake == Mistake::near_request) {
    draw.request.for_each_place(mark);
    for (const Matrix& matrix : draw.destinations) matrix.for_each_place(look);
    if (rank == 0) return meets ? Verdict::refused : Verdict::right;
    for (const Matrix& matrix : draw.sources) matrix.for_each_place(look);
    return meets ? Verdict::refused : Verdict::right;
  }
  // An overlap through indices is made right. Any other is refused, unless the call is in place.
  for (const Matrix& matrix : draw.destinations) {
    if (!matrix.indices.empty()) continue;
    matrix.for_each_place(look);
    matrix.for_each_place(mark);
  }
  if (meets) return Verdict::refused;
  for (const Matrix& matrix : draw.sources) {
    if (matrix.indices.empty() && (draw.is_sharded() || !draw.collective))
      matrix.for_each_place(look);
  }
  return meets ? Verdict::right_or_refused : Verdict::right;
}

std::int32_t initial_value(int rank, std::int64_t place) {
  return static_cast<std::int32_t>((place * 7919 + std::int64_t{rank} * 104'729) % 1'000'003);
}

/// Writes what `rank` receives. All is read before anything is written, and the last write wins.
void model_call(const std::vector<Draw>& draws, int rank, std::vector<std::int32_t>& array) {
  const Draw& own = draws[rank];
  const int ranks = static_cast<int>(draws.size());
  if (own.destinations.empty()) return;
  const bool splits = own.is(std::array{reduce_scatter, scatter, all_to_all});
  const bool joins = own.is(std::array{all_gather, gather, all_to_all});
  const std::int64_t shards = joins ? ranks : std::ssize(own.destinations);
  for (std::int64_t shard = 0; shard < shards; ++shard) {
    for (std::int64_t i = 0; i < own.rows * own.columns; ++i) {
      const std::int64_t row = i / own.columns;
      const std::int64_t column = i % own.columns;
      const auto from = [&](std::int64_t peer) {
        const std::int64_t its_shard = splits ? rank : joins ? 0 : shard;
        return initial_value(static_cast<int>(peer),
                             draws[peer].place(draws[peer].sources, its_shard, row, column));
      };
      std::int32_t& result = array[own.place(own.destinations, shard, row, column)];
      if (!own.collective) {
        result = from((rank + ranks - 1) % ranks) + (own.op == Op::sum ? result : 0);
      } else if (!own.is(reductions)) {
        result = from(joins ? shard : own.root);
      } else {
        result = from(0);
        for (int peer = 1; peer < ranks; ++peer)
          result = own.op == Op::sum ? result + from(peer) : std::max(result, from(peer));
      }
    }
  }
}

class Mistakes : public OnRanks {
 protected:
  /// Says whether the call was refused.
  bool run(const Job& job) {
    const Draw& own = job.draws[rank];
    std::vector<std::int32_t> expected(own.length);
    for (std::int64_t i = 0; i < own.length; ++i) expected[i] = initial_value(rank, i);
    const Buffer array(bytes_of(expected), memory);
    // A kernel reports a bad index only later, and NCCL a mismatch.
    const bool checked = is_nccl() || (job.mistake == Mistake::bad_index && is_on_gpu());

    Request request;
    if (own.has_request) {
      request = comm.ibroadcast(plain_view(array, own.request, int32), 0, {.stream = stream});
      for (std::int64_t i = 0; i < 6; ++i) {
        expected[own.request.at(i / 3, i % 3)] =
            initial_value(0, job.draws[0].request.at(i / 3, i % 3));
      }
    }
    std::string error;
    try {
      own.collective ? run_collective(own, array, checked) : run_exchange(own, array);
    } catch (const Error& refusal) {
      error = refusal.what();
    }
    request.wait();
    if (stream.given()) comm.synchronize(stream);
    indices_.clear();

    const auto is_refused = static_cast<std::byte>(!error.empty());
    Verdict verdict = Verdict::right;
    for (const Bytes& other :
         of_each_rank({is_refused, static_cast<std::byte>(verdict_on(own, rank))})) {
      EXPECT_EQ(other[0], is_refused) << error;
      verdict = std::max(verdict, static_cast<Verdict>(other[1]));
    }
    EXPECT_NE(verdict, error.empty() ? Verdict::refused : Verdict::right) << error;
    if (error.empty() && verdict != Verdict::refused) model_call(job.draws, rank, expected);
    EXPECT_TRUE(same_bytes(array.read(), bytes_of(expected))) << error;
    return !error.empty();
  }

  [[nodiscard]] static bool is_on_gpu() {
    return GetParam().even_ranks != Memory::host || GetParam().odd_ranks != Memory::host;
  }

 private:
  static View plain_view(const Buffer& array, const Matrix& matrix, const Type& element,
                         bool is_read_only = false) {
    std::byte* const first = array.data() + 4 * matrix.first;
    return tensor(is_read_only ? Pointer(static_cast<const void*>(first)) : Pointer(first), element,
                  {matrix.all_rows(), matrix.columns}, {matrix.row_stride, matrix.column_stride});
  }

  std::vector<View> views_of(const Draw& draw, const std::vector<Matrix>& side,
                             const Buffer& array) {
    std::vector<View> views;
    for (const Matrix& matrix : side) {
      const bool is_last = &matrix == &side.back();
      View& view = views.emplace_back(plain_view(array, matrix,
                                                 draw.mistake == Mistake::type ? float32 : int32,
                                                 is_last && draw.mistake == Mistake::read_only));
      if (matrix.indices.empty()) continue;
      std::vector<std::int64_t> indices = matrix.indices;
      IndexOptions options;
      if (is_last && draw.mistake == Mistake::bad_index)
        indices.back() = draw.blocks ? -1 : matrix.all_rows();
      if (is_last && draw.mistake == Mistake::padding) options.skip = indices.back() = -1;
      const Buffer& stored = indices_.emplace_back(bytes_of(indices), memory);
      view = indexed(view, View(stored.data(), int64, matrix.rows), 0, options);
    }
    return views;
  }

  void run_collective(const Draw& draw, const Buffer& array, bool checked) {
    const std::vector<View> from = views_of(draw, draw.sources, array);
    const std::vector<View> to = views_of(draw, draw.destinations, array);
    Shards shards{.dimension = draw.dimension};
    if (draw.mistake == Mistake::shard_sizes) {
      shards.sizes.assign(ranks, draw.dimension == 0 ? draw.rows : draw.columns);
      ++shards.sizes.front();
      --shards.sizes.back();
    }
    const Arguments arguments{
        .as_lists = draw.as_lists, .root = draw.root, .op = draw.op, .checked = checked};
    make_call(comm, draw.collective.value(), {from, draw.is_sharded() ? to : from, shards, shards},
              arguments, stream, draw.blocks)
        .wait();
  }

  void run_exchange(const Draw& draw, const Buffer& array) {
    const auto region = [&](int peer, const std::vector<Matrix>& side) {
      return Region{peer, views_of(draw, side, array)[0].type(), 4 * side[0].first};
    };
    ExchangeOptions options{.op = draw.op};
    if (draw.has_request) options.max_scratch_bytes = 64 << 10;
    Exchange exchange(comm, {region(next, draw.sources)}, {region(previous, draw.destinations)},
                      options);
    exchange.start({array.data()}, {.stream = stream});
    exchange.wait();
  }

  std::deque<Buffer> indices_;
};

TEST_RANKS(Mistakes, GiveTheRightResultOrAnErrorOnAllRanksWithNothingWritten) {
  const std::uint64_t first = setting("DTPACK_TEST_SEED", 0);
  const std::uint64_t calls = setting("DTPACK_TEST_MISTAKES", is_on_gpu() || ranks > 4 ? 60 : 300);
  std::uint64_t refused = 0;
  for (std::uint64_t seed = first; seed < first + calls; ++seed) {
    const Job job(seed, ranks, is_on_gpu(), is_nccl());
    const std::optional<Collective> collective = job.draws[0].collective;
    SCOPED_TRACE(testing::Message() << "DTPACK_TEST_SEED=" << seed << ", "
                                    << (collective ? name(*collective) : "Exchange") << ", mistake "
                                    << static_cast<int>(job.mistake));
    refused += run(job) ? 1 : 0;
  }
  if (calls < 50) return;
  EXPECT_GE(refused, calls / (ranks > 1 ? 4 : 20));
  EXPECT_LE(refused, calls - calls / (ranks > 1 ? 4 : 20));
}

DTPACK_OVER_MPI(Mistakes);
DTPACK_OVER_NCCL(Mistakes);

}  // namespace
}  // namespace dtpack::test
