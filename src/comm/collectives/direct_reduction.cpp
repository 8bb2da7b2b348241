#include "comm/collectives/direct_reduction.hpp"

#include <array>
#include <cstring>

#include "base/quietly.hpp"
#include "comm/collectives/agreement.hpp"
#include "comm/collectives/hypercube.hpp"
#include "comm/shared_memory/route.hpp"
#include "host/combiner.hpp"
#include "move/check.hpp"
#include "move/staged_view.hpp"
#include "type/basic_info.hpp"

namespace dtpack::detail {
namespace {

/// What is small on any number of ranks that send directly, and fits in one fragment.
constexpr std::int64_t most_direct_bytes =
    tuning::small_reduction_round_bytes / tuning::direct_max_ranks;
static_assert(most_direct_bytes + sizeof(ShortVote) <= tuning::least_fragment_bytes);

/// It lives on the stack, since nothing reads what it has sent.
class DirectReduction final : public Schedule, Step {
 public:
  // NOLINTNEXTLINE(*-member-init): the arrays are written before they are read
  DirectReduction(CommState& comm, std::string_view call, NodePeers& peers, const View& data)
      : Schedule(comm, call), staged_(data, {}, {.must_stage = true}) {
    route_through(&peers);
    add(*this);
  }

  void run(Tags& tags, host::DenseKernel combine, std::int64_t count, bool gets_result) {
    combine_ = combine;
    count_ = count;
    votes_ = own_.vote = ShortVote(claim.vote(call(), rank(), ranks()), false);
    staged_.move(Direction::pack, {0, staged_.size()}, own_.terms.data());
    take_tag(tags);
    try {
      wait();
    } catch (...) {
      fail(nullptr);
      throw;
    }
    if (gets_result) staged_.move(Direction::unpack, {0, staged_.size()}, result_.data());
  }

  Claim claim{arena()};

 private:
  struct Message {
    ShortVote vote;
    std::array<std::byte, most_direct_bytes> terms;
  };

  [[nodiscard]] std::int64_t message_bytes() const {
    return std::int64_t{sizeof(ShortVote)} + staged_.size();
  }

  bool advance(Schedule& /*schedule*/) override {
    const auto fill = [&](std::byte* place, bool /*is_cached*/) {
      std::memcpy(place, &own_, message_bytes());
    };
    for (; sent_to_ < ranks(); ++sent_to_) {
      if (sent_to_ != rank() && !link(sent_to_).try_send(tag(), message_bytes(), false, fill))
        return false;
    }
    const auto take = [&](const SharedLink::Fragment& fragment) {
      return add_fragment(fragment), true;
    };
    while (taken_from_ < ranks()) {
      if (taken_from_ == rank()) {
        add_terms(own_.terms.data());
        ++taken_from_;
      } else if (!link(taken_from_).try_receive(tag(), take)) {
        return false;
      }
    }
    if (votes_.doubt != 0) add_comparison(*this, claim);
    return true;
  }

  [[nodiscard]] SharedLink& link(int peer) const { return *link_to(peer, Contents::vote); }

  /// A rank that has made another call may send any size, but begins with its vote.
  void add_fragment(const SharedLink::Fragment& fragment) {
    if (!is_in_message_) {
      ShortVote vote;
      if (fragment.bytes.size() < sizeof vote)
        require_size(call(), {taken_from_, message_bytes()}, std::ssize(fragment.bytes));
      std::memcpy(&vote, fragment.bytes.data(), sizeof vote);
      votes_ += vote;
      if (std::ssize(fragment.bytes) == message_bytes())
        add_terms(fragment.bytes.data() + sizeof vote);
    }
    is_in_message_ = fragment.is_continued;
    if (!is_in_message_) ++taken_from_;
  }

  void add_terms(std::byte* terms) {
    if (taken_from_ > 0) return combine_(result_.data(), terms, count_);
    std::memcpy(result_.data(), terms, staged_.size());
  }

  StagedView staged_;
  host::DenseKernel combine_ = nullptr;
  std::int64_t count_ = 0;
  ShortVote votes_;
  int sent_to_ = 0;
  int taken_from_ = 0;
  bool is_in_message_ = false;
  alignas(16) Message own_;
  alignas(16) std::array<std::byte, most_direct_bytes> result_;
};

bool is_plain_call(const CommState& comm, const View& data, Op op, const ReduceOptions& options) {
  return data.size() > 0 && data.size() <= most_direct_bytes && data.memory() == Memory::host &&
         ViewAccess::selection(data) == nullptr && !options.wire_type && !options.checked &&
         is_environment_unchecked.load(std::memory_order_relaxed) && op != Op::replace &&
         op != Op::no_op && op != Op::avg && comm.options().agree && comm.options().shared_memory &&
         sends_directly(comm.size()) && ViewsInUse::are_all_free() && !comm.has_dropped_failure();
}

}  // namespace

bool try_direct_reduction(CommState& comm, std::string_view call, const View& data,
                          std::optional<int> root, Op op, const ReduceOptions& options) {
  if (!is_plain_call(comm, data, op, options) || root.value_or(0) < 0 || root >= comm.size())
    return false;
  const std::optional<Basic> type = ViewAccess::element(data).basic();
  if (!type) return false;
  const Reduction reduction{op, false, matching_type(*type)};
  const host::Combiner combiner = host::combiner_for(reduction.wire, op);
  if (combiner.dense == nullptr || reduction.partial_type() != reduction.wire) return false;

  Tags& tags = comm.begin_collective(call);
  const SharedMemoryRoute* const route = comm.backend().shared_memory();
  NodePeers* const peers = route != nullptr && route->is_settled(true) ? route->peers() : nullptr;
  if (peers == nullptr || !peers->are_all_ranks()) return false;
  if (!quietly([&] { check_destination(call, data, {}); })) return false;

  DirectReduction direct(comm, call, *peers, data);
  direct.claim.op = op;
  direct.claim.root = root;
  direct.claim.data = {&data, 1};
  direct.claim.wire = reduction.wire;
  direct.claim.aborts = tags.aborts();
  direct.run(tags, combiner.dense, data.size() / combiner.element_bytes,
             root.value_or(comm.rank()) == comm.rank());
  return true;
}

}  // namespace dtpack::detail
