// A schedule is the steps of one collective, Exchange or fence on one rank: moves, rounds of
// messages and library calls, in order. It is built first, which sends nothing and takes all the
// memory that it needs, and is then polled to its end as any other operation.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "comm/comm_state.hpp"
#include "comm/shared_memory/node_peers.hpp"
#include "device/queued_scratch.hpp"
#include "move/placement.hpp"

namespace dtpack::detail {

class Schedule;

/// What one rank sends. A transfer in chunks counts as one round, and as one message for each peer.
struct Traffic {
  std::int64_t rounds = 0;
  std::int64_t messages = 0;
  std::int64_t bytes = 0;
};

class Step {
 public:
  virtual ~Step() = default;

  /// Does what needs no waiting, and says whether the step is done. It may then run again.
  virtual bool advance(Schedule& schedule) = 0;
  virtual void count(Traffic& /*traffic*/) const {}

 private:
  friend Schedule;
  Step* next_ = nullptr;
};

/// What a step's messages hold, which decides their way.
enum class Contents : std::uint8_t {
  data,     ///< It lies in the backend's staging memory, and follows the schedule's kernels.
  records,  ///< They lie in pageable memory, and the host reads them in the next step.
  vote,     ///< With data beside it, which follows the kernels. The host can read both.
};

/// Refuses a message of another size than expected, which happens only if the ranks do not agree
/// first.
void require_size(std::string_view call, const Chunk& expected, std::int64_t bytes);

/// It owns its steps, their scratch memory and whatever else `make` has made, until no send reads
/// them any more. Over a StreamLibrary its first poll queues it whole.
class Schedule : public Operation {
 public:
  Schedule(CommState& comm, std::string_view call, int tag = 0);
  ~Schedule() override;

  [[nodiscard]] int rank() const { return comm().rank(); }
  [[nodiscard]] int ranks() const { return comm().size(); }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  /// Where its moves run. It comes before the steps that move data.
  void place(const Placement& placement);

  /// Sends to `peers`, which may be null, through shared memory. Data goes that way only once both
  /// ends know that neither has it on a GPU: from the start if none has a GPU, or by `share_data`.
  void route_through(NodePeers* peers);
  void share_data() { shares_data_ = peers_ != nullptr; }
  [[nodiscard]] NodePeers* node_peers() const { return peers_; }

  // Building it. A step that adds steps while it runs puts them right after itself.

  template <class Object, class... Arguments>
  Object& make(Arguments&&... arguments) {
    auto* const owned = new (arena_.allocate(sizeof(Owned<Object>), alignof(Owned<Object>)))
        Owned<Object>(std::forward<Arguments>(arguments)...);
    owned->older = std::exchange(newest_, owned);
    return owned->object;
  }
  [[nodiscard]] std::pmr::memory_resource* arena() { return &arena_; }
  /// Aligned memory of any kind, from the pool.
  [[nodiscard]] std::byte* scratch(std::int64_t bytes, Memory memory);

  /// For a step that this has made.
  void add(Step& step);
  /// Local work: a move, or a call of a StreamLibrary.
  template <class Work>
  void then(Work work) {
    add(make<Local<Work>>(std::move(work)));
  }
  /// Removes the steps that come after the one that runs.
  void drop_later_steps();
  /// Runs `build`, and if that throws removes the steps that it has added.
  template <class Build>
  void add_all_or_none(const Build& build) {
    Step** const start = end_;
    Step* const after = *start;
    try {
      build();
    } catch (...) {
      *(end_ = start) = after;
      throw;
    }
  }

  /// Makes the memory that its pipelines take turns with at least so large.
  void reserve_chunks(std::int64_t bytes, Memory memory);

  // Running it again, once it is over.

  void clear_steps();
  /// `stream` replaces the placement's.
  void rewind(Stream stream);

  // For the steps.

  [[nodiscard]] int tag() const { return tag_; }
  /// The way to `peer`, unless that is the channel.
  [[nodiscard]] SharedLink* link_to(int peer, Contents contents = Contents::data) const {
    const bool shares = contents == Contents::data ? shares_data_ : peers_ != nullptr;
    return shares ? peers_->link_to(peer) : nullptr;
  }
  [[nodiscard]] Channel& channel(Contents contents = Contents::data);
  [[nodiscard]] std::byte* chunk_memory() const { return chunks_ ? chunks_->data() : nullptr; }
  /// Throws an error at a point where nothing is in flight, and which the peers do not wait beyond.
  [[noreturn]] void end_in_step(const std::exception_ptr& error);
  /// Whether it has failed otherwise, so that some of its messages may still arrive.
  [[nodiscard]] bool is_out_of_step() const { return is_out_of_step_; }
  /// For a collective after which the ranks' calls cannot be trusted to pair up.
  void refuse_later_collectives() noexcept {
    if (tags_ != nullptr) tags_->note_abandoned();
  }

  [[nodiscard]] Traffic traffic() const;

 protected:
  /// Gives it the communicator's next tag.
  void take_tag(Tags& tags);
  virtual void after_failure() noexcept {}

 private:
  struct OwnedBase {
    virtual ~OwnedBase() = default;
    OwnedBase* older = nullptr;
  };
  template <class Object>
  struct Owned final : OwnedBase {
    template <class... Arguments>
    explicit Owned(Arguments&&... arguments) : object(std::forward<Arguments>(arguments)...) {}
    Object object;
  };
  template <class Work>
  struct Local final : Step {
    explicit Local(Work&& its_work) : work(std::move(its_work)) {}
    bool advance(Schedule& /*schedule*/) override { return work(), true; }
    Work work;
  };

  [[nodiscard]] std::optional<Status> poll() final;
  void while_waiting_for_links();
  void require_pollable() const final;
  void abandon() noexcept final;
  /// One that was never polled, because building it failed, has nothing to wait for.
  [[nodiscard]] bool cancel() noexcept final { return !has_begun_; }
  [[nodiscard]] bool is_sending() noexcept final;
  /// Where the stream carries the transfers, memory goes back to the pool in its order.
  [[nodiscard]] std::optional<Stream> releasing_stream() const;

  int tag_;
  Tags* tags_ = nullptr;  ///< Set for a collective.
  Placement placement_;
  std::unique_ptr<Channel> channel_;
  std::unique_ptr<Channel> host_channel_;
  NodePeers* peers_ = nullptr;
  bool shares_data_ = false;
  std::int64_t idle_polls_ = 0;
  bool has_begun_ = false;
  bool is_open_ = false;
  bool is_ending_in_step_ = false;
  bool is_out_of_step_ = false;

  Step* first_ = nullptr;
  Step** current_ = &first_;
  Step** end_ = &first_;  ///< Where the next step is added.

  std::int64_t chunk_bytes_ = 0;
  Memory chunk_kind_ = Memory::host;
  std::optional<device::QueuedScratch> chunks_;
  OwnedBase* newest_ = nullptr;
  /// Enough for most small calls, whose time would otherwise go on the heap.
  std::array<std::byte, 2048> own_bytes_;
  std::pmr::monotonic_buffer_resource arena_{own_bytes_.data(), own_bytes_.size()};
  std::pmr::vector<std::optional<device::QueuedScratch>*> scratch_{&arena_};
};

template <class Kind = Schedule, class... Arguments>
[[nodiscard]] std::unique_ptr<Kind, DropOperation> make_schedule(Arguments&&... arguments) {
  return std::unique_ptr<Kind, DropOperation>(new Kind(std::forward<Arguments>(arguments)...));
}

/// That of a collective's steps as they now stand. It runs none of them.
[[nodiscard]] Traffic traffic_of(const Request& request);

}  // namespace dtpack::detail
