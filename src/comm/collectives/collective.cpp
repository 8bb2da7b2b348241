#include "comm/collectives/collective.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/quietly.hpp"
#include "comm/queued_operation.hpp"
#include "comm/refusal.hpp"
#include "device/transfer.hpp"

namespace dtpack::detail {
namespace {

/// For a tensor that is dense only in another order of its dimensions: a hash of that order.
std::optional<std::uint64_t> storage_order_of(const View& view) {
  std::int64_t dense_bytes = ViewAccess::scalar_bytes(view);
  if (view.size() == 0 || dense_bytes == 0 || is_dense(view)) return std::nullopt;
  const auto dimensions = ViewAccess::dimensions(view);
  std::vector<std::size_t> inner_first(dimensions.size());
  std::iota(inner_first.begin(), inner_first.end(), 0);
  std::erase_if(inner_first, [&](std::size_t d) { return dimensions[d].count == 1; });
  std::ranges::sort(inner_first, {}, [&](std::size_t d) { return dimensions[d].stride_bytes; });
  std::uint64_t hash = 0;
  for (const std::size_t d : inner_first) {
    if (dimensions[d].stride_bytes != dense_bytes) return std::nullopt;
    dense_bytes *= dimensions[d].count;
    hash = mix(mix(hash, d), dimensions[d].count);
  }
  return hash;
}

View as_it_lies(const View& view) {
  const device::Location location = ViewAccess::location(view);
  return {view.writable() ? Pointer(ViewAccess::pointer(view, 0)) : Pointer(view.data()),
          ViewAccess::element(view),
          view.size() / ViewAccess::scalar_bytes(view),
          {.memory = location.memory, .device = location.device}};
}

}  // namespace

Collective::Collective(CommState& comm, std::string_view call, const CallOptions& options)
    : Schedule(comm, call), options_(options), tags_(comm.begin_collective(call)) {
  claim_.aborts = tags_.aborts();
  options_.checked = options.checked || checked_by_environment();
  agrees_ =
      options.always_agrees || options_.checked || (comm.options().agree && library() == nullptr);
  if (library() == nullptr && !comm.options().agree) {
    claim_.voting =
        checked_by_environment() ? Claim::Voting::by_environment : Claim::Voting::only_if_checked;
    claim_.tags = &tags_;
    // A rank with `agree` on would wait for a vote, or take data for one.
    votes_only_on_options_ = !agrees_ && !tags_.has_compared_options();
    agrees_ = agrees_ || votes_only_on_options_;
  }
  if (SharedMemoryRoute* const route = comm.backend().shared_memory()) {
    if (route->is_settled(comm.options().shared_memory)) {
      route_through(route->peers());
    } else if (ranks() > 1) {
      route_change_ = &make<RouteChange>(*this, *route, tags_);
      add(*route_change_);
    }
  }
  if (library() == nullptr || !options_.checked) return;
  Placement{library()->gpu(), options.stream}.require_no_capture(
      call, "checked mode must wait for the other ranks");
}

void Collective::take_views(Views& sources, Views& destinations) {
  place(check_views(comm(), call(), options_.stream, options_.checked, sources, destinations));
  require_unused(comm(), call(), sources, destinations);
  guard_.emplace(placement().gpu.value_or(-1));
  destinations_may_overlap_ = may_overlap_through_indices(destinations);
  if (library() != nullptr) return;
  for (Views* views : {&sources, &destinations}) {
    // An upload that fails must do so before the agreement.
    for (const View& view : *views) {
      if (!placement().gpu || view.size() == 0) continue;
      device::prepare(node_of(ViewAccess::element(view)), ViewAccess::selection(view) != nullptr);
    }
    if (!is_async() || views->empty()) continue;
    *views = keep(
        with_kept_indices(call(), *views, placement(), make<std::vector<device::QueuedScratch>>()));
  }
  if (is_async()) views_in_use().set(call(), sources, destinations);
}

Views Collective::cut(const char* role, const Sharded& data) {
  if (data.shards != nullptr)
    return keep(cut_into_shards(call(), role, data.views[0], *data.shards, ranks()));
  if (std::ssize(data.views) == ranks()) return data.views;
  detail::fail(ErrorCode::invalid_argument, call(), ": the ", role, " is a list of ",
               data.views.size(), ", but there are ", ranks(), " ranks, and it needs one for each");
}

void Collective::claim_cut(const Sharded& data) {
  if (data.shards == nullptr) return;
  claim_.cuts.push_back({ViewAccess::dimensions(data.views[0]).size(), data.shards->dimension});
}

void Collective::in_storage_order(Views views, std::function<void(Views)> rest) {
  has_storage_order_ = agrees_;
  std::vector<View> reordered;
  std::int64_t before = 0;
  for (const View& view : views) {
    // Below this a staging copy costs less than a second vote would, if the ranks' orders differed.
    const bool is_worth_it = agrees_ && view.size() >= tuning::storage_order_min_bytes;
    if (const auto order = is_worth_it ? storage_order_of(view) : std::nullopt) {
      if (reordered.empty()) reordered.assign(views.begin(), views.end());
      reordered[&view - views.data()] = as_it_lies(view);
      claim_.order = mix(mix(claim_.order, before), *order);
    }
    before += elements_of(view);
  }
  if (reordered.empty()) return rest(views);
  rest(keep(std::move(reordered)));
  in_own_order_ = [views, rest = std::move(rest)] { rest(views); };
}

void Collective::agree() {
  if (agrees_) votes_ = &add_agreement(*this, claim_);
  if (std::exchange(has_storage_order_, false)) {
    then([this] {
      if (votes_->orders != 0) plan_again_in_own_order();
    });
  }
  if (!agrees_ && library() != nullptr && comm().options().agree) {
    then([this] {
      library()->record_call(call(), claim_.vote(call(), rank(), ranks()), placement().stream,
                             false);
    });
  }
}

// All ranks vote again, since planning may fail.
void Collective::plan_again_in_own_order() {
  claim_.order = 0;
  if (!in_own_order_) return agree();
  drop_later_steps();
  build(in_own_order_);
}

void Collective::agree_with(SmallReduction& small) {
  if (votes_beside_data()) return add_agreement(*this, claim_, small);
  agree();
  small.add_steps();
}

void Collective::refuse(std::exception_ptr cause) {
  claim_.refusal = std::move(cause);
  if (!agrees_ || votes_only_on_options_) {
    if (library() != nullptr && comm().options().agree)
      library()->record_refusal(claim_.vote(call(), rank(), ranks()));
    std::rethrow_exception(claim_.refusal);
  }
  // What the plan has queued must not outlast the call, and the vote needs no GPU.
  if (placement().gpu && library() == nullptr) quietly([&] { placement().wait(); });
  place({});
  views_in_use().set(call(), {}, {});
  add_agreement(*this, claim_);
}

Request Collective::start(std::unique_ptr<Collective, DropOperation> collective) {
  // No vote can follow, and the refusal may be the dropped failure that says why.
  if (collective->claim_.refusal && collective->tags_.is_out_of_step())
    std::rethrow_exception(collective->claim_.refusal);
  if (collective->route_change_ != nullptr) collective->route_change_->enter();
  collective->take_tag(collective->tags_);
  collective->votes_only_on_options_ = false;
  if (collective->claim_.tags != nullptr) collective->tags_.set_compared_options(true);
  const StreamLibrary* const library = collective->library();
  if (collective->is_async() && library == nullptr) {
    collective->advance();
    return CommAccess::request(std::move(collective));
  }
  collective->wait();
  if (!collective->is_async()) return {};
  const device::DeviceGuard guard(library->gpu());
  return CommAccess::request(
      queued_operation(collective->comm(), collective->call(), collective->placement().stream));
}

void Collective::after_failure() noexcept {
  if (route_change_ != nullptr) route_change_->leave();
}

const StagedView& Collective::stage(Views views, const StagingOptions& options) {
  auto& staged = make<StagedView>(views, placement(), options);
  if (staged.is_staged()) staged.use(scratch(staged.size(), options.memory));
  return staged;
}

std::vector<PeerData> Collective::for_other_ranks(Views views, std::int64_t element_bytes) const {
  std::vector<PeerData> all;
  // Each rank begins with its successor, so that they do not all start on the same one.
  for (int step = 1; step < ranks(); ++step) {
    const int peer = (rank() + step) % ranks();
    if (views[peer].size() > 0) all.push_back(peer_data(peer, views[peer], ranks(), element_bytes));
  }
  return all;
}

void Collective::unpack(std::byte* packed, Memory memory, const View& destination) const {
  StagedView(destination, placement(), {.memory = memory, .must_stage = true})
      .move(Direction::unpack, {0, destination.size()}, packed);
}

void take_root(Collective& call, int root) {
  if (root < 0 || root >= call.ranks()) {
    fail(ErrorCode::invalid_argument, call.call(), ": root ", root, " is not one of ", call.ranks(),
         " ranks");
  }
  call.claim().root = root;
}

Request refuse_collective(const Comm& comm, std::string_view call, std::exception_ptr cause,
                          bool checked) {
  return Collective::run(CommAccess::state(comm), call, {.checked = checked, .is_async = true},
                         [&](Collective&) { std::rethrow_exception(std::move(cause)); });
}

}  // namespace dtpack::detail
