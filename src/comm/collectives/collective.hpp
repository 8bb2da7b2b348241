#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "comm/collectives/agreement.hpp"
#include "comm/collectives/route_change.hpp"
#include "comm/collectives/shards.hpp"
#include "comm/placement.hpp"
#include "comm/schedule/pipeline.hpp"
#include "move/staged_view.hpp"

namespace dtpack::detail {

struct CallOptions {
  Stream stream{};
  bool checked = false;
  bool is_async = false;
  bool always_agrees = false;
};

/// The schedule of one collective call, with what all their plans share.
///
/// A *plan* checks this rank's arguments, states them in the claim, takes its memory, packs its
/// sources, calls `agree`, and then adds the steps that send and write. If the plan throws, the
/// rank takes part in the agreement only, so that all ranks throw.
class Collective final : public Schedule {
 public:
  Collective(CommState& comm, std::string_view call, const CallOptions& options);

  /// Runs `plan(collective)`, and then the collective: to its end, or if it `is_async` as far as it
  /// goes without waiting for another rank.
  template <class Plan>
  static Request run(CommState& comm, std::string_view call, const CallOptions& options,
                     const Plan& plan) {
    auto collective = make_schedule<Collective>(comm, call, options);
    collective->build([&] {
      comm.raise_dropped_failure(call);
      plan(*collective);
    });
    return start(std::move(collective));
  }

  /// The same for set-up, which blocks, and agrees whatever the Comm's options.
  template <class Plan>
  static void run_with_agreement(CommState& comm, std::string_view call, const Plan& plan) {
    static_cast<void>(run(comm, call, {.always_agrees = true}, plan));
  }

  [[nodiscard]] Claim& claim() { return claim_; }
  [[nodiscard]] StreamLibrary* library() const { return comm().stream_library(); }
  [[nodiscard]] bool is_async() const { return options_.is_async; }
  [[nodiscard]] bool agrees_first() const { return agrees_; }

  /// Finds the placement and checks the views. The lists then last as long as the steps need them,
  /// and so do their run-time indices.
  void take_views(Views& sources, Views& destinations);
  /// Whether run-time indices may make two of those destinations share bytes.
  [[nodiscard]] bool destinations_may_overlap() const { return destinations_may_overlap_; }
  /// A list that lasts as long as the schedule.
  [[nodiscard]] Views keep(std::vector<View> views) {
    return make<std::vector<View>>(std::move(views));
  }

  /// A view for each rank, of views that it has taken. `role` names them in messages.
  [[nodiscard]] Views cut(const char* role, const Sharded& data);
  /// Claims that all ranks cut their data alike.
  void claim_cut(const Sharded& data);

  /// Calls `rest(views)` for the rest of the plan. Tensors that are dense in another order than
  /// their own, such as channels_last, are given as they lie. If the vote shows that some rank's
  /// lie otherwise, `rest` is called again with the true views.
  void in_storage_order(Views views, std::function<void(Views)> rest);

  /// Adds the agreement, where there is one. No step before it may write a view or send its data.
  void agree();
  /// The same together with a small reduction, which has this rank's terms by then.
  void agree_with(SmallReduction& small);
  [[nodiscard]] SmallReduction& make_small_reduction(const Reduction& reduction,
                                                     std::int64_t count) {
    return make<SmallReduction>(*this, votes_beside_data(), reduction, count);
  }
  /// After the agreement: the sum of the ranks' tallies.
  [[nodiscard]] std::uint64_t tallies() const { return votes_->orders; }

  /// Some views as one array. If that takes a buffer, it has one.
  [[nodiscard]] const StagedView& stage(Views views, const StagingOptions& options);
  /// The options for an array that the backend takes.
  [[nodiscard]] StagingOptions for_backend(bool must_stage = false) const {
    return {.memory = staging_memory(placement(), comm()),
            .must_stage = must_stage,
            .in_order = destinations_may_overlap_};
  }
  [[nodiscard]] Array array_of(const StagedView& staged) const {
    return {staged.data(), staged.size(), placement().stream};
  }

  /// One view for one peer, in a step where no rank has more than `peers`. It is not empty.
  [[nodiscard]] PeerData peer_data(int peer, const View& view, int peers,
                                   std::int64_t element_bytes = 1) const {
    return {peer, {view}, standard_chunking(comm(), peers, view.size(), element_bytes)};
  }
  /// The same for each other rank whose view is not empty.
  [[nodiscard]] std::vector<PeerData> for_other_ranks(Views views,
                                                      std::int64_t element_bytes = 1) const;

  /// Unpacks all of `destination` from `packed`, which lies in `memory`.
  void unpack(std::byte* packed, Memory memory, const View& destination) const;

 private:
  template <class Plan>
  void build(const Plan& plan) {
    try {
      add_all_or_none(plan);
      guard_.reset();
    } catch (...) {
      guard_.reset();
      refuse(std::current_exception());
    }
  }
  /// Over a stream, data goes where the host cannot read a vote.
  [[nodiscard]] bool votes_beside_data() const { return agrees_ && library() == nullptr; }
  /// Where the ranks do not agree first, it throws `cause`.
  void refuse(std::exception_ptr cause);
  [[nodiscard]] static Request start(std::unique_ptr<Collective, DropOperation> collective);
  void plan_again_in_own_order();
  void after_failure() noexcept override;

  CallOptions options_;
  Tags& tags_;
  RouteChange* route_change_ = nullptr;
  bool agrees_;
  bool votes_only_on_options_ = false;  ///< Until it starts, a refusal then stays local.
  Claim claim_{arena()};
  const ShortVote* votes_ = nullptr;
  std::optional<device::DeviceGuard> guard_;  ///< While it is planned.
  bool has_storage_order_ = false;            ///< Whether any rank may have claimed one.
  bool destinations_may_overlap_ = false;
  std::function<void()> in_own_order_;
};

/// Refuses a root that is not a rank, and claims any other.
void take_root(Collective& call, int root);

}  // namespace dtpack::detail
