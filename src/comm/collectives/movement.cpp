// The collectives that move data without combining it.
#include <algorithm>
#include <bit>
#include <utility>

#include "comm/collectives/hypercube.hpp"
#include "comm/collectives/plans.hpp"
#include "move/check.hpp"
#include "move/fast_path.hpp"
#include "plan/repeats.hpp"
#include "view/indices.hpp"
#include "view/overlap.hpp"

namespace dtpack::detail {
namespace {

/// An array in the backend's memory, cut into a block for each rank. Block 0 is `first_rank`'s.
struct Blocks {
  std::byte* data;
  std::vector<std::int64_t> offsets;  ///< One for each block, and one for the end.
  int first_rank = 0;

  [[nodiscard]] int count() const { return static_cast<int>(offsets.size()) - 1; }
  [[nodiscard]] int rank_of(int block) const { return (first_rank + block + count()) % count(); }
  [[nodiscard]] int block_of(int rank) const { return (rank - first_rank + count()) % count(); }

  /// Calls `use(data, bytes)` for what `length` blocks hold, from `first` on and round the end.
  template <class Use>
  void for_each_run(int first, int length, const Use& use) const {
    first %= count();
    const int end = std::min(first + length, count());
    if (offsets[end] > offsets[first]) use(data + offsets[first], offsets[end] - offsets[first]);
    if (const int rest = first + length - end; offsets[rest] > 0) use(data, offsets[rest]);
  }
  void send(Round& round, int to_block, int first, int length) const {
    for_each_run(first, length,
                 [&](auto* run, auto bytes) { round.send(rank_of(to_block), run, bytes); });
  }
  void receive(Round& round, int from_block, int first, int length) const {
    for_each_run(first, length,
                 [&](auto* run, auto bytes) { round.receive(rank_of(from_block), run, bytes); });
  }
};

/// Each rank has its own block, and gets the others. If `first_has_all`, it gets nothing.
void add_all_gather(Schedule& schedule, const Blocks& blocks, bool first_has_all) {
  const int count = blocks.count();
  const int own = blocks.block_of(schedule.rank());
  const auto add_pair = [&](Round& round, int distance, int length) {
    if (!first_has_all || own != distance) blocks.send(round, own - distance, own, length);
    if (!first_has_all || own != 0) blocks.receive(round, own + distance, own + distance, length);
  };
  if (sends_directly(count)) {
    Round& round = add_round(schedule);
    for (int distance = 1; distance < count; ++distance) add_pair(round, distance, 1);
    return;
  }
  // In Bruck's algorithm, each round doubles the blocks that a rank has from its own on.
  for (int known = 1; known < count; known *= 2)
    add_pair(add_round(schedule), known, std::min(known, count - known));
}

/// Sends the array down a binomial tree: all of it, or to each subtree only that one's blocks.
void add_tree(Schedule& schedule, const Blocks& blocks, bool scatters) {
  const int count = blocks.count();
  const int own = blocks.block_of(schedule.rank());
  const int reach = own > 0 ? own & -own : static_cast<int>(std::bit_ceil<unsigned>(count));
  if (own > 0) {
    blocks.receive(add_round(schedule), own - reach, scatters ? own : 0,
                   scatters ? std::min(reach, count - own) : count);
  }
  Round& round = add_round(schedule);
  for (int distance = reach / 2; distance > 0; distance /= 2) {
    const int child = own + distance;
    if (child >= count) continue;
    blocks.send(round, child, scatters ? child : 0,
                scatters ? std::min(distance, count - child) : count);
  }
}

void add_broadcast(Collective& call, const StagedView& staged, int root) {
  if (StreamLibrary* const library = call.library())
    return call.then([=, array = call.array_of(staged)] { library->broadcast(array, root); });
  const int ranks = call.ranks();
  const std::int64_t bytes = staged.size();
  Blocks blocks{staged.data(), std::vector<std::int64_t>(ranks + 1), root};
  for (int block = 0; block <= ranks; ++block)
    blocks.offsets[block] = std::min(block * divide_up(bytes, ranks), bytes);
  const bool scatters = ranks > 2 && bytes >= tuning::scattered_broadcast_min_bytes;
  add_tree(call, blocks, scatters);
  if (scatters) add_all_gather(call, blocks, true);
}

/// Each view's packed bytes in the array that stages them.
Views parts_of(Collective& call, const StagedView& staged, Views views) {
  std::vector<View> parts;
  std::int64_t offset = 0;
  for (const View& view : views) {
    parts.push_back(staged.part(offset, view.size()));
    offset += view.size();
  }
  return call.keep(std::move(parts));
}

/// Packs the sources now, for destinations that may share their bytes. @returns their packed bytes.
Views packed_copies(Collective& call, Views sources) {
  const StagedView& staged = call.stage(sources, call.for_backend(true));
  staged.pack();
  return parts_of(call, staged, sources);
}

/// Moves what this rank keeps for itself, while the pipeline's first chunks travel. The two views
/// have matching signatures, or the source is a packed copy.
void keep_own(Collective& call, Pipeline& pipeline, const View& source, const View& destination) {
  if (source.size() == 0 || is_same_view(source, destination)) return;
  struct Own {
    Collective& call;
    const View& source;
    const View& destination;
  };
  pipeline.meanwhile = [&own = call.make<Own>(Own{call, source, destination})] {
    if (ViewAccess::known_dense(own.source)) {
      return own.call.unpack(ViewAccess::lowest_pointer(own.source), own.source.memory(),
                             own.destination);
    }
    // The public `copy` would raise an earlier kernel's bad index, and leave the peers waiting.
    const MoveOptions options{.stream = own.call.placement().kernels().value_or(Stream())};
    if (!try_copy(own.source, own.destination, Op::replace, options))
      run(check_copy(own.call.call(), own.source, own.destination, Op::replace, options));
  };
}

/// Whether an index other than padding comes twice. The CPU reads them, and they are in range.
bool repeats_an_index(std::string_view call, const View& view) {
  const View readable =
      has_dense_indices(*ViewAccess::selection(view)) ? view : with_copied_indices(call, view);
  const Selection& selection = *ViewAccess::selection(readable);
  const Table& indices = selection.indices;
  // A bit for each slice of the array must not take more memory than a copy of the indices would.
  if (selection.bound / 64 > indices.size()) {
    std::vector<std::int64_t> sorted;
    sorted.reserve(indices.size());
    for (std::int64_t i = 0; i < indices.size(); ++i) {
      if (indices.entry(i) != selection.skip) sorted.push_back(indices.entry(i));
    }
    std::ranges::sort(sorted);
    return std::ranges::adjacent_find(sorted) != sorted.end();
  }
  return !indices_differ(selection, selection.bound);
}

/// Whether run-time indices may make two ranks' shards of the destination share bytes.
bool may_shards_overlap(const Collective& call, const Sharded& destination) {
  if (destination.shards == nullptr) return call.destinations_may_overlap();
  const View& whole = destination.views[0];
  const Selection* const selection = ViewAccess::selection(whole);
  return selection != nullptr && whole.size() > 0 && !selection->unique &&
         std::cmp_equal(selection->dimension, destination.shards->dimension) &&
         (call.placement().gpu || repeats_an_index(call.call(), whole));
}

StagingOptions in_rank_order(const Collective& call) {
  StagingOptions options = call.for_backend(true);
  options.in_order = true;
  return options;
}

/// Adds the agreement, and then the steps that make the `sends`, fill the other ranks' shards of
/// `destination`, and move `own` into this rank's.
///
/// Chunks arrive from all ranks in turn, which would mix two shards that share bytes. Such shards
/// are therefore received whole, and unpacked in the order of the ranks.
void agree_and_fill(Collective& call, std::vector<PeerData> sends, const View& own,
                    const Sharded& destination, Views shards, bool swaps = false) {
  if (!may_shards_overlap(call, destination)) {
    std::vector<PeerData> receives = call.for_other_ranks(shards);
    for (PeerData& data : receives) data.replaces_sent = swaps;
    call.agree();
    return keep_own(call, add_pipeline(call, std::move(sends), std::move(receives)), own,
                    shards[call.rank()]);
  }
  const StagedView& whole = call.stage(shards, in_rank_order(call));
  const Views parts = parts_of(call, whole, shards);
  StagedView(own, call.placement(), call.for_backend(true))
      .move(Direction::pack, {0, own.size()}, ViewAccess::lowest_pointer(parts[call.rank()]));
  call.agree();
  add_pipeline(call, std::move(sends), call.for_other_ranks(parts));
  call.then([&whole] { whole.unpack(); });
}

/// Refuses a `part` that is unlike this rank's `shard`. Unless it is that very shard, this also
/// refuses sources that share bytes with destinations, and says whether run-time indices may make
/// them.
bool may_overlap_shards(Collective& call, const char* role, const View& part,
                        const char* shard_role, const View& shard, Views sources,
                        Views destinations) {
  require_alike(call.call(), role, part, shard_role, shard);
  return !is_same_view(part, shard) &&
         require_sources_unwritten(call.call(), sources, destinations);
}

void claim_parts(Collective& call, std::pmr::vector<Claim::Part>& parts, Views shards) {
  call.claim().has_parts = true;
  parts.reserve(shards.size());
  for (int peer = 0; peer < call.ranks(); ++peer) {
    if (peer != call.rank()) parts.push_back({peer, &shards[peer]});
  }
}

/// The plan of a gather or scatter on a rank that is not the root.
void plan_with_root(Collective& call, Views own, int root, Direction direction) {
  Views none;
  const bool sends = direction == Direction::pack;
  sends ? call.take_views(own, none) : call.take_views(none, own);
  call.claim().has_parts = true;
  (sends ? call.claim().sends : call.claim().receives).push_back({root, own.data()});
  call.agree();
  if (own[0].size() == 0) return;
  std::vector<PeerData> data;
  data.push_back(call.peer_data(root, own[0], call.ranks()));
  sends ? add_pipeline(call, std::move(data), {}) : add_pipeline(call, {}, std::move(data));
}

bool are_same_array(const View& a, const View& b) {
  if (a.size() == 0 && b.size() == 0) return true;
  return is_same_view(a, b) || (is_dense(a) && is_dense(b) && a.size() == b.size() &&
                                ViewAccess::lowest_address(a) == ViewAccess::lowest_address(b));
}

}  // namespace

void plan_barrier(Collective& call, Stream stream) {
  StreamLibrary* const library = call.library();
  if (library == nullptr) {
    const Placement after{.stream = device_count() > 0 ? stream : Stream()};
    if (after.has_stream()) after.require_no_capture("barrier", "a graph cannot call MPI");
    after.wait();
    return call.agree();
  }
  Views none;
  call.take_views(none, none);
  if (call.agrees_first()) call.agree();
  call.then([&call, library] {
    library->record_call(call.call(), call.claim().vote(call.call(), call.rank(), call.ranks()),
                         call.placement().stream, true);
  });
}

void plan_broadcast(Collective& call, Views bucket, int root) {
  take_root(call, root);
  const bool is_root = call.rank() == root;
  Views none;
  is_root ? call.take_views(bucket, none) : call.take_views(none, bucket);
  call.claim().data = bucket;
  call.in_storage_order(bucket, [&call, root, is_root](Views views) {
    const StagedView& staged = call.stage(views, call.for_backend());
    if (is_root) staged.pack();
    call.agree();
    if (staged.size() == 0) return;
    add_broadcast(call, staged, root);
    if (!is_root && staged.is_staged()) call.then([&staged] { staged.unpack(); });
  });
}

void plan_all_gather(Collective& call, const View& source, Sharded destination) {
  Views own(&source, 1);
  call.take_views(own, destination.views);
  const Views shards = call.cut("destination", destination);
  const View& own_shard = shards[call.rank()];
  const bool reads_first =
      may_overlap_shards(call, "the source", own[0], "this rank's shard of the destination",
                         own_shard, own, destination.views);
  call.claim().data = shards;
  call.claim().is_sharded = true;
  call.claim_cut(destination);

  StreamLibrary* const library = have_equal_sizes(shards) ? call.library() : nullptr;
  if (library == nullptr && sends_directly(call.ranks())) {
    // One packed copy serves all the peers.
    const bool packs_once =
        reads_first || (call.ranks() > 2 && !is_one_array(own[0], call.for_backend().memory));
    const View& sent = packs_once ? packed_copies(call, own)[0] : own[0];
    return agree_and_fill(call, call.for_other_ranks(std::vector(call.ranks(), sent)),
                          is_same_view(own[0], own_shard) ? own_shard : sent, destination, shards);
  }

  const StagedView& whole =
      call.stage(shards, may_shards_overlap(call, destination) ? in_rank_order(call)
                                                               : call.for_backend(reads_first));
  Blocks blocks{whole.data(), {0}};
  for (const View& shard : shards) blocks.offsets.push_back(blocks.offsets.back() + shard.size());
  call.agree();
  if (whole.size() == 0) return;
  if (whole.is_staged() || !is_same_view(own[0], own_shard)) {
    call.then([&call, &whole, own, place = whole.data() + blocks.offsets[call.rank()]] {
      StagedView(own, call.placement(), {.memory = whole.memory(), .must_stage = true})
          .move(Direction::pack, {0, own[0].size()}, place);
    });
  }
  if (library != nullptr) {
    call.then([library, array = call.array_of(whole)] { library->all_gather(array); });
  } else {
    add_all_gather(call, blocks, false);
  }
  call.then([&whole] { whole.unpack(); });
}

void plan_gather(Collective& call, const View& source, Sharded destination, int root) {
  take_root(call, root);
  Views own(&source, 1);
  if (call.rank() != root) return plan_with_root(call, own, root, Direction::pack);
  call.take_views(own, destination.views);
  const Views shards = call.cut("destination", destination);
  if (may_overlap_shards(call, "the source", own[0], "this rank's shard of the destination",
                         shards[root], own, destination.views))
    own = packed_copies(call, own);
  claim_parts(call, call.claim().receives, shards);
  agree_and_fill(call, {}, own[0], destination, shards);
}

void plan_scatter(Collective& call, Sharded source, const View& destination, int root) {
  take_root(call, root);
  Views own(&destination, 1);
  if (call.rank() != root) return plan_with_root(call, own, root, Direction::unpack);
  call.take_views(source.views, own);
  Views shards = call.cut("source", source);
  claim_parts(call, call.claim().sends, shards);
  if (may_overlap_shards(call, "the destination", own[0], "this rank's shard of the source",
                         shards[root], source.views, own))
    shards = packed_copies(call, shards);
  call.agree();
  keep_own(call, add_pipeline(call, call.for_other_ranks(shards), {}), shards[root], own[0]);
}

void plan_all_to_all(Collective& call, Sharded source, Sharded destination) {
  const bool is_in_place = std::ranges::equal(source.views, destination.views, are_same_array);
  call.take_views(source.views, destination.views);
  Views sent = call.cut("source", source);
  const Views received = call.cut("destination", destination);
  const int rank = call.rank();
  require_alike(call.call(), "this rank's own shard of the source", sent[rank],
                "its shard of the destination", received[rank]);
  claim_parts(call, call.claim().sends, sent);
  claim_parts(call, call.claim().receives, received);
  call.claim_cut(source);
  call.claim_cut(destination);

  // Where each shard makes room for its peer's, a chunk is packed before its place is written.
  const auto has_no_indices = [](const View& view) {
    return ViewAccess::selection(view) == nullptr;
  };
  const bool swaps = is_in_place && std::ranges::all_of(sent, has_no_indices) &&
                     std::ranges::equal(sent, received, is_same_view);
  if (is_in_place ? !swaps
                  : require_sources_unwritten(call.call(), source.views, destination.views))
    sent = packed_copies(call, sent);
  std::vector<PeerData> sends = call.for_other_ranks(sent);
  for (PeerData& data : sends) data.route = swaps ? Route::packed : Route::automatic;
  agree_and_fill(call, std::move(sends), sent[rank], destination, received, swaps);
}

}  // namespace dtpack::detail
