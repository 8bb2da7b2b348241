#include "nccl/running_vote.hpp"

#include <cstring>
#include <sstream>
#include <string>

#include "base/quietly.hpp"
#include "comm/signature_hash.hpp"
#include "device/runtime.hpp"

namespace dtpack::nccl {
namespace {

/// Odd, so that no product with it loses a bit. It differs from call to call, so that two calls
/// made in the wrong order do not cancel.
std::uint64_t weight_of(std::int64_t call) {
  std::uint64_t hash = static_cast<std::uint64_t>(call) * 0x9e3779b97f4a7c15U;
  hash = (hash ^ (hash >> 32U)) * 0xd6e8feb86659fd93U;
  return (hash ^ (hash >> 32U)) | 1U;
}

}  // namespace

RunningVote::RunningVote(const Link& link, int rank, int ranks)
    : link_(link),
      rank_(static_cast<std::uint64_t>(rank)),
      ranks_(static_cast<std::uint64_t>(ranks)),
      pinned_(slots * sizeof(Ballot), Memory::pinned, link.side),
      on_gpu_(sizeof(Ballot), Memory::device, link.side),
      sent_to_(ranks_),
      received_from_(ranks_) {
  last_use_.record(link_.side);
}

// The buffers are released when the side stream has passed, so that must follow the last sum.
RunningVote::~RunningVote() {
  if (last_summed_ == 0 || last_use_.is_lost()) return;
  const device::DeviceGuard guard(link_.gpu, std::nothrow);
  if (!detail::quietly([&] { last_use_.hold_back(link_.side); }))
    detail::quietly([&] { last_use_.synchronize(); });
}

void RunningVote::add(std::string_view call, const detail::Vote& vote, Stream stream,
                      bool at_once) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t weight = weight_of(++last_call_);
  running_ +=
      {.calls = vote.calls * weight, .forms = vote.forms * weight, .shapes = vote.shapes * weight};
  if (!at_once && last_call_ > first_calls && last_call_ - last_summed_ < calls_per_sum) return;

  const device::DeviceGuard guard(link_.gpu);
  if (device::is_capturing(stream)) {
    if (!at_once) return;
    const device::QueuedScratch of_graph(sizeof(Ballot), Memory::device, stream);
    device::clear(of_graph.data(), sizeof(Ballot), stream);
    return all_reduce(call, of_graph.data(), stream);
  }

  last_summed_ = last_call_;
  last_use_.hold_back(stream);
  try {
    queue_sum(call, stream);
    last_use_.record(stream);
  } catch (...) {
    if (!detail::quietly([&] { last_use_.record(stream); }))
      detail::quietly([&] { link_.communicator.synchronize(call, stream); });
    throw;
  }
  // Forms may differ by right, and then hide the shapes, so those two start afresh. The calls run
  // on, so that the next sum makes up for one from which a rank has abstained.
  running_ = {.calls = running_.calls};
}

void RunningVote::add_refusal(const detail::Vote& vote) noexcept {
  const std::lock_guard lock(mutex_);
  running_.calls += vote.calls * weight_of(last_call_ + 1);
}

void RunningVote::add_messages(std::span<const detail::Chunk> sends,
                               std::span<const detail::Chunk> receives) {
  // A borrowed communicator may carry messages that this Comm has seen only one end of.
  if (!link_.communicator.is_owner()) return;
  const std::lock_guard lock(mutex_);
  for (const detail::Chunk& chunk : sends) {
    const std::uint64_t place = detail::mix(rank_ * ranks_ + chunk.peer, ++sent_to_[chunk.peer]);
    messages_.places += place;
    messages_.sizes += detail::mix(place, chunk.bytes);
  }
  for (const detail::Chunk& chunk : receives) {
    const std::uint64_t place =
        detail::mix(chunk.peer * ranks_ + rank_, ++received_from_[chunk.peer]);
    messages_.places -= place;
    messages_.sizes -= detail::mix(place, chunk.bytes);
  }
}

std::byte* RunningVote::pinned_ballot(std::size_t slot) const {
  return pinned_.data() + slot * sizeof(Ballot);
}

void RunningVote::queue_sum(std::string_view call, Stream stream) {
  if (unread_ == slots) {
    device::clear(on_gpu_.data(), sizeof(Ballot), stream);
    return all_reduce(call, on_gpu_.data(), stream);
  }
  // Starting again at the first slot keeps the events as few as the sums in flight.
  if (unread_ == 0) oldest_ = 0;
  const std::size_t index = (oldest_ + unread_) % slots;
  Slot& slot = ring_[index];
  slot.last_call = last_call_;
  slot.name = call;
  if (!slot.summed) slot.summed.emplace();

  const Ballot ballot{
      .vote = running_, .messages = messages_, .voters = 1, .stamp = weight_of(last_call_)};
  std::memcpy(pinned_ballot(index), &ballot, sizeof ballot);
  copy_to_gpu(pinned_ballot(index), on_gpu_.data(), sizeof ballot, stream);
  all_reduce(call, on_gpu_.data(), stream);
  copy_from_gpu(on_gpu_.data(), pinned_ballot(index), sizeof ballot, stream);
  slot.summed->record(stream);
  ++unread_;
}

void RunningVote::all_reduce(std::string_view call, std::byte* ballot, Stream stream) const {
  link_.communicator.enqueue(call, stream, [&] {
    DTPACK_NCCL_CALL(ncclAllReduce, ballot, ballot, sizeof(Ballot) / sizeof(std::uint64_t),
                     ncclUint64, ncclSum, link_.communicator.get(), stream.handle());
  });
}

void RunningVote::read_finished_sums() {
  const std::lock_guard lock(mutex_);
  while (unread_ > 0 && ring_[oldest_].summed->is_reached()) {
    read(oldest_);
    oldest_ = (oldest_ + 1) % slots;
    --unread_;
  }
}

void RunningVote::read(std::size_t index) {
  const Slot& slot = ring_[index];
  Ballot sum{};
  std::memcpy(&sum, pinned_ballot(index), sizeof sum);
  const bool is_in_step =
      sum.voters > 0 && sum.voters <= ranks_ && sum.stamp == sum.voters * weight_of(slot.last_call);
  // A rank has abstained, or NCCL has failed and left this rank's own ballot.
  if (is_in_step && sum.voters < ranks_) return;
  if (is_in_step && !sum.vote.proves_mismatch()) {
    last_agreed_ = slot.last_call;
    if (sum.messages.places != 0 || sum.messages.sizes == 0) return;
    return link_.communicator.end_in_mismatch(
        "a message and its receive differed in size before this Comm's collective call " +
        std::to_string(slot.last_call) + ", so what has been received may be wrong");
  }

  std::ostringstream text;
  text.exceptions(std::ios::badbit);
  text << "the ranks disagreed in ";
  if (last_agreed_ + 1 == slot.last_call) {
    text << "this Comm's collective call " << slot.last_call << ", which here was " << slot.name;
  } else {
    text << "one of this Comm's collective calls " << last_agreed_ + 1 << " to " << slot.last_call
         << ", of which the last here was " << slot.name;
  }
  text << ", so the results since then may be wrong; checked mode (DTPACK_CHECK=1) names the "
          "argument";
  link_.communicator.end_in_mismatch(text.str());
}

}  // namespace dtpack::nccl
