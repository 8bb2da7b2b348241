// The public moves: the fast path if it applies, and otherwise check and run.
#include <cstring>

#include "device/transfer.hpp"
#include "dtpack/move.hpp"
#include "move/check.hpp"
#include "move/fast_path.hpp"

namespace dtpack {
namespace {

using detail::Direction;
using detail::TypeAccess;
using detail::ViewAccess;
using detail::ViewList;

// These are not inlined, so that the fast path needs no room on the stack for a Move.

[[gnu::noinline]] std::int64_t move_views(Direction direction, std::span<const View> views,
                                          const View& packed, const MoveOptions& options) {
  const detail::Move move = check_packed(direction, ViewList(views), packed, options);
  run_call(direction == Direction::pack ? "pack" : "unpack", move);
  return move.window.length;
}

[[gnu::noinline]] void copy_view(std::string_view call, const View& source, const View& destination,
                                 Op op, const MoveOptions& options) {
  run_call(call, detail::check_copy(call, source, destination, op, options));
}

[[gnu::noinline, gnu::flatten]] std::int64_t pack_any(const View& source, const View& packed,
                                                      const MoveOptions& options) {
  if (detail::try_pack(source, packed, options)) return source.size();
  return move_views(Direction::pack, {&source, 1}, packed, options);
}

[[gnu::noinline, gnu::flatten]] std::int64_t unpack_any(const View& packed, const View& destination,
                                                        const MoveOptions& options) {
  if (detail::try_unpack(packed, destination, options)) return destination.size();
  return move_views(Direction::unpack, {&destination, 1}, packed, options);
}

[[gnu::noinline, gnu::flatten]] std::int64_t copy_any(const View& source, const View& destination,
                                                      const MoveOptions& options) {
  if (!detail::try_copy(source, destination, Op::replace, options))
    copy_view("copy", source, destination, Op::replace, options);
  return source.size();
}

/// What a call falls back on, with its source first.
using Fallback = std::int64_t (*)(const View&, const View&, const MoveOptions&);

template <Direction direction, Fallback fallback>
[[gnu::noinline, gnu::flatten]] std::int64_t move_without_routine(const View& source,
                                                                  const View& destination,
                                                                  const MoveOptions& options) {
  const View& view = direction == Direction::pack ? source : destination;
  const View& packed = direction == Direction::pack ? destination : source;
  if (detail::try_whole<direction>(view, ViewAccess::lowest_pointer(packed), nullptr,
                                   options.disjoint))
    return view.size();
  return fallback(source, destination, options);
}

/// All but the commonest cases leave by a jump, so that this saves hardly a register.
template <Direction direction, Fallback fallback>
std::int64_t start_move(const View& source, const View& destination, const MoveOptions& options) {
  const View& view = direction == Direction::pack ? source : destination;
  const View& packed = direction == Direction::pack ? destination : source;
  if (!detail::is_plainly_simple<direction>(view, packed, options)) [[unlikely]]
    return fallback(source, destination, options);
  if (ViewAccess::known_dense(view) && view.size() <= host::small_line_bytes) {
    std::memcpy(ViewAccess::lowest_pointer(destination), ViewAccess::lowest_pointer(source),
                static_cast<std::size_t>(view.size()));
    return view.size();
  }
  const auto* const routine = detail::TypeRoutine::ready_for<direction>(view);
  if (routine == nullptr)
    return move_without_routine<direction, fallback>(source, destination, options);
  routine->template move<direction>(ViewAccess::address(view, 0),
                                    ViewAccess::lowest_pointer(packed));
  return view.size();
}

}  // namespace

// These are flattened, since behind so many conditions the compiler takes the fast path for rare.

[[gnu::flatten]] std::int64_t pack(const View& source, const View& packed,
                                   const MoveOptions& options) {
  return start_move<Direction::pack, pack_any>(source, packed, options);
}

[[gnu::flatten]] std::int64_t unpack(const View& packed, const View& destination,
                                     const MoveOptions& options) {
  return start_move<Direction::unpack, unpack_any>(packed, destination, options);
}

std::int64_t pack(Views sources, const View& packed, const MoveOptions& options) {
  if (const auto size = detail::try_list<Direction::pack>(sources, packed, options)) return *size;
  return move_views(Direction::pack, sources, packed, options);
}

std::int64_t unpack(const View& packed, Views destinations, const MoveOptions& options) {
  if (const auto size = detail::try_list<Direction::unpack>(destinations, packed, options))
    return *size;
  return move_views(Direction::unpack, destinations, packed, options);
}

[[gnu::flatten]] void copy(const View& source, const View& destination,
                           const MoveOptions& options) {
  const std::optional<Basic> type = TypeAccess::basic(ViewAccess::element(source));
  if (!type || type != TypeAccess::basic(ViewAccess::element(destination)) ||
      source.size() != destination.size()) [[unlikely]] {
    copy_any(source, destination, options);
  } else if (ViewAccess::known_dense(destination)) {
    start_move<Direction::pack, copy_any>(source, destination, options);
  } else {
    start_move<Direction::unpack, copy_any>(source, destination, options);
  }
}

[[gnu::flatten]] void accumulate(const View& origin, const View& target, Op op,
                                 const MoveOptions& options) {
  if (detail::try_copy(origin, target, op, options)) return;
  copy_view("accumulate", origin, target, op, options);
}

void prepare(const View& view) {
  const detail::Node& element = detail::node_of(ViewAccess::element(view));
  detail::TypeRoutine::of(element);
  try {
    if (view.writable()) {
      static_cast<void>(detail::overlaps_itself(element));
      static_cast<void>(detail::self_overlap(view));
    }
  } catch (const Error& error) {
    // A view that is too large to test may still be a source.
    if (error.code() != ErrorCode::limit) throw;
  }
  if (view.memory() == Memory::host) return;
  const device::DeviceGuard guard(detail::holding_device(ViewAccess::location(view)));
  device::prepare(element, ViewAccess::selection(view) != nullptr);
}

void synchronize(Stream stream) {
  if (device_count() == 0) return;
  device::wait_for(stream);
  device::raise_index_fault("synchronize");
}

}  // namespace dtpack
