#include "dtpack/exchange.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "comm/collectives/agreement.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "comm/exchange/plan.hpp"
#include "comm/moved_from.hpp"
#include "comm/queued_operation.hpp"
#include "comm/refusal.hpp"
#include "comm/schedule/pipeline.hpp"
#include "comm/unbound_view.hpp"
#include "move/check.hpp"
#include "move/fast_path.hpp"

namespace dtpack {

using detail::fail;

/// A plan, and one schedule that is bound to the fields of its last run.
///
/// Overlap between what is sent and what is received shows only at `start`, on the rank that has
/// it. The first run therefore begins with a vote where it can, so that all ranks throw. Later runs
/// cannot afford one, so there a rank that refuses sends empty chunks, and the ranks that receive
/// them throw.
class Exchange::State {
 public:
  State(const Comm& comm, List<Region> sends, List<Region> receives, const ExchangeOptions& options)
      : handle_(comm),
        comm_(detail::CommAccess::state(comm)),
        plan_(comm_, sends, receives, options),
        tells_refusals_(comm_.options().agree && comm_.stream_library() == nullptr) {
    // One sum counts both the ranks that stand apart and those that could not have the tag.
    constexpr std::uint64_t tag_in_use = std::uint64_t{1} << 32;
    const auto try_set_up = [&]() -> std::uint64_t {
      tag_ = comm_.begin_collective(call).try_lease(call);
      if (!tag_) return tag_in_use;
      prepare();
      return plan_.is_tied_in(comm_.rank()) ? 0 : 1;
    };
    std::uint64_t loose_ranks = sum_over_ranks(comm_, call, [&] {
      sends_.assign(sends.begin(), sends.end());
      receives_.assign(receives.begin(), receives.end());
      plan_.negotiate(comm_.rank());
      return try_set_up();
    });
    while (loose_ranks >= tag_in_use) loose_ranks = sum_over_ranks(comm_, call, try_set_up);
    // A vote waits for every rank. In a pipeline, or in separate groups, some may start it only
    // after others have finished, and a rank without regions never.
    must_vote_ = tells_refusals_ && loose_ranks == 0 && comm_.size() > 1;
  }

  [[nodiscard]] Exchange reversed(Op op) const {
    ExchangeOptions options = plan_.options;
    options.op = op;
    return {handle_, receives_, sends_, options};
  }

  void start(std::span<const void* const> sources, std::span<void* const> destinations,
             Stream stream) {
    require_startable();
    detail::Placement placement;
    try {
      placement = take_fields(sources, destinations, stream);
      require_unused(comm_, schedule_->views_in_use());
      if (must_vote_ || has_other_steps_) list_steps();
    } catch (...) {
      refuse(std::current_exception());
    }
    schedule_->rewind(placement.stream);
    is_running_ = true;
    if (end_on_stream_) {
      noting_failure([&] { schedule_->wait(); });
      is_running_ = false;
      const device::DeviceGuard guard = placement.enter();
      end_on_stream_->record(placement.stream);
      is_running_ = has_been_queued_ = true;
    } else if (schedule_->advance() && schedule_->is_out_of_step()) {
      wait({});
    } else {
      schedule_->enlist();
    }
  }

  void wait(const WaitOptions& options) {
    if (failure_) std::rethrow_exception(failure_);
    if (has_been_queued_) {
      end_on_stream_->wait(options);
    } else if (is_running_) {
      noting_failure([&] { schedule_->wait(options); });
    }
    is_running_ = false;
  }

  bool test() {
    if (failure_) std::rethrow_exception(failure_);
    bool is_done = true;
    if (has_been_queued_) {
      is_done = end_on_stream_->test().has_value();
    } else if (is_running_) {
      noting_failure([&] { is_done = schedule_->test().has_value(); });
    }
    is_running_ = is_running_ && !is_done;
    return is_done;
  }

  void require_startable() const {
    if (failure_) std::rethrow_exception(failure_);
    comm_.require_usable(call);
    comm_.backend().require_healthy(call);
    if (!is_running_) return;
    fail(ErrorCode::invalid_argument, "Exchange: it was started again before it was waited for");
  }

  /// Takes this rank's place in a run, tells the others, and throws `cause`.
  [[noreturn]] void refuse(const std::exception_ptr& cause) {
    if (!tells_refusals_) std::rethrow_exception(cause);
    const auto refusal = new_schedule();
    if (must_vote_) {
      auto& claim = refusal->make<detail::Claim>(refusal->arena());
      claim.refusal = cause;
      add_agreement(*refusal, claim);
    } else {
      add_empty_run(*refusal);
    }
    try {
      refusal->wait();
    } catch (...) {
      refusal->fail(nullptr);
      if (refusal->is_out_of_step()) failure_ = std::current_exception();
      throw;
    }
    std::rethrow_exception(cause);
  }

  void disown() noexcept { schedule_->disown(); }

  void abandon() noexcept {
    if (!is_running_ || has_been_queued_) return;
    schedule_->fail(nullptr);
    detail::quietly([&] { wait({}); });
  }

 private:
  static constexpr std::string_view call = "Exchange";

  [[nodiscard]] std::unique_ptr<detail::Schedule, detail::DropOperation> new_schedule() const {
    auto schedule = detail::make_schedule(comm_, call, *tag_);
    // Set-up has settled each stream's route.
    schedule->route_through(plan_.node_peers);
    schedule->share_data();
    return schedule;
  }

  /// A failure that leaves the ranks out of step spoils it. A timeout leaves the run in flight.
  template <class Work>
  void noting_failure(const Work& work) {
    try {
      work();
    } catch (...) {
      if (schedule_->is_enlisted()) throw;
      is_running_ = false;
      if (schedule_->is_out_of_step()) failure_ = std::current_exception();
      throw;
    }
  }

  detail::Placement take_fields(std::span<const void* const> sources,
                                std::span<void* const> destinations, Stream stream) {
    const bool is_bound_to_host =
        is_bound_ && plan_.is_location_certain && plan_.location->memory == Memory::host;
    const bool has_same_fields = is_bound_ && std::ranges::equal(sources, sources_) &&
                                 std::ranges::equal(destinations, destinations_);
    detail::Placement placement;
    if (is_bound_to_host && has_same_fields) return placement;
    const device::Location location = locate(sources, destinations, stream, placement);
    if (!has_same_fields || location.memory != location_.memory ||
        location.device != location_.device || placement.gpu != schedule_->placement().gpu) {
      bind(sources, destinations, location, placement);
    }
    placement.wait_if_on_cpu();
    return placement;
  }

  void list_steps() {
    has_other_steps_ = true;
    schedule_->clear_steps();
    if (must_vote_) {
      add_agreement(*schedule_, schedule_->make<detail::Claim>(schedule_->arena()));
      schedule_->then([this] { must_vote_ = false; });
    }
    // With an op, a rank's own regions come before its peers' whatever the backend.
    if (plan_.options.op != Op::replace) schedule_->then([this] { move_own(); });
    schedule_->add(*pipeline_);
    has_other_steps_ = must_vote_;
  }

  /// Sends an empty message for each chunk, and receives the peers' chunks into scratch memory.
  void add_empty_run(detail::Schedule& schedule) const {
    auto& pipeline = schedule.make<detail::Pipeline>(schedule.arena());
    make_peer_data(pipeline.sends(), plan_.sends, {}, {}, Op::replace);
    make_peer_data(pipeline.receives(), plan_.receives, {}, {}, Op::replace);
    pipeline.arrange(schedule);
    schedule.add(pipeline);
  }

  /// Compiles, uploads and allocates now, by binding to fields that are never touched.
  void prepare() {
    schedule_ = new_schedule();
    pipeline_ = &schedule_->make<detail::Pipeline>(schedule_->arena());
    if (plan_.options.op == Op::replace && !plan_.own_moves.empty())
      pipeline_->meanwhile = [this] { move_own(); };
    const std::optional<int> gpu = gpu_of(comm_);
    if (!plan_.location && !gpu) return;
    const device::Location location =
        plan_.location.value_or(device::Location{Memory::device, gpu.value_or(-1)});
    detail::Placement placement;
    if (gpu || detail::is_device_memory(location.memory)) {
      placement = {gpu ? *gpu : device::current_device(), Stream(nullptr)};
    }
    const device::DeviceGuard guard = placement.enter();
    if (gpu) end_on_stream_.reset(new detail::QueuedOperation(comm_, call));

    const std::vector fields(plan_.options.fields, reinterpret_cast<void*>(detail::somewhere));
    make_views(fields, fields, location);
    const auto prepare_view = [&](const View& view) {
      if (placement.gpu) dtpack::prepare(view);
    };
    for (const auto* peers : {&pipeline_->sends(), &pipeline_->receives()}) {
      for (const detail::PeerData& data : *peers) std::ranges::for_each(data.views, prepare_view);
    }
    for (const auto& [source, destination] : own_views_) {
      prepare_view(source);
      prepare_view(destination);
    }
    schedule_->place(placement);
    pipeline_->arrange(*schedule_);
  }

  /// Checks the lists of pointers, and finds their memory and the placement.
  device::Location locate(std::span<const void* const> sources, std::span<void* const> destinations,
                          Stream stream, detail::Placement& placement) const {
    const device::Location told =
        plan_.is_location_certain ? *plan_.location : device::Location{Memory::detect};
    detail::BackendPlacementFinder finder(comm_, call, stream, plan_.options.checked);
    std::optional<device::Location> found;
    const auto add = [&](const char* role, const detail::RegionSet& side, const auto& fields) {
      if (side.empty()) return;
      if (std::ssize(fields) != plan_.options.fields) {
        fail(ErrorCode::invalid_argument, "Exchange: it was set up for ", plan_.options.fields,
             " fields, but was given ", fields.size(), ' ', role, " pointers");
      }
      for (const void* field : fields) {
        const View span = side.span_at(field, {.memory = told.memory, .device = told.device});
        finder.add(role, span);
        // Kernels reach every kind that can be mixed, but only device memory stands in for scratch.
        if (found && found->memory != span.memory()) {
          const bool on_gpu =
              detail::is_device_memory(found->memory) || detail::is_device_memory(span.memory());
          found = device::Location{on_gpu ? Memory::managed : Memory::host};
        } else {
          found = detail::ViewAccess::location(span);
        }
      }
    };
    add("source", plan_.outward, sources);
    add("destination", plan_.inward, destinations);
    placement = finder.find();
    if (placement.gpu && plan_.options.route == Route::datatype) {
      fail(ErrorCode::unsupported,
           "Exchange: the datatype route is for host memory, and the fields are on a device");
    }
    return found.value_or(device::Location{});
  }

  void bind(std::span<const void* const> sources, std::span<void* const> destinations,
            device::Location location, const detail::Placement& placement) {
    plan_.require_apart(sources, destinations);
    if (!plan_.location) plan_.require_op_available(placement.gpu.has_value());
    is_bound_ = false;
    make_views(sources, destinations, location);
    for (const auto* peers : {&pipeline_->sends(), &pipeline_->receives()}) {
      // Set-up has checked the layouts, which leaves checked mode's look at the memory.
      for (const detail::PeerData& data : *peers) {
        for (const View& view : data.views) check_source(call, view, placement);
      }
    }
    for (const auto& [source, destination] : own_views_) {
      own_moves_.push_back(detail::check_copy(call, source, destination, plan_.options.op,
                                              {.stream = placement.kernels().value_or(Stream())}));
    }
    list_views();
    schedule_->place(placement);
    pipeline_->arrange(*schedule_);
    sources_.assign(sources.begin(), sources.end());
    destinations_.assign(destinations.begin(), destinations.end());
    location_ = location;
    is_bound_ = true;
  }

  void make_views(std::span<const void* const> sources, std::span<const void* const> destinations,
                  device::Location location) {
    make_peer_data(pipeline_->sends(), plan_.sends, sources, location, Op::replace);
    make_peer_data(pipeline_->receives(), plan_.receives, destinations, location, plan_.options.op);
    own_moves_.clear();
    own_views_.clear();
    for (int field = 0; field < plan_.options.fields; ++field) {
      for (const auto& [from, to] : plan_.own_moves) {
        own_views_.emplace_back(from.at(sources[field], location),
                                to.at(destinations[field], location));
      }
    }
  }

  void list_views() {
    const auto list = [](std::vector<View>& all, const std::vector<detail::PeerData>& peers) {
      all.clear();
      for (const detail::PeerData& data : peers)
        all.insert(all.end(), data.views.begin(), data.views.end());
    };
    list(read_views_, pipeline_->sends());
    list(written_views_, pipeline_->receives());
    for (const auto& [source, destination] : own_views_) {
      read_views_.push_back(source);
      written_views_.push_back(destination);
    }
    schedule_->views_in_use().set(call, read_views_, written_views_);
  }

  static void make_peer_data(std::vector<detail::PeerData>& peers,
                             const std::vector<detail::ExchangePlan::Link>& links,
                             std::span<const void* const> fields, device::Location location,
                             Op op) {
    peers.resize(links.size());
    for (std::size_t i = 0; i < links.size(); ++i) {
      const detail::PeerRegions& regions = *links[i].regions;
      std::vector<View> views = std::move(peers[i].views);
      views.clear();
      // With an op the regions may overlap, so they are not one layout.
      const auto parts =
          op == Op::replace ? std::span(&regions.whole, 1) : std::span(regions.regions);
      for (const void* field : fields) {
        for (const detail::Placed& part : parts) views.push_back(part.at(field, location));
      }
      peers[i] = {regions.peer, std::move(views), links[i].chunking, {.op = op}, links[i].route};
      peers[i].fragments = links[i].fragments;
      peers[i].may_share = links[i].fragments.has_value();
      // Even if they were one allocation now, the same addresses might be two at a later start.
      if (regions.regions.size() > 1 && location.memory == Memory::device)
        peers[i].route = Route::packed;
    }
  }

  void move_own() {
    for (detail::Move& move : own_moves_) {
      move.placement = schedule_->placement();
      if (!detail::try_copy(*move.views.only(), *move.destination, plan_.options.op,
                            {.disjoint = true}))
        detail::run(move);
    }
  }

  Comm handle_;
  detail::CommState& comm_;
  std::vector<Region> sends_;
  std::vector<Region> receives_;
  detail::ExchangePlan plan_;
  detail::Tags::Lease tag_;
  bool tells_refusals_;
  bool must_vote_ = false;
  bool has_other_steps_ = true;  ///< Than those of a run without a vote.

  bool is_bound_ = false;
  std::vector<const void*> sources_;
  std::vector<void*> destinations_;
  device::Location location_;
  /// What this rank sends itself, and the moves between those views.
  std::vector<std::pair<View, View>> own_views_;
  std::vector<detail::Move> own_moves_;
  std::vector<View> read_views_;
  std::vector<View> written_views_;

  bool is_running_ = false;
  bool has_been_queued_ = false;
  std::exception_ptr failure_;
  std::unique_ptr<detail::QueuedOperation, detail::DropOperation> end_on_stream_;
  detail::Pipeline* pipeline_ = nullptr;
  /// It is the last, since dropping it may finish a run, which uses the rest.
  std::unique_ptr<detail::Schedule, detail::DropOperation> schedule_;
};

Exchange::Exchange(const Comm& comm, List<Region> sends, List<Region> receives,
                   const ExchangeOptions& options)
    : state_(std::make_unique<State>(comm, sends, receives, options)) {}
Exchange::Exchange(Exchange&& other) noexcept = default;
Exchange& Exchange::operator=(Exchange&& other) noexcept = default;
Exchange::~Exchange() = default;

Exchange Exchange::reversed(Op op) const {
  return detail::require_state("Exchange", state_).reversed(op);
}

void Exchange::start(List<const void*> sources, List<void*> destinations,
                     const StartOptions& options) {
  detail::require_state("Exchange", state_).start(sources, destinations, options.stream);
}

void Exchange::start(List<void*> fields, const StartOptions& options) {
  detail::require_state("Exchange", state_).start(fields, fields, options.stream);
}

void Exchange::wait(const WaitOptions& options) {
  detail::require_state("Exchange", state_).wait(options);
}

bool Exchange::test() { return detail::require_state("Exchange", state_).test(); }

void detail::ExchangeAccess::refuse_start(Exchange& exchange, const std::exception_ptr& cause) {
  Exchange::State& state = require_state("Exchange", exchange.state_);
  state.require_startable();
  state.refuse(cause);
}

void detail::ExchangeAccess::disown(Exchange& exchange) noexcept {
  if (exchange.state_) exchange.state_->disown();
}

void detail::ExchangeAccess::abandon(Exchange& exchange) noexcept {
  if (exchange.state_) exchange.state_->abandon();
}

}  // namespace dtpack
