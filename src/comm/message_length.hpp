// Which lengths of message a receive takes. A message is plain bytes, so its length is all that can
// show that its two ends disagree.
#pragma once

#include <cstdint>
#include <string_view>

#include "dtpack/comm.hpp"

namespace dtpack::detail {

/// Whether the first `bytes` of the views, which hold more, are whole basic elements.
[[nodiscard]] bool ends_between_elements(Views views, std::int64_t bytes);

/// Whether views of `size` bytes take a message of `bytes`. `partial` is the receive's option.
[[nodiscard]] inline bool takes_message(Views views, std::int64_t size, bool partial,
                                        std::int64_t bytes) {
  return bytes == size || (partial && bytes < size && ends_between_elements(views, bytes));
}

/// Throws `truncated` or `mismatch`, for a message that they do not take. The length of an overlong
/// one need not be exact.
[[noreturn]] void refuse_message(std::string_view call, Views views, std::int64_t size,
                                 bool partial, const Status& message);

}  // namespace dtpack::detail
