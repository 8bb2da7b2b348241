#include "comm/message_length.hpp"

#include <optional>
#include <string>

#include "base/fail.hpp"
#include "inspect/seek.hpp"
#include "view/view_access.hpp"

namespace dtpack::detail {
namespace {

/// The basic type of the element that a message of `bytes` would split.
std::optional<Basic> split_element(Views views, std::int64_t bytes) {
  for (const View& view : views) {
    if (bytes == 0) break;
    if (bytes >= view.size()) {
      bytes -= view.size();
      continue;
    }
    // A view's packed bytes are repetitions of its element type.
    const Type& type = ViewAccess::element(view);
    const Element last = element_at(type, bytes - 1, Measure::bytes);
    const Element next = element_at(type, bytes, Measure::bytes);
    if (last.index == next.index) return last.basic;
    break;
  }
  return std::nullopt;
}

}  // namespace

bool ends_between_elements(Views views, std::int64_t bytes) { return !split_element(views, bytes); }

void refuse_message(std::string_view call, Views views, std::int64_t size, bool partial,
                    const Status& message) {
  const std::string subject = std::string(call) + ": the message from rank " +
                              std::to_string(message.peer) + " with tag " +
                              std::to_string(message.tag);
  if (message.bytes > size)
    fail(ErrorCode::truncated, subject, " is longer than the destination's ", size, " bytes");
  if (const std::optional<Basic> split = split_element(views, message.bytes); split && partial) {
    fail(ErrorCode::mismatch, subject, " has ", message.bytes,
         " bytes, which end inside an element of ", Type(*split),
         ", so it was sent as another type");
  }
  fail(ErrorCode::mismatch, subject, " has ", message.bytes, " bytes, but the destination has ",
       size, "; the option partial takes a shorter one");
}

}  // namespace dtpack::detail
