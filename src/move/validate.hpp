#pragma once

#include <cstdint>
#include <string_view>

#include "dtpack/move.hpp"
#include "plan/transfer.hpp"
#include "type/node.hpp"

namespace dtpack::detail {

/// Whether `DTPACK_CHECK=1` is set. The environment is read once.
[[nodiscard]] bool checked_by_environment();

/// Compiles the type's plan, and does the part of `require_destination` that is done once per type.
/// @returns whether that proves that the type overlaps itself.
bool examine_type(const Node& node);

/// Refuses a view that is read-only or overlaps itself: where a cheap test proves it, or exactly
/// if `checked`. Messages start with `call`.
void require_destination(std::string_view call, const View& view, bool checked);

/// Refuses a transfer whose packed buffer shares bytes with the layout, which `view` holds. The two
/// may interleave. Unless `checked`, it looks at a bounded number of blocks.
void require_separate(std::string_view call, const Transfer& transfer, const View& view,
                      bool checked);

/// `window` with its length resolved. Refuses one that reaches outside `size` packed bytes.
[[nodiscard]] ByteRange resolve_window(std::string_view call, ByteRange window, std::int64_t size);

}  // namespace dtpack::detail
