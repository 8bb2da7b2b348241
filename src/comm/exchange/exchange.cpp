#include "dtpack/exchange.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "comm/collectives/agreement.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "comm/exchange/bound_views.hpp"
#include "comm/exchange/location_finder.hpp"
#include "comm/exchange/separation.hpp"
#include "comm/moved_from.hpp"
#include "comm/queued_operation.hpp"
#include "comm/refusal.hpp"
#include "comm/unbound_view.hpp"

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
  State(const Comm& comm, const detail::MakePattern& make, const ExchangeOptions& options)
      : handle_(comm),
        comm_(detail::CommAccess::state(comm)),
        plan_(comm_, make, options),
        separation_(plan_.outward, plan_.inward, options.op != Op::replace),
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
    return detail::ExchangeAccess::make(handle_, [&] { return plan_.pattern.reversed(); }, options);
  }

  void start(std::span<const void* const> sources, std::span<void* const> destinations,
             Stream stream) {
    start([&] {
      return plan_.pattern.arrays ? take_pointers(sources, destinations, stream)
                                  : take_fields(sources, destinations, stream);
    });
  }

  void start_as_planned(Stream stream) {
    start([&] {
      if (is_bound_as_planned_) return detail::Placement();
      const detail::PlannedArrays& planned = planned_arrays();
      const detail::Placement placement = take_views(planned.sources, planned.destinations, stream);
      is_bound_as_planned_ = is_pageable_ && !plan_.has_indices;
      return placement;
    });
  }

  void start_with(Views sources, Views destinations, Stream stream) {
    start([&] {
      planned_arrays().require_fit(sources, destinations, plan_.options.op);
      return take_views(sources, destinations, stream);
    });
  }

  /// `take_arrays` binds the schedule, and returns the run's placement.
  template <class Take>
  void start(const Take& take_arrays) {
    require_startable();
    detail::Placement placement;
    try {
      placement = take_arrays();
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
  using Phase = detail::BoundViews::Phase;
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

  [[nodiscard]] const detail::PlannedArrays& planned_arrays() const {
    if (plan_.pattern.arrays) return *plan_.pattern.arrays;
    fail(ErrorCode::invalid_argument,
         "Exchange: it was set up from regions, so each start takes a pointer for each field");
  }

  detail::Placement take_fields(std::span<const void* const> sources,
                                std::span<void* const> destinations, Stream stream) {
    const bool is_told_host = plan_.is_location_certain && plan_.location->memory == Memory::host;
    if (is_told_host && is_bound_to(sources, destinations)) return {};
    const device::Location told =
        plan_.is_location_certain ? *plan_.location : device::Location{Memory::detect};
    detail::LocationFinder finder(comm_, stream, plan_.options.checked);
    const auto add = [&](const char* role, const detail::RegionSet& side, const auto& fields) {
      if (side.empty()) return;
      if (std::ssize(fields) != plan_.options.fields) {
        fail(ErrorCode::invalid_argument, "Exchange: it was set up for ", plan_.options.fields,
             " fields, but was given ", fields.size(), ' ', role, " pointers");
      }
      for (const void* field : fields)
        finder.add(role, side.span_at(field, {.memory = told.memory, .device = told.device}));
    };
    add("source", plan_.outward, sources);
    add("destination", plan_.inward, destinations);
    const detail::Placement placement = finder.placement();
    if (placement.gpu && plan_.options.route == Route::datatype) {
      fail(ErrorCode::unsupported,
           "Exchange: the datatype route is for host memory, and the fields are on a device");
    }
    if (!is_bound_to(sources, destinations, finder.location(), placement))
      bind(sources, destinations, finder.location(), placement);
    placement.wait_if_on_cpu();
    return placement;
  }

  /// The planned views at other pointers.
  detail::Placement take_pointers(std::span<const void* const> sources,
                                  std::span<void* const> destinations, Stream stream) {
    const auto moved = [](const char* role, std::vector<View> views, const auto& pointers) {
      if (pointers.size() != views.size()) {
        fail(ErrorCode::invalid_argument, "Exchange: it was planned for ", views.size(), ' ', role,
             "s, but was given ", pointers.size(), " pointers");
      }
      for (std::size_t i = 0; i < views.size(); ++i) {
        views[i] = detail::ViewAccess::rebase(views[i], pointers[i]);
        detail::require_addressable(call, views[i]);
      }
      return views;
    };
    const std::vector<View> read = moved("source", planned_arrays().sources, sources);
    const std::vector<View> written =
        moved("destination", planned_arrays().destinations, destinations);
    planned_arrays().require_fit(read, written, plan_.options.op);
    return take_views(read, written, stream);
  }

  detail::Placement take_views(Views sources, Views destinations, Stream stream) {
    is_bound_as_planned_ = false;
    detail::LocationFinder finder(comm_, stream, plan_.options.checked);
    finder.add(sources, destinations);
    const detail::Placement placement = finder.placement();
    is_pageable_ = finder.is_all_pageable();
    placement.wait_if_on_cpu();
    const std::vector<void*> read = pointers_of(sources);
    const std::vector<void*> written = pointers_of(destinations);
    if (plan_.has_indices) {
      keep_indices(sources, destinations, placement);
    } else if (is_bound_to(read, written, finder.location(), placement)) {
      return placement;
    }
    bind(read, written, finder.location(), placement);
    return placement;
  }

  static std::vector<void*> pointers_of(Views views) {
    std::vector<void*> pointers;
    pointers.reserve(views.size());
    for (const View& view : views) pointers.push_back(const_cast<void*>(view.data()));
    return pointers;
  }

  /// Unless the whole run is queued at its start, the caller's indices could change under it.
  void keep_indices(Views sources, Views destinations, const detail::Placement& placement) {
    is_bound_ = false;
    for (const Views readers : {sources, destinations})
      detail::require_indices_unwritten(call, readers, destinations);
    index_copies_.clear();
    const auto kept = [&](Views views) {
      return end_on_stream_ ? std::vector(views.begin(), views.end())
                            : with_kept_indices(call, views, placement, index_copies_);
    };
    indexed_sources_ = kept(sources);
    indexed_destinations_ = kept(destinations);
  }

  [[nodiscard]] bool is_bound_to(std::span<const void* const> sources,
                                 std::span<void* const> destinations) const {
    return is_bound_ && std::ranges::equal(sources, sources_) &&
           std::ranges::equal(destinations, destinations_);
  }
  [[nodiscard]] bool is_bound_to(std::span<const void* const> sources,
                                 std::span<void* const> destinations, device::Location location,
                                 const detail::Placement& placement) const {
    return is_bound_to(sources, destinations) && location.memory == location_.memory &&
           location.device == location_.device && placement.gpu == schedule_->placement().gpu;
  }

  void list_steps() {
    has_other_steps_ = true;
    schedule_->clear_steps();
    if (must_vote_) {
      add_agreement(*schedule_, schedule_->make<detail::Claim>(schedule_->arena()));
      schedule_->then([this] { must_vote_ = false; });
    }
    add_own_moves(Phase::before);
    // With an op, a rank's own regions come before its peers' whatever the backend.
    if (plan_.options.op != Op::replace) add_own_moves(Phase::beside);
    schedule_->add(*pipeline_);
    add_own_moves(Phase::after);
    has_other_steps_ = must_vote_;
  }

  /// Sends an empty message for each chunk, and receives the peers' chunks into scratch memory.
  void add_empty_run(detail::Schedule& schedule) const {
    auto& pipeline = schedule.make<detail::Pipeline>(schedule.arena());
    detail::BoundViews::place_nothing(plan_, pipeline);
    pipeline.arrange(schedule);
    schedule.add(pipeline);
  }

  /// Compiles, uploads and allocates now, by binding to fields that are never touched.
  void prepare() {
    schedule_ = new_schedule();
    pipeline_ = &schedule_->make<detail::Pipeline>(schedule_->arena());
    views_ = std::make_unique<detail::BoundViews>(plan_, *pipeline_);
    if (plan_.options.op == Op::replace && !plan_.own_moves.empty())
      pipeline_->meanwhile = [this] { move_own(Phase::beside); };
    const std::optional<int> gpu = gpu_of(comm_);
    if (!plan_.location && !gpu) return;
    const device::Location location =
        plan_.location.value_or(device::Location{Memory::device, gpu.value_or(-1)});
    detail::Placement placement;
    if (gpu || detail::is_device_memory(location.memory)) {
      const bool is_held = location.memory == Memory::device && location.device >= 0;
      placement = {gpu ? *gpu : (is_held ? location.device : device::current_device()),
                   Stream(nullptr)};
    }
    const device::DeviceGuard guard = placement.enter();
    if (gpu) end_on_stream_.reset(new detail::QueuedOperation(comm_, call));

    std::vector sources(plan_.options.fields, reinterpret_cast<void*>(detail::somewhere));
    std::vector destinations = sources;
    if (const std::optional<detail::PlannedArrays>& planned = plan_.pattern.arrays) {
      sources = pointers_of(planned->sources);
      destinations = pointers_of(planned->destinations);
      separation_.require_between(sources, destinations);
    }
    views_->place({sources}, {destinations}, location);
    if (placement.gpu) {
      for (const Views views : {views_->read(), views_->written()})
        std::ranges::for_each(views, [](const View& view) { dtpack::prepare(view); });
    }
    schedule_->place(placement);
    pipeline_->arrange(*schedule_);
  }

  void bind(std::span<const void* const> sources, std::span<void* const> destinations,
            device::Location location, const detail::Placement& placement) {
    separation_.require_between(sources, destinations);
    if (!plan_.location) plan_.require_op_available(placement.gpu.has_value());
    is_bound_ = false;
    const device::DeviceGuard guard = placement.enter();
    views_->place({sources, indexed_sources_}, {destinations, indexed_destinations_}, location);
    views_->check(placement);
    schedule_->views_in_use().set(call, views_->read(), views_->written());
    schedule_->place(placement);
    pipeline_->arrange(*schedule_);
    sources_.assign(sources.begin(), sources.end());
    destinations_.assign(destinations.begin(), destinations.end());
    location_ = location;
    is_bound_ = true;
  }

  void add_own_moves(Phase phase) {
    if (!views_->own_moves(phase).empty()) schedule_->then([this, phase] { move_own(phase); });
  }
  void move_own(Phase phase) { views_->move_own(phase, schedule_->placement()); }

  Comm handle_;
  detail::CommState& comm_;
  detail::ExchangePlan plan_;
  detail::Separation separation_;
  detail::Tags::Lease tag_;
  bool tells_refusals_;
  bool must_vote_ = false;
  bool has_other_steps_ = true;  ///< Than those of a run without a vote.

  bool is_bound_ = false;
  std::vector<const void*> sources_;
  std::vector<void*> destinations_;
  device::Location location_;
  bool is_pageable_ = false;
  bool is_bound_as_planned_ = false;  ///< And nothing is left to check at another start.
  /// The arrays of a plan that has run-time indices, as the run reads those.
  std::vector<View> indexed_sources_;
  std::vector<View> indexed_destinations_;
  std::vector<device::QueuedScratch> index_copies_;
  std::unique_ptr<detail::BoundViews> views_;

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
    : Exchange(detail::ExchangeAccess::make(
          comm,
          [&] {
            return detail::Pattern{detail::place_regions("sends", sends, comm.size()),
                                   detail::place_regions("receives", receives, comm.size())};
          },
          options)) {}
Exchange::Exchange(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}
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

void Exchange::start_as_planned(const StartOptions& options) {
  detail::require_state("Exchange", state_).start_as_planned(options.stream);
}

void Exchange::start_with(Views held, Views wanted, const StartOptions& options) {
  detail::require_state("Exchange", state_).start_with(held, wanted, options.stream);
}

void Exchange::run(const StartOptions& options) {
  start(options);
  wait();
}

void Exchange::run(List<const void*> sources, List<void*> destinations,
                   const StartOptions& options) {
  start(sources, destinations, options);
  wait();
}

void Exchange::run(Views held, Views wanted, const StartOptions& options) {
  start(held, wanted, options);
  wait();
}

void Exchange::wait(const WaitOptions& options) {
  detail::require_state("Exchange", state_).wait(options);
}

bool Exchange::test() { return detail::require_state("Exchange", state_).test(); }

Exchange detail::ExchangeAccess::make(const Comm& comm, const MakePattern& make,
                                      const ExchangeOptions& options) {
  return Exchange(std::make_unique<Exchange::State>(comm, make, options));
}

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
