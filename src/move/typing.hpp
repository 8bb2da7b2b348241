// Which basic types an op, a conversion or atomics can be applied to.
#pragma once

#include <optional>
#include <string_view>

#include "dtpack/move.hpp"

namespace dtpack::detail {

/// The one basic type of a view that holds data. Refuses a mix, naming two of its types.
[[nodiscard]] Basic single_type(std::string_view call, const char* role, const View& view);

[[nodiscard]] bool is_convertible(Basic type);
void require_convertible(std::string_view call, Basic type);

/// For weights and for what they multiply. `what` leads up to the type's name in the message.
Basic require_real(std::string_view call, const char* what, std::optional<Basic> type);

/// Refuses an op that `type` does not have, or does not have where the move runs.
void require_op(std::string_view call, Op op, Basic type, bool on_device);

/// Refuses a destination whose elements are not aligned integers or reals.
void require_atomics(std::string_view call, const View& destination, Basic type, bool on_device);

/// Refuses a window whose edge, `position` bytes into data of `type`, splits an element.
void require_whole_elements(std::string_view call, std::int64_t position, Basic type);

}  // namespace dtpack::detail
