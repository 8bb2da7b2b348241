// The collectives that combine data. dtpack's own algorithms take the ranks' terms in an order that
// depends only on the number of ranks: up to eight in the order of the ranks, and more in the tree
// of a Hypercube. A StreamLibrary does what it can in its own way, unless the call is reproducible.
#include <algorithm>
#include <iterator>

#include "comm/collectives/hypercube.hpp"
#include "comm/collectives/plans.hpp"
#include "type/basic_info.hpp"
#include "view/overlap.hpp"

namespace dtpack::detail {
namespace {

using Form = PartialResults::Form;

/// Elements of an array.
struct Range {
  std::int64_t first;
  std::int64_t count;
};

/// Where block `index` begins, if `count` elements are cut evenly into `blocks`.
std::int64_t even_start(std::int64_t count, int blocks, int index) {
  return count / blocks * index + std::min<std::int64_t>(index, count % blocks);
}

/// The steps that the reductions share, on arrays of the wire type.
class Reducer {
 public:
  Reducer(Collective& call, const Reduction& reduction) : call_(call), reduction_(reduction) {}

  /// The library, if it is to do the reduction.
  [[nodiscard]] StreamLibrary* library() const {
    StreamLibrary* const library = call_.library();
    // A sum of 16-bit floats may overflow where their average does not.
    const bool may_overflow = reduction_.averages && reduction_.partial_type() != reduction_.wire;
    const bool suits = library != nullptr && !call_.claim().reproducible && !may_overflow;
    return suits && library->reduces(reduction_.wire, reduction_.op) ? library : nullptr;
  }

  /// For views as an aligned array of the wire type.
  [[nodiscard]] StagingOptions staging(Views views, Memory memory, bool must_stage) const {
    const auto is_other_type = [&](const View& view) {
      return view.size() > 0 && matching_type(ViewAccess::element(view).basic().value()) !=
                                    matching_type(reduction_.wire);
    };
    StagingOptions options{memory, std::max<std::int64_t>(info(reduction_.wire).alignment, 1),
                           must_stage};
    options.in_order = call_.destinations_may_overlap();
    if (std::ranges::any_of(views, is_other_type))
      options.operation = {.converts = true, .other_type = reduction_.wire};
    return options;
  }
  [[nodiscard]] const StagedView& stage(Views views, bool must_stage = false) const {
    return call_.stage(views, staging(views, call_.placement().own_memory(), must_stage));
  }
  /// Adds the step that unpacks all of `views` from an array in `memory`.
  void add_unpack(std::byte* array, Memory memory, Views views) const {
    const auto& staged =
        call_.make<StagedView>(views, call_.placement(), staging(views, memory, true));
    call_.then([&staged, array] { staged.move(Direction::unpack, {0, staged.size()}, array); });
  }

  [[nodiscard]] std::int64_t count_in(const StagedView& array) const {
    return array.size() / reduction_.wire_bytes();
  }
  [[nodiscard]] View part(const StagedView& array, Range range) const {
    return array.part(range.first * reduction_.wire_bytes(), range.count * reduction_.wire_bytes());
  }

  /// Turns the library's sum into the average, if that is wanted.
  void add_average(const StagedView& sum) const {
    if (!reduction_.averages) return;
    const PartialResults results(call_, reduction_, count_in(sum), sum.data(), sum.memory());
    call_.then([results, &sum] { results.finish(sum.data()); });
  }

  /// Sends each rank its part, and combines those that come here into `result`, which may be this
  /// rank's own part.
  void add_direct_reduction(Views parts, std::byte* result) const {
    add_direct_reduction(call_.for_other_ranks(parts, reduction_.wire_bytes()), parts[call_.rank()],
                         result);
  }
  void add_direct_reduction(std::vector<PeerData> sends, const View& own_part,
                            std::byte* result) const {
    const int rank = call_.rank();
    const std::int64_t element_bytes = reduction_.wire_bytes();
    const std::int64_t bytes = own_part.size();
    if (bytes == 0) return static_cast<void>(add_pipeline(call_, std::move(sends), {}));

    // The first two terms commute, so either of their ranks can begin with its own where it lies.
    std::byte* const own = ViewAccess::lowest_pointer(own_part);
    const PartialResults results(call_, reduction_, bytes / element_bytes,
                                 own != result || rank < 2 ? result : nullptr,
                                 call_.placement().own_memory());
    const bool has_own = results.lies_at(own);
    std::vector<PeerData> receives;
    for (int peer = 0; peer < call_.ranks(); ++peer) {
      if (peer == rank && has_own) continue;
      const Op op = receives.empty() && !has_own ? Op::replace : reduction_.op;
      receives.push_back(
          {.peer = peer,
           .views = {results.view(0, bytes / element_bytes)},
           .chunking = standard_chunking(call_.comm(), call_.ranks(), bytes, element_bytes),
           .operation = results.operation(op, Form::wire),
           .local = peer == rank ? own : nullptr});
    }
    add_pipeline(call_, std::move(sends), std::move(receives));
    call_.then([results, result] { results.finish(result); });
  }

  /// Reduces an array that may be written by recursive halving. It is cut into a block for each
  /// corner, of which `start(index)` gives the first element.
  /// @returns this rank's blocks before each round, and last the one whose result it has in place.
  template <class Start>
  std::vector<Range> add_halving(const StagedView& array, const Start& start) const {
    const Hypercube cube(call_.ranks());
    const int rank = call_.rank();
    const std::int64_t count = count_in(array);
    const PartialResults results(call_, reduction_, count, array.data(), array.memory());
    call_.then([results, &array] { results.load(array.data(), Form::wire); });
    const auto add_swap = [&](int peer, Range sent, Range received) {
      add_pair(peer, results.view(sent.first, sent.count),
               results.view(received.first, received.count), reduction_.op,
               reduction_.partial_bytes());
    };
    const std::optional<int> partner = cube.partner_of(rank);
    if (partner && cube.stands_aside(rank))
      return add_swap(*partner, {0, count}, {}), std::vector<Range>();
    if (partner) add_swap(*partner, {}, {0, count});

    const int corner = cube.corner_of(rank);
    const auto blocks = [&](int first, int length) -> Range {
      return {start(first), start(first + length) - start(first)};
    };
    std::vector<Range> held{{0, count}};
    for (int distance = 1, first = 0, half = cube.corners() / 2; half > 0;
         distance *= 2, half /= 2) {
      const bool keeps_upper = (corner & distance) != 0;
      const Range sent = blocks(keeps_upper ? first : first + half, half);
      first += keeps_upper ? half : 0;
      held.push_back(blocks(first, half));
      add_swap(cube.rank_at(corner ^ distance), sent, held.back());
    }
    call_.then([own = results.part(held.back().first, held.back().count),
                place = array.data() + held.back().first * reduction_.wire_bytes()] {
      own.finish(place);
    });
    return held;
  }

  /// Undoes that halving, so that every rank, or only `root`, has all the results.
  void add_doubling(const StagedView& array, const std::vector<Range>& held,
                    std::optional<int> root) const {
    const Hypercube cube(call_.ranks());
    const int rank = call_.rank();
    const int corner = cube.corner_of(rank);
    const auto add_copies = [&](int peer, Range sent, Range received) {
      add_pair(peer, part(array, sent), part(array, received), Op::replace, 1);
    };
    for (int level = static_cast<int>(held.size()) - 1; level > 0; --level) {
      const int distance = 1 << (level - 1);
      const Range own = held[level];
      const Range both = held[level - 1];
      const Range other{(corner & distance) != 0 ? both.first : own.first + own.count,
                        both.count - own.count};
      const int peer = cube.rank_at(corner ^ distance);
      if (root && ((corner ^ cube.corner_of(*root)) & distance) != 0)
        return add_copies(peer, own, {});
      add_copies(peer, root ? Range{} : own, other);
    }
    const std::optional<int> partner = cube.partner_of(rank);
    if (!partner) return;
    const Range all{0, count_in(array)};
    if (cube.stands_aside(rank) && root.value_or(rank) == rank) add_copies(*partner, {}, all);
    if (!cube.stands_aside(rank) && root.value_or(*partner) == *partner)
      add_copies(*partner, all, {});
  }

  /// A transfer in each direction with one peer. Either view may be empty.
  void add_pair(int peer, const View& sent, const View& received, Op op,
                std::int64_t element_bytes) const {
    std::vector<PeerData> sends;
    std::vector<PeerData> receives;
    if (sent.size() > 0) sends.push_back(call_.peer_data(peer, sent, 1, element_bytes));
    if (received.size() > 0) {
      receives.push_back(call_.peer_data(peer, received, 1, element_bytes));
      receives[0].operation.op = op;
    }
    add_pipeline(call_, std::move(sends), std::move(receives));
  }

 private:
  Collective& call_;
  Reduction reduction_;
};

Reduction claim_reduction(Collective& call, Views typed, Views data, Op op,
                          const ReduceOptions& options) {
  const Reduction reduction =
      Reduction::of(call.call(), typed, op, options.wire_type, call.placement().gpu.has_value());
  require_neutral_padding(call.call(), typed, op);
  Claim& claim = call.claim();
  claim.op = op;
  claim.reproducible = options.reproducible && call.library() != nullptr;
  claim.data = data;
  claim.wire = reduction.wire;
  return reduction;
}

/// Each rank reduces one part, and the results are then gathered. Two ranks that have a root leave
/// all to it, which moves no more bytes.
void add_reduction_by_parts(Collective& call, const Reducer& reducer, const StagedView& array,
                            std::optional<int> root) {
  const int rank = call.rank();
  const int ranks = call.ranks();
  const std::int64_t count = reducer.count_in(array);
  const bool is_all_at_root = root && ranks <= 2;
  std::vector<View> parts;
  parts.reserve(ranks);
  for (int peer = 0; peer < ranks; ++peer) {
    const std::int64_t first = even_start(count, ranks, peer);
    const Range even{first, even_start(count, ranks, peer + 1) - first};
    parts.push_back(
        reducer.part(array, is_all_at_root ? Range{0, peer == root ? count : 0} : even));
  }
  const bool gets_result = root.value_or(rank) == rank;
  const std::int64_t own_bytes = parts[rank].size();
  const View result =
      gets_result || array.is_staged()
          ? parts[rank]
          : bytes(call.scratch(own_bytes, array.memory()), own_bytes, {.memory = array.memory()});
  reducer.add_direct_reduction(parts, ViewAccess::lowest_pointer(result));
  if (is_all_at_root) return;
  std::vector<PeerData> sends = call.for_other_ranks(std::vector(ranks, result));
  std::erase_if(sends, [&](const PeerData& data) { return root && data.peer != *root; });
  add_pipeline(call, std::move(sends),
               gets_result ? call.for_other_ranks(parts) : std::vector<PeerData>());
}

/// Whether the CPU can move any part of the views by itself, as an array of the wire type. With
/// run-time indices, all must be read before any is written.
bool moves_in_parts(const Collective& call, const Reducer& reducer, Views views) {
  const auto has_indices = [](const View& view) { return ViewAccess::selection(view) != nullptr; };
  return !call.placement().gpu &&
         reducer.staging(views, Memory::host, false).operation.is_plain() &&
         !is_one_array(views, Memory::host) && std::ranges::none_of(views, has_indices);
}

/// An `all_reduce` by parts, in the same messages, of views that are never packed whole. The other
/// ranks' parts go straight from them and back, and only this rank's may be staged.
void plan_unstaged_all_reduce(Collective& call, const Reduction& reduction, Views views) {
  const int ranks = call.ranks();
  const std::int64_t count = count_elements(views);
  const std::int64_t element_bytes = reduction.wire_bytes();
  std::vector<View> filled;
  std::ranges::copy_if(views, std::back_inserter(filled),
                       [](const View& view) { return view.size() > 0; });
  const auto part = [&](int owner, int peer, std::int64_t unit_bytes) {
    const std::int64_t first = even_start(count, ranks, owner);
    const std::int64_t bytes = (even_start(count, ranks, owner + 1) - first) * element_bytes;
    return PeerData{.peer = peer,
                    .views = filled,
                    .chunking = standard_chunking(call.comm(), ranks, bytes, unit_bytes),
                    .route = Route::packed,
                    .first_byte = first * element_bytes};
  };
  const auto other_parts = [&](std::int64_t unit_bytes) {
    std::vector<PeerData> all;
    for (int step = 1; step < ranks; ++step) {
      const int peer = (call.rank() + step) % ranks;
      all.push_back(part(peer, peer, unit_bytes));
    }
    return all;
  };

  // Two terms commute, so the other rank's can be combined into this one's where that lies.
  if (ranks == 2 && !reduction.averages && reduction.partial_type() == reduction.wire) {
    std::vector terms{part(call.rank(), 1 - call.rank(), element_bytes)};
    terms[0].operation.op = reduction.op;
    call.agree();
    add_pipeline(call, other_parts(element_bytes), std::move(terms));
    add_pipeline(call, {part(call.rank(), 1 - call.rank(), 1)}, other_parts(1));
    return;
  }

  const PeerData own = part(call.rank(), call.rank(), 1);
  const ByteRange window{own.first_byte, own.chunking.bytes};
  std::byte* const result = call.scratch(window.length, Memory::host);
  const auto& staged =
      call.make<StagedView>(views, call.placement(), StagingOptions{.must_stage = true});
  staged.move(Direction::pack, window, result);
  call.agree();
  const View array = bytes(result, window.length, {.memory = Memory::host});
  Reducer(call, reduction).add_direct_reduction(other_parts(element_bytes), array, result);
  add_pipeline(call, call.for_other_ranks(std::vector(ranks, array)), other_parts(1)).meanwhile =
      [&staged, window, result] { staged.move(Direction::unpack, window, result); };
}

void plan_large_reduction(Collective& call, const Reduction& reduction, Views views,
                          std::optional<int> root) {
  const Reducer reducer(call, reduction);
  StreamLibrary* const library = reducer.library();
  const bool gets_result = root.value_or(call.rank()) == call.rank();
  const bool halves = library == nullptr && !sends_directly(call.ranks());
  if (library == nullptr && !halves && !root && call.ranks() > 1 &&
      moves_in_parts(call, reducer, views))
    return plan_unstaged_all_reduce(call, reduction, views);
  const StagedView& array = reducer.stage(views, halves && !gets_result);
  array.pack();
  call.agree();
  if (library != nullptr) {
    call.then([library, reduction, root, all = call.array_of(array)] {
      root ? library->reduce(all, reduction.wire, reduction.op, *root)
           : library->all_reduce(all, reduction.wire, reduction.op);
    });
    if (gets_result) reducer.add_average(array);
  } else if (halves) {
    const auto start = [count = reducer.count_in(array),
                        blocks = Hypercube(call.ranks()).corners()](int block) {
      return even_start(count, blocks, block);
    };
    reducer.add_doubling(array, reducer.add_halving(array, start), root);
  } else {
    add_reduction_by_parts(call, reducer, array, root);
  }
  if (gets_result && array.is_staged()) call.then([&array] { array.unpack(); });
}

/// A direct `reduce_scatter` whose shards go straight from the source. Only this rank's is packed,
/// into the place of the result.
void plan_unstaged_reduce_scatter(Collective& call, const Reduction& reduction, Views shards,
                                  Views own) {
  const Reducer reducer(call, reduction);
  const StagedView& result = reducer.stage(own);
  const auto& terms = call.make<StagedView>(shards[call.rank()], call.placement(),
                                            StagingOptions{.must_stage = true});
  call.agree();
  if (terms.size() > 0)
    call.then([&] { terms.move(Direction::pack, {0, terms.size()}, result.data()); });
  reducer.add_direct_reduction(call.for_other_ranks(shards, reduction.wire_bytes()),
                               result.part(0, result.size()), result.data());
  if (result.is_staged()) call.then([&result] { result.unpack(); });
}

/// The shards are packed in the order in which halving deals them out.
void plan_halving_reduce_scatter(Collective& call, const Reducer& reducer, Views shards,
                                 Views own) {
  const Hypercube cube(call.ranks());
  std::vector<View> dealt;
  std::vector<std::int64_t> starts;
  std::vector<Range> ranges(call.ranks());
  std::int64_t count = 0;
  const auto deal = [&](int rank) {
    dealt.push_back(shards[rank]);
    ranges[rank] = {count, count_elements({&shards[rank], 1})};
    count += ranges[rank].count;
  };
  for (int block = 0; block < cube.corners(); ++block) {
    starts.push_back(count);
    const int rank = cube.rank_at(cube.bit_reversed(block));
    deal(rank);
    if (const std::optional<int> partner = cube.partner_of(rank)) deal(*partner);
  }
  starts.push_back(count);
  const StagedView& array = reducer.stage(call.keep(std::move(dealt)), true);
  array.pack();
  call.agree();

  reducer.add_halving(array, [&](int block) { return starts[block]; });
  const View result = reducer.part(array, ranges[call.rank()]);
  if (const std::optional<int> partner = cube.partner_of(call.rank())) {
    const bool sends = !cube.stands_aside(call.rank());
    const View none = reducer.part(array, {});
    reducer.add_pair(*partner, sends ? reducer.part(array, ranges[*partner]) : none,
                     sends ? none : result, Op::replace, 1);
  }
  reducer.add_unpack(ViewAccess::lowest_pointer(result), array.memory(), own);
}

}  // namespace

void plan_reduce(Collective& call, Views bucket, std::optional<int> root, Op op,
                 const ReduceOptions& options) {
  if (root) take_root(call, *root);
  const bool gets_result = root.value_or(call.rank()) == call.rank();
  Views none;
  gets_result ? call.take_views(none, bucket) : call.take_views(bucket, none);
  const Reduction reduction = claim_reduction(call, bucket, bucket, op, options);
  const std::int64_t count = count_elements(bucket);
  if (count == 0) return call.agree();

  const Reducer reducer(call, reduction);
  if (reducer.library() != nullptr ||
      count > SmallReduction::capacity(call.ranks()) / reduction.partial_bytes()) {
    return call.in_storage_order(bucket, [&call, reduction, root](Views views) {
      plan_large_reduction(call, reduction, views, root);
    });
  }
  auto& small = call.make_small_reduction(reduction, count);
  auto& staged = call.make<StagedView>(bucket, call.placement(),
                                       reducer.staging(bucket, small.memory(), true));
  staged.use(small.terms());
  staged.pack();
  call.agree_with(small);
  if (!gets_result) return;
  call.then(
      [&staged, &small] { staged.move(Direction::unpack, {0, staged.size()}, small.result()); });
}

void plan_reduce_scatter(Collective& call, Sharded source, const View& destination, Op op,
                         const ReduceOptions& options) {
  Views own(&destination, 1);
  call.take_views(source.views, own);
  const Views shards = call.cut("source", source);
  const View& own_shard = shards[call.rank()];
  require_alike(call.call(), "the destination", own[0], "this rank's shard of the source",
                own_shard);
  // Where run-time indices may make the two share bytes, the one that has them is staged.
  if (!is_same_view(own_shard, own[0])) require_sources_unwritten(call.call(), source.views, own);
  const Reduction reduction = claim_reduction(call, source.views, shards, op, options);
  call.claim().is_sharded = true;
  call.claim_cut(source);
  if (count_elements(shards) == 0) return call.agree();

  const Reducer reducer(call, reduction);
  std::vector<std::int64_t> counts;
  for (const View& shard : shards) counts.push_back(count_elements({&shard, 1}));
  const bool are_equal = std::ranges::count(counts, counts[0]) == call.ranks();
  StreamLibrary* const library = are_equal ? reducer.library() : nullptr;
  if (library == nullptr && !sends_directly(call.ranks()))
    return plan_halving_reduce_scatter(call, reducer, shards, own);

  // The destination is written while the source is still being read.
  if (library == nullptr && moves_in_parts(call, reducer, shards) &&
      !is_same_view(own_shard, own[0]))
    return plan_unstaged_reduce_scatter(call, reduction, shards, own);

  const StagedView& array = reducer.stage(shards);
  const StagedView& result = reducer.stage(own);
  array.pack();
  call.agree();
  if (library != nullptr) {
    call.then([library, reduction, all = call.array_of(array), &result] {
      library->reduce_scatter(all, result.data(), reduction.wire, reduction.op);
    });
    reducer.add_average(result);
  } else {
    std::vector<View> parts;
    std::int64_t first = 0;
    for (const std::int64_t count : counts) {
      parts.push_back(reducer.part(array, {first, count}));
      first += count;
    }
    reducer.add_direct_reduction(parts, result.data());
  }
  if (result.is_staged()) call.then([&result] { result.unpack(); });
}

}  // namespace dtpack::detail
