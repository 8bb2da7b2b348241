#include "comm/links/message.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "base/fail.hpp"
#include "comm/message_length.hpp"
#include "comm/placement.hpp"
#include "device/streams.hpp"
#include "move/check.hpp"
#include "type/basic_info.hpp"

namespace dtpack::detail {
namespace {

/// What a message's first fragment begins with. Its size keeps the data aligned.
struct MessageHeader {
  std::int64_t length;
  std::int64_t type;  ///< A `Basic`, or else -1.
};
constexpr std::int64_t header_bytes = sizeof(MessageHeader);

MessageHeader header_of(const SharedLink::Fragment& first) {
  MessageHeader header{};
  std::memcpy(&header, first.bytes.data(), sizeof header);
  return header;
}

/// The views' one basic type. Types of one byte do not count, since they may hold packed data.
std::optional<Basic> type_to_compare(Views views) {
  std::optional<Basic> common;
  for (const View& view : views) {
    const std::optional<Basic> basic = ViewAccess::element(view).basic();
    if (!basic || Type(*basic).size() == 1) return std::nullopt;
    if (common && matching_type(*common) != matching_type(*basic)) return std::nullopt;
    common = basic;
  }
  return common;
}

bool has_counted_indices(const View& view) {
  const Selection* const selection = ViewAccess::selection(view);
  return selection != nullptr && selection->count;
}

}  // namespace

void MessageOrder::enter(const Envelope& envelope, const void* message) {
  const std::lock_guard lock(mutex_);
  turns_[envelope].waiting.push_back(message);
}

bool MessageOrder::may_begin(std::string_view call, const Envelope& envelope, const void* message) {
  const std::lock_guard lock(mutex_);
  Turns& turns = turns_.at(envelope);
  if (turns.waiting.front() != message) return false;
  const auto [direction, peer, own_tag] = envelope;
  const int tag = PeerLinks::tag_of_message(own_tag);
  if (turns.is_halfway && direction == Direction::pack)
    turns.is_halfway = !links_.try_send(call, peer, tag, 0, false, [](std::byte* /*place*/) {});
  const auto drop = [&](const SharedLink::Fragment& fragment) {
    turns.is_halfway = fragment.is_continued;
    return true;
  };
  while (turns.is_halfway) {
    if (direction == Direction::pack || !links_.try_receive(call, peer, tag, drop)) return false;
  }
  return true;
}

void MessageOrder::leave(const Envelope& envelope, const void* message, bool is_halfway) noexcept {
  const std::lock_guard lock(mutex_);
  const auto place = turns_.find(envelope);
  Turns& turns = place->second;
  turns.waiting.erase(std::ranges::find(turns.waiting, message));
  if (is_halfway) turns.is_halfway = true;
  if (turns.waiting.empty() && !turns.is_halfway) turns_.erase(place);
}

std::optional<std::int64_t> MessageOrder::peek(std::string_view call, int peer, int tag) {
  std::optional<std::int64_t> length;
  const Envelope envelope{Direction::unpack, peer, tag};
  const auto leave_turn = [&](const void* own) { leave(envelope, own, false); };
  enter(envelope, &length);
  const std::unique_ptr<const void, decltype(leave_turn)> turn(&length, leave_turn);
  if (!may_begin(call, envelope, &length)) return std::nullopt;
  links_.try_receive(call, peer, PeerLinks::tag_of_message(tag),
                     [&](const SharedLink::Fragment& first) {
                       length = header_of(first).length;
                       return false;
                     });
  return length;
}

LinkMessage::LinkMessage(MessageOrder& order, const CommState& comm, std::string_view call,
                         Direction direction, Views views, int peer, const MessageOptions& options,
                         bool outlasts_call)
    : order_(order),
      call_(call),
      direction_(direction),
      views_(views.begin(), views.end()),
      peer_(peer),
      tag_(options.tag),
      is_partial_(options.partial) {
  std::erase_if(views_, [](const View& view) { return view.size() == 0; });
  type_ = type_to_compare(views_);
  BackendPlacementFinder finder(comm, call, options.stream, options.checked);
  for (const View& view : views_) finder.add(is_send() ? "source" : "destination", view);
  const Placement placement = finder.find();
  const device::DeviceGuard guard = placement.enter();
  placement.wait_if_on_cpu();
  for (const View& view : views_) {
    // A plan that cannot be compiled must fail now, not after its message has been taken.
    static_cast<void>(plan_of(node_of(ViewAccess::element(view))));
    is_send() ? check_source(call, view, placement) : check_destination(call, view, placement);
  }

  const bool has_buffer = placement.gpu || options.route == Route::packed ||
                          std::ranges::any_of(views_, has_counted_indices);
  staged_.emplace(views_, placement,
                  StagingOptions{.memory = staging_memory(placement, comm),
                                 .must_stage = has_buffer,
                                 .in_order = !is_send() && may_overlap_through_indices(views_)});
  if (has_buffer) staged_->allocate(StagedView::Release::at_once);
  if (has_buffer && is_send()) {
    const device::WaitOnFailure before_the_buffer_goes(placement.kernels());
    staged_->pack();
    placement.wait();
  } else if (outlasts_call) {
    staged_->keep_indices(call);
  }
}

void LinkMessage::start() {
  order_.enter(envelope(), this);
  is_waiting_ = true;
}

void LinkMessage::leave() noexcept {
  if (std::exchange(is_waiting_, false)) order_.leave(envelope(), this, has_begun());
}

void LinkMessage::copy(ByteRange window, std::byte* place) const {
  if (window.length == 0) return;
  std::byte* const array = staged_->data();
  if (array == nullptr) {
    staged_->move(direction_, window, place);
  } else if (is_send()) {
    std::memcpy(place, array + window.offset, window.length);
  } else {
    std::memcpy(array + window.offset, place, window.length);
  }
}

bool LinkMessage::move_fragment() {
  if (!is_waiting_ || (!has_begun() && !order_.may_begin(call_, envelope(), this))) return false;
  if (!(is_send() ? send_fragment() : receive_fragment())) return false;
  if (!is_waiting_) order_.leave(envelope(), this, false);
  return true;
}

bool LinkMessage::send_fragment() {
  PeerLinks& links = order_.links();
  const std::int64_t length = staged_->size();
  const std::int64_t field = has_begun() ? 0 : header_bytes;
  const std::int64_t bytes = std::min(length - moved_, links.fragment_bytes(peer_, length) - field);
  const bool is_continued = moved_ + bytes < length;
  const auto fill = [&](std::byte* place) {
    const MessageHeader header{length, type_ ? static_cast<std::int64_t>(*type_) : -1};
    std::memcpy(place, &header, field);
    copy({moved_, bytes}, place + field);
  };
  const auto number = links.try_send(call_, peer_, PeerLinks::tag_of_message(tag_), field + bytes,
                                     is_continued, fill);
  if (!number) return false;
  last_fragment_ = *number;
  length_ = length;
  moved_ += bytes;
  is_waiting_ = is_continued;
  return true;
}

bool LinkMessage::receive_fragment() {
  const auto take = [&](const SharedLink::Fragment& fragment) {
    const std::span<std::byte> data = fragment.bytes.subspan(has_begun() ? 0 : header_bytes);
    if (!has_begun()) {
      const auto [length, type] = header_of(fragment);
      if (type_ && type >= 0 && matching_type(static_cast<Basic>(type)) != matching_type(*type_))
        other_type_ = static_cast<Basic>(type);
      is_refused_ = other_type_ || !takes_message(views_, staged_->size(), is_partial_, length);
      length_ = length;
    }
    if (!is_refused_) copy({moved_, std::ssize(data)}, data.data());
    moved_ += std::ssize(data);
    is_waiting_ = fragment.is_continued;
    return true;
  };
  return order_.links().try_receive(call_, peer_, PeerLinks::tag_of_message(tag_), take);
}

bool LinkMessage::has_moved_all() {
  return !is_waiting_ && order_.links().has_sent(call_, peer_, last_fragment_);
}

Status LinkMessage::finish() {
  const Status status{peer_, tag_, moved_};
  if (moved_ != length_) {
    fail(ErrorCode::aborted, call_, ": rank ", peer_, " has abandoned its message with tag ", tag_,
         " after ", moved_, " bytes");
  }
  if (other_type_ && type_) {
    fail(ErrorCode::mismatch, call_, ": the message from rank ", peer_, " with tag ", tag_,
         " holds ", name(*other_type_), ", but the destination ", name(*type_));
  }
  if (is_refused_) refuse_message(call_, views_, staged_->size(), is_partial_, status);
  if (!is_send() && staged_->is_staged() && staged_->data() != nullptr && moved_ > 0) {
    const device::DeviceGuard guard = placement().enter();
    const device::WaitOnFailure before_the_buffer_goes(placement().kernels());
    staged_->unpack(moved_);
    placement().wait();
  }
  return status;
}

}  // namespace dtpack::detail
