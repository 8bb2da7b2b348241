#include "comm/exchange/plan.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "base/require.hpp"
#include "comm/collectives/collective.hpp"
#include "comm/exchange/location_finder.hpp"
#include "comm/exchange/separation.hpp"
#include "comm/tuning.hpp"
#include "comm/unbound_view.hpp"
#include "dtpack/inspect.hpp"
#include "host/tuning.hpp"
#include "move/staged_view.hpp"
#include "move/typing.hpp"
#include "view/overlap.hpp"

namespace dtpack::detail {
namespace {

constexpr std::string_view exchange_call = "Exchange";

View unbound_view(const Placed& placed, Memory memory) {
  return placed.at(reinterpret_cast<const void*>(somewhere), {memory});
}

std::optional<device::Location> known_location(const CommState& comm, Memory told) {
  if (told == Memory::detect) {
    return device::all_memory_is_host() ? std::optional(device::Location{}) : std::nullopt;
  }
  if (told != Memory::device) return device::Location{told};
  const std::optional<int> gpu = gpu_of(comm);
  return device::Location{told, gpu ? *gpu : device::current_device()};
}

bool is_for_cpu(const CommState& comm, const std::optional<device::Location>& location) {
  return !gpu_of(comm) && location && !is_device_memory(location->memory);
}

/// The least chunk with which the CPU moves a transposed layout in tiles; 0 for any other layout.
std::int64_t tiled_chunk_bytes(const View& view) {
  const ViewLayout layout(view);
  Nest rows = layout.nest();
  const std::optional<std::size_t> fast_axis = fastest_outer_loop(rows, host::cache_line_bytes);
  if (!fast_axis) return 0;
  for (std::size_t d = 0; d < *fast_axis; ++d) rows = rows.inner();
  const Axis& fast = rows.axes[0];
  const std::int64_t turns =
      std::min(tuning::tile_line_bytes / std::abs(fast.stride_bytes), fast.count);
  return std::max(turns * rows.inner().bytes, tuning::tiled_min_chunk_bytes);
}

/// What no chunk of the stream may end inside. With `combines`, that includes every element.
std::int64_t whole_element_bytes(const PeerRegions& regions, bool combines) {
  std::int64_t common = 1;
  std::int64_t offset = 0;
  for (const Placed& run : regions.runs) {
    if (run.wire || combines) {
      const Basic type =
          run.wire ? *run.wire : single_type(exchange_call, "destination", run.layout);
      common = std::lcm(common, Type(type).size());
      if (offset % Type(type).size() != 0 || common > tuning::chunk_alignment) {
        fail(ErrorCode::unsupported, "Exchange: ", name(type),
             " cannot be combined in one plan with pairs of another size");
      }
    }
    offset += run.bytes();
  }
  return common;
}

}  // namespace

ExchangePlan::ExchangePlan(CommState& comm, const MakePattern& make,
                           const ExchangeOptions& its_options)
    : options(its_options), has_channels_(comm.capabilities().has_channels) {
  Collective::run_with_agreement(comm, exchange_call,
                                 [&](Collective& set_up) { plan_set_up(set_up, make); });
}

void ExchangePlan::take_pattern(const CommState& comm, const MakePattern& make) {
  pattern = make();
  const std::optional<PlannedArrays>& arrays = pattern.arrays;
  if (arrays) {
    arrays->require_fit(arrays->sources, arrays->destinations, options.op);
    has_indices = arrays->has_indices();
    LocationFinder finder(comm, Stream(), options.checked);
    finder.add(arrays->sources, arrays->destinations);
    static_cast<void>(finder.placement());
    location = finder.location();
  } else {
    location = known_location(comm, options.memory);
  }
  is_location_certain = location.has_value();
  outward = RegionSet(pattern.sends, arrays ? arrays->sources.size() : 1);
  inward = RegionSet(pattern.receives, arrays ? arrays->destinations.size() : 1);
}

// The vote shows that every stream has two ends that match. So each rank knows who its neighbours
// are from its own regions, and talks to no other.
void ExchangePlan::plan_set_up(Collective& set_up, const MakePattern& make) {
  const CommState& comm = set_up.comm();
  options.checked = options.checked || checked_by_environment();
  take_pattern(comm, make);
  check_own_side(comm);
  // A route that each run chose anew would make every sender wait for its receivers' starts.
  expects_host_data_ = is_for_cpu(comm, location) ||
                       (!location && !gpu_of(comm) && (!has_channels_ || !device::has_context()));

  auto& neighbours = set_up.make<std::map<int, Proposals>>();
  Claim& claim = set_up.claim();
  claim.has_parts = true;
  claim.converts = options.convert;
  if (pattern.arrays) claim.op = options.op;
  for (const PeerRegions& to : outward.peers()) {
    claim.sends.push_back({to.peer, &set_up.make<View>(claimed_view(to))});
    neighbours[to.peer].own.sends = propose(comm, to, false);
  }
  for (const PeerRegions& from : inward.peers()) {
    claim.receives.push_back({from.peer, &set_up.make<View>(claimed_view(from))});
    neighbours[from.peer].own.receives = propose(comm, from, true);
  }
  neighbours.erase(comm.rank());
  set_up.agree();
  set_up.then([this, &set_up, &neighbours] {
    node_peers = set_up.node_peers();
    count_shared_memory(set_up.rank(), neighbours);
  });
  Round& round = add_round(set_up, Contents::records);
  for (auto& [peer, proposals] : neighbours) {
    proposals.own.fields = options.fields;
    round.send(peer, &proposals.own, sizeof proposals.own);
    round.receive(peer, &proposals.theirs, sizeof proposals.theirs);
  }
  set_up.then([this, &neighbours] { neighbours_.swap(neighbours); });
}

void ExchangePlan::check_own_side(const CommState& comm) {
  if (options.fields < 1) {
    fail(ErrorCode::invalid_argument, "Exchange: fields is ", options.fields,
         "; it must be at least 1");
  }
  require_non_negative(exchange_call, "max_scratch_bytes", options.max_scratch_bytes);
  if (options.op == Op::avg) require_op(exchange_call, options.op, Basic::float32, false);
  if (options.op == Op::no_op)
    fail(ErrorCode::invalid_argument, "Exchange: no_op would move nothing");
  if (options.route == Route::datatype) {
    if (options.op != Op::replace) {
      fail(ErrorCode::unsupported, "Exchange: the datatype route cannot receive with ",
           name(options.op));
    }
    if (options.convert)
      fail(ErrorCode::unsupported, "Exchange: the datatype route cannot convert");
    if (gpu_of(comm))
      fail(ErrorCode::unsupported, "Exchange: NCCL has no datatypes, so it cannot take that route");
    if (!location) location = device::Location{};
  }
  if (!comm.capabilities().has_channels) {
    const bool is_on_gpu = location && is_device_memory(location->memory);
    if (is_on_gpu || options.route == Route::datatype) {
      fail(ErrorCode::unsupported, "Exchange: this Comm has only shared memory, which takes ",
           is_on_gpu ? "no device data" : "no datatypes");
    }
    const std::int64_t least = comm.backend().shared_memory()->peers()->bytes();
    if (options.max_scratch_bytes < least) {
      fail(ErrorCode::invalid_argument, "Exchange: max_scratch_bytes is ",
           options.max_scratch_bytes, ", but this Comm has only shared memory, which takes ",
           least);
    }
  }
  if (gpu_of(comm) && options.memory == Memory::host) {
    fail(ErrorCode::wrong_memory, "Exchange: NCCL cannot reach pageable host memory");
  }
  Separation(outward, inward, options.op != Op::replace).require_within_arrays();
  require_op_available(gpu_of(comm) || (location && is_device_memory(location->memory)));
}

void ExchangePlan::require_op_available(bool on_gpu) const {
  if (options.op == Op::replace) return;
  for (const PeerRegions& regions : inward.peers()) {
    for (const Placed& run : regions.runs) {
      require_op(exchange_call, options.op,
                 single_type(exchange_call, "data from one peer", run.layout), on_gpu);
    }
  }
}

std::optional<Basic> ExchangePlan::convertible_type(const PeerRegions& regions) const {
  // A planner has chosen each region's type already.
  if (!options.convert || pattern.arrays) return std::nullopt;
  const std::optional<Basic> type = ViewAccess::element(regions.runs[0].layout).basic();
  return type && is_convertible(*type) ? type : std::nullopt;
}

/// What the two ends of a stream must have alike. A planner has compared the types.
View ExchangePlan::claimed_view(const PeerRegions& regions) const {
  if (pattern.arrays) return unbound_view(Type(Basic::byte), regions.bytes());
  const View& all = regions.runs[0].layout;
  return convertible_type(regions) ? unbound_view(Type(Basic::float64), elements_of(all)) : all;
}

bool ExchangePlan::prefers_in_place(const CommState& comm, const PeerRegions& regions,
                                    std::int64_t best_chunk_bytes) const {
  const Placed& run = regions.runs[0];
  if (options.route == Route::packed || regions.runs.size() > 1 || run.wire || run.has_indices())
    return false;
  const View view = unbound_view(run, location ? location->memory : Memory::device);
  const bool for_cpu = is_for_cpu(comm, location);
  const bool is_direct = options.route == Route::datatype;
  const bool takes_datatype = (is_direct || (for_cpu && !is_dense(view))) &&
                              comm.backend().takes_as_datatype(exchange_call, view, options.route);
  // On a GPU, regions that follow one another may yet be separate allocations.
  const bool is_reached =
      location &&
      serves_as(location->memory, for_cpu ? Memory::host : comm.capabilities().gpu_staging) &&
      (for_cpu || regions.regions.size() == 1);
  // Small fields are better off in one message than in place.
  const bool is_worth_a_message = options.fields == 1 || view.size() >= best_chunk_bytes;
  return is_direct || (is_reached && (is_dense(view) || takes_datatype) && is_worth_a_message);
}

ChunkProposal ExchangePlan::propose(const CommState& comm, const PeerRegions& regions,
                                    bool receiving) const {
  ChunkProposal proposal{regions.bytes()};
  const std::int64_t bytes = Checked{exchange_call}.multiply(proposal.field_bytes, options.fields);
  // A plan that cannot be compiled must fail before the agreement.
  for (const Placed& run : regions.runs) require_whole_view(exchange_call, run.layout);
  if (regions.peer == comm.rank()) return proposal;

  const bool for_cpu = is_for_cpu(comm, location);
  const Backend::Capabilities& best = comm.capabilities();
  std::int64_t tiled_bytes = 0;
  for (const Placed& run : regions.runs) {
    if (expects_host_data_ && !run.has_indices())
      tiled_bytes = std::max(tiled_bytes, tiled_chunk_bytes(run.layout));
  }
  proposal.best_chunk_bytes =
      for_cpu ? std::max(best.host_chunk_bytes, tiled_bytes) : best.gpu_chunk_bytes;
  proposal.best_fragment_bytes = std::max(best_fragment_bytes(bytes), tiled_bytes);
  proposal.is_direct = options.route == Route::datatype;
  proposal.convertible = convertible_type(regions).value_or(Basic::byte);
  const bool combines = receiving && options.op != Op::replace;
  proposal.element_bytes = whole_element_bytes(regions, combines);
  proposal.prefers_in_place =
      !combines && prefers_in_place(comm, regions, proposal.best_chunk_bytes);

  const std::int64_t streams = count_streams(comm.rank());
  proposal.max_chunk_bytes = proposal.is_direct ? std::numeric_limits<std::int64_t>::max()
                                                : chunk_limit(options.max_scratch_bytes, streams);
  if (proposal.max_chunk_bytes > 0) return proposal;
  fail(ErrorCode::invalid_argument, "Exchange: max_scratch_bytes is ", options.max_scratch_bytes,
       ", but each of the ", streams, " streams to and from peers needs at least ",
       tuning::depth * tuning::chunk_alignment);
}

std::int64_t ExchangePlan::count_streams(int rank) const {
  return std::ssize(outward.peers()) + std::ssize(inward.peers()) -
         (outward.find(rank) != nullptr ? 1 : 0) - (inward.find(rank) != nullptr ? 1 : 0);
}

// The cap pays for the shared memory first. If too little is then left for the chunks that may
// still be needed, the Exchange does without.
void ExchangePlan::count_shared_memory(int rank, std::map<int, Proposals>& neighbours) const {
  const auto is_near = [&](const auto& neighbour) {
    return node_peers != nullptr && node_peers->link_to(neighbour.first) != nullptr;
  };
  const bool wants_it = expects_host_data_ && options.route != Route::datatype &&
                        std::ranges::any_of(neighbours, is_near);
  const std::int64_t rest = wants_it ? options.max_scratch_bytes - node_peers->bytes() : 0;
  const std::int64_t limit = rest > 0 ? chunk_limit(rest, count_streams(rank)) : 0;
  const bool has_room = limit >= tuning::least_fragment_bytes;
  for (auto& neighbour : neighbours) {
    for (ChunkProposal* own : {&neighbour.second.own.sends, &neighbour.second.own.receives}) {
      if (has_room) own->max_chunk_bytes = limit;
      if ((!has_room && has_channels_) || !is_near(neighbour)) own->best_fragment_bytes = 0;
    }
  }
}

void ExchangePlan::negotiate(int rank) {
  const auto link = [&](RegionSet& side, int peer, ChunkProposal sender, ChunkProposal receiver) {
    const PeerRegions* const regions = side.find(peer);
    const ChunkProposal& own = &side == &outward ? sender : receiver;
    const std::optional<Basic> wire = negotiate_type(sender, receiver);
    if (wire && wire != own.convertible) side.convert(peer, *wire);
    const bool in_place = own.is_direct || goes_whole(sender, receiver);
    Route route = options.route == Route::packed ? Route::packed : Route::automatic;
    if (in_place && !is_dense(regions->runs[0].layout)) route = Route::datatype;
    Link result{regions, negotiate_chunking(sender, receiver, options.fields), route, {}};
    if (sender.best_fragment_bytes > 0 && receiver.best_fragment_bytes > 0) {
      result.fragments =
          negotiate_fragments(sender, receiver, options.fields, node_peers->slot_bytes());
    }
    return result;
  };
  for (const auto& [peer, proposals] : neighbours_) {
    const auto& [own, other] = proposals;
    if (other.fields != own.fields) {
      fail(ErrorCode::mismatch, "Exchange: rank ", rank, " has ", own.fields, " fields, but rank ",
           peer, " has ", other.fields);
    }
    if (outward.find(peer) != nullptr)
      sends.push_back(link(outward, peer, own.sends, other.receives));
    if (inward.find(peer) != nullptr)
      receives.push_back(link(inward, peer, other.sends, own.receives));
  }
  if (const PeerRegions* to = outward.find(rank)) plan_own_moves(*to, *inward.find(rank));
}

void ExchangePlan::plan_own_moves(const PeerRegions& sent, const PeerRegions& received) {
  if (pattern.arrays) return pair_own_regions(sent.regions, received.regions);
  const Placed& all = sent.runs[0];
  if (options.op == Op::replace) {
    own_moves.emplace_back(all, received.runs[0]);
    return;
  }
  // The regions may overlap, so each is a move of its own.
  const std::optional<Basic> converted = convertible_type(sent);
  std::int64_t offset = 0;
  for (const Placed& region : received.regions) {
    const std::int64_t bytes =
        converted ? elements_of(region.layout) * Type(*converted).size() : region.layout.size();
    const Type part = slice(ViewAccess::element(all.layout), offset, bytes);
    own_moves.emplace_back(Placed{unbound_view(part), all.offset_bytes}, region);
    offset += bytes;
  }
}

// The CPU is fastest between two tensors, whereas on a GPU each move would be a launch.
void ExchangePlan::pair_own_regions(std::span<const Placed> sent,
                                    std::span<const Placed> received) {
  const bool joins = !expects_host_data_ && options.op == Op::replace;
  for (std::size_t first = 0, count = 1; first < sent.size(); first += count) {
    count = 1;
    while (joins && first + count < sent.size() && sent[first].can_join(sent[first + count]) &&
           received[first].can_join(received[first + count]))
      ++count;
    own_moves.emplace_back(joined(sent.subspan(first, count)),
                           joined(received.subspan(first, count)));
  }
}

}  // namespace dtpack::detail
