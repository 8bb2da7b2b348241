#include "comm/exchange/plan.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iterator>
#include <limits>
#include <memory_resource>

#include "base/require.hpp"
#include "comm/collectives/collective.hpp"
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

View unbound_view(const Placed& placed, Memory memory = Memory::host) {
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

/// Runs `check` unless `distance` has passed it before.
template <class Check>
void check_once(std::vector<std::uintptr_t>& passed, std::uintptr_t distance, const Check& check) {
  constexpr std::size_t remembered = 256;
  if (std::ranges::find(passed, distance) != passed.end()) return;
  check();
  if (passed.size() < remembered) passed.push_back(distance);
}

}  // namespace

ExchangePlan::ExchangePlan(CommState& comm, List<Region> sent, List<Region> received,
                           const ExchangeOptions& its_options)
    : options(its_options), has_channels_(comm.capabilities().has_channels) {
  Collective::run_with_agreement(comm, exchange_call,
                                 [&](Collective& set_up) { plan_set_up(set_up, sent, received); });
}

// The vote shows that every stream has two ends that match. So each rank knows who its neighbours
// are from its own regions, and talks to no other.
void ExchangePlan::plan_set_up(Collective& set_up, List<Region> sent, List<Region> received) {
  const CommState& comm = set_up.comm();
  options.checked = options.checked || checked_by_environment();
  location = known_location(comm, options.memory);
  is_location_certain = location.has_value();
  outward = RegionSet("sends", sent, comm.size());
  inward = RegionSet("receives", received, comm.size());
  check_own_side(comm);
  // A route that each run chose anew would make every sender wait for its receivers' starts.
  expects_host_data_ = is_for_cpu(comm, location) ||
                       (!location && !gpu_of(comm) && (!has_channels_ || !device::has_context()));

  auto& neighbours = set_up.make<std::map<int, Proposals>>();
  Claim& claim = set_up.claim();
  claim.has_parts = true;
  for (const PeerRegions& to : outward.peers()) {
    claim.sends.push_back({to.peer, &set_up.make<View>(unbound_view(to.whole))});
    neighbours[to.peer].own.sends = propose(comm, to, false);
  }
  for (const PeerRegions& from : inward.peers()) {
    claim.receives.push_back({from.peer, &set_up.make<View>(unbound_view(from.whole))});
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
  const std::vector<View> destinations = inward.unbound_views_at(somewhere);
  for (const View& region : destinations) require_destination(exchange_call, region);
  if (options.op == Op::replace) require_separate_destinations(exchange_call, destinations);
  require_op_available(gpu_of(comm) || (location && is_device_memory(location->memory)));
}

void ExchangePlan::require_op_available(bool on_gpu) const {
  if (options.op == Op::replace) return;
  for (const PeerRegions& regions : inward.peers()) {
    require_op(exchange_call, options.op,
               single_type(exchange_call, "data from one peer", unbound_view(regions.whole)),
               on_gpu);
  }
}

ChunkProposal ExchangePlan::propose(const CommState& comm, const PeerRegions& regions,
                                    bool receiving) const {
  const View view = unbound_view(regions.whole, location ? location->memory : Memory::device);
  static_cast<void>(Checked{exchange_call}.multiply(view.size(), options.fields));
  const bool is_dense_view = is_dense(view);
  ChunkProposal proposal{view.size()};
  if (regions.peer == comm.rank()) return proposal;

  const bool for_cpu = is_for_cpu(comm, location);
  const Backend::Capabilities& best = comm.capabilities();
  proposal.best_chunk_bytes = for_cpu ? best.host_chunk_bytes : best.gpu_chunk_bytes;
  proposal.is_direct = options.route == Route::datatype;
  const std::int64_t tiled_bytes = expects_host_data_ ? tiled_chunk_bytes(view) : 0;
  if (for_cpu) proposal.best_chunk_bytes = std::max(proposal.best_chunk_bytes, tiled_bytes);
  proposal.best_fragment_bytes =
      std::max(best_fragment_bytes(view.size() * options.fields), tiled_bytes);
  const bool takes_datatype = (proposal.is_direct || (for_cpu && !is_dense_view)) &&
                              comm.backend().takes_as_datatype(exchange_call, view, options.route);
  if (receiving && options.op != Op::replace) {
    proposal.element_bytes = Type(single_type(exchange_call, "destination", view)).size();
  } else if (options.route != Route::packed) {
    // On a GPU, regions that follow one another may yet be separate allocations.
    const bool is_reached =
        location && serves_as(location->memory, for_cpu ? Memory::host : best.gpu_staging) &&
        (for_cpu || regions.regions.size() == 1);
    // Small fields are better off in one message than in place.
    const bool is_worth_a_message = options.fields == 1 || view.size() >= proposal.best_chunk_bytes;
    proposal.prefers_in_place =
        proposal.is_direct ||
        (is_reached && (is_dense_view || takes_datatype) && is_worth_a_message);
  }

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
  const auto link = [&](const PeerRegions* regions, const ChunkProposal& sender,
                        const ChunkProposal& receiver, const ChunkProposal& own) {
    const bool in_place = own.is_direct || goes_whole(sender, receiver);
    Route route = options.route == Route::packed ? Route::packed : Route::automatic;
    if (in_place && !is_dense(unbound_view(regions->whole))) route = Route::datatype;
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
    if (const PeerRegions* to = outward.find(peer))
      sends.push_back(link(to, own.sends, other.receives, own.sends));
    if (const PeerRegions* from = inward.find(peer))
      receives.push_back(link(from, other.sends, own.receives, own.receives));
  }
  if (const PeerRegions* to = outward.find(rank)) plan_own_moves(*to, *inward.find(rank));
}

void ExchangePlan::plan_own_moves(const PeerRegions& sent, const PeerRegions& received) {
  if (options.op == Op::replace) {
    own_moves.emplace_back(sent.whole, received.whole);
    return;
  }
  // The regions may overlap, so each is a move of its own.
  std::int64_t offset = 0;
  for (const Placed& region : received.regions) {
    own_moves.emplace_back(
        Placed{slice(sent.whole.type, offset, region.type.size()), sent.whole.offset_bytes},
        region);
    offset += region.type.size();
  }
}

void ExchangePlan::require_apart(std::span<const void* const> sources,
                                 std::span<void* const> destinations) {
  if (inward.empty()) return;
  std::array<std::byte, 1024> stack;  // NOLINT(*-member-init)
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  std::pmr::vector<Field> fields(&arena);
  fields.reserve(sources.size() + destinations.size());
  const auto add = [&](const RegionSet& side, const auto& pointers, bool is_written) {
    if (side.empty()) return;
    const View span = side.span_at(pointers[0], {.memory = Memory::host});
    for (const void* pointer : pointers) {
      fields.push_back({reinterpret_cast<std::uintptr_t>(pointer),
                        ViewAccess::bounds_at(span, pointer), is_written});
    }
  };
  add(outward, sources, false);
  add(inward, destinations, true);
  std::ranges::sort(fields, {}, [](const Field& field) { return field.bounds.begin; });
  for (std::size_t first = 0, next = 0; first < fields.size(); first = next) {
    std::uintptr_t end = fields[next++].bounds.end;
    for (; next < fields.size() && fields[next].bounds.begin < end; ++next)
      end = std::max(end, fields[next].bounds.end);
    const std::span<const Field> group = std::span(fields).subspan(first, next - first);
    std::ssize(group) <= tuning::most_fields_in_pairs ? require_pairs_apart(group)
                                                      : require_all_apart(group);
  }
}

void ExchangePlan::require_pairs_apart(std::span<const Field> fields) {
  for (const Field& written : fields) {
    if (!written.is_written) continue;
    for (const Field& other : fields) {
      if (other.is_written && (options.op != Op::replace || &other >= &written)) continue;
      if (!intersects(written.bounds, other.bounds)) continue;
      const std::uintptr_t distance = other.address - written.address;
      check_once(other.is_written ? safe_between_destinations_ : safe_from_source_, distance,
                 [&] { require_all_apart(std::array{written, other}); });
    }
  }
}

void ExchangePlan::require_all_apart(std::span<const Field> fields) const {
  std::vector<View> read;
  std::vector<View> written;
  for (const Field& field : fields) {
    std::ranges::move((field.is_written ? inward : outward).unbound_views_at(field.address),
                      std::back_inserter(field.is_written ? written : read));
  }
  if (!read.empty()) require_sources_unwritten(exchange_call, read, written);
  // Set-up has compared the regions within one field.
  if (options.op == Op::replace && std::ranges::count(fields, true, &Field::is_written) > 1)
    require_separate_destinations(exchange_call, written);
}

}  // namespace dtpack::detail
