#include "move/check.hpp"

#include "base/require.hpp"
#include "dtpack/inspect.hpp"
#include "move/typing.hpp"
#include "type/basic_info.hpp"
#include "view/indices.hpp"

namespace dtpack::detail {
namespace {

using arithmetic::Operation;

Operation packed_operation(std::string_view call, bool packs, const MoveOptions& options) {
  if (packs && (options.op != Op::replace || options.atomic)) {
    fail(ErrorCode::invalid_argument, "pack: an op or atomics are for unpack and accumulate");
  }
  if (options.weights != nullptr)
    fail(ErrorCode::invalid_argument, call, ": weights are for accumulate");
  if (options.convert && !options.wire_type) {
    fail(ErrorCode::invalid_argument, call,
         ": to convert, give the packed buffer's type as wire_type");
  }
  Operation operation{.op = options.op == Op::no_op ? Op::replace : options.op,
                      .atomic = options.atomic};
  if (!options.wire_type) return operation;
  const Node& wire = node_of(*options.wire_type);
  if (wire.constructor != Constructor::basic) {
    fail(ErrorCode::invalid_argument, call, ": the wire type is a ", name(wire.constructor),
         ", not a basic type");
  }
  operation.converts = true;
  operation.other_type = wire.summary.basic.value();
  require_convertible(call, operation.other_type);
  return operation;
}

/// A packed buffer of wider elements than bytes says what it holds, so that must be so.
void require_holds(std::string_view call, const View& packed, Basic type) {
  const Basic held = ViewAccess::element(packed).basic().value_or(Basic::byte);
  if (Type(held).size() == 1 || matching_type(held) == matching_type(type)) return;
  fail(ErrorCode::invalid_argument, call, ": the packed buffer is an array of ", name(held),
       ", but the move takes it for ", name(type), "; give it as bytes, or set wire_type");
}

void require_equal_signatures(std::string_view call, const View& source, const View& destination) {
  const Type& from = ViewAccess::element(source);
  const Type& to = ViewAccess::element(destination);
  const Match result = match(from, source.size() / from.size(), to, destination.size() / to.size());
  if (!result.sent || !result.received) return;
  const bool could_convert = is_convertible(*result.sent) && is_convertible(*result.received);
  fail(ErrorCode::invalid_argument, call, ": element ", result.common_elements, " is ",
       name(*result.sent), " in the source but ", name(*result.received), " in the destination",
       could_convert ? "; the convert option allows that" : "");
}

/// For two views that hold equally many elements, and some.
Operation copy_operation(std::string_view call, const View& source, const View& destination, Op op,
                         const MoveOptions& options) {
  Operation operation{.op = op == Op::no_op ? Op::replace : op, .atomic = options.atomic};
  const std::optional<Basic> source_type = node_of(ViewAccess::element(source)).summary.basic;
  const std::optional<Basic> destination_type =
      node_of(ViewAccess::element(destination)).summary.basic;
  const bool has_one_type_each = source_type && destination_type;
  if (has_one_type_each && source_type == destination_type) return operation;
  if (operation.is_plain() && !(options.convert && has_one_type_each)) {
    require_equal_signatures(call, source, destination);
    return operation;
  }
  const Basic from = single_type(call, "source", source);
  const Basic to = single_type(call, "destination", destination);
  if (matching_type(from) == matching_type(to)) return operation;
  if (!options.convert) {
    fail(ErrorCode::invalid_argument, call, ": the source holds ", name(from),
         " but the destination ", name(to),
         is_convertible(from) && is_convertible(to) ? "; the convert option allows that" : "");
  }
  require_convertible(call, from);
  require_convertible(call, to);
  operation.converts = true;
  operation.other_type = to;
  return operation;
}

Weights check_weights(std::string_view call, const View& weights, const View& destination, Op op) {
  const Selection* selection = ViewAccess::selection(destination);
  if (op != Op::sum)
    fail(ErrorCode::invalid_argument, call, ": weights are for a sum, not for ", name(op));
  if (selection == nullptr) {
    fail(ErrorCode::invalid_argument, call,
         ": weights go with a destination's run-time indices, and it has none");
  }
  require_real(call, "the destination is ", ViewAccess::element(destination).basic());
  const Basic type = require_real(call, "the weights are ", ViewAccess::element(weights).basic());
  const NumberLine line = number_line(call, "weights", weights, type);
  if (line.count != selection->indices.size()) {
    fail(ErrorCode::invalid_argument, call, ": there are ", line.count, " weights for ",
         selection->indices.size(), " indices");
  }
  if (overlap(weights, destination) != Overlap::none)
    fail(ErrorCode::overlap, call, ": the destination holds the weights that this move reads");
  return {reinterpret_cast<std::uintptr_t>(line.first), line.stride_bytes, type};
}

Placement placement_of(std::string_view call, const PlacementFinder& finder) {
  const Placement placement = finder.find();
  if (placement.gpu && placement.checked) {
    const device::DeviceGuard guard = placement.enter();
    if (device::is_capturing(placement.stream))
      fail(ErrorCode::capture, call, ": checked mode cannot be captured in a CUDA graph");
  }
  return placement;
}

/// The checks that read memory or ask CUDA.
void examine(std::string_view call, const View& view, const Placement& placement,
             IndexChecks checks) {
  checks.kernels = placement.kernels();
  checks.checked = placement.checked;
  if (!placement.gpu || !placement.checked) return require_valid_indices(call, view, checks);
  const device::DeviceGuard guard = placement.enter();
  if (device::locate(ViewAccess::lowest_pointer(view)).memory == Memory::host) {
    fail(ErrorCode::wrong_memory, call,
         ": a pointer that should be within a kernel's reach is to pageable host memory");
  }
  require_valid_indices(call, view, checks);
}

View first_bytes(const View& packed, std::int64_t length) {
  return bytes(ViewAccess::lowest_pointer(packed), length, {.memory = packed.memory()});
}

/// The checks of each view of a pack or unpack by itself.
void check_each(std::string_view call, const Move& move, const View& packed, bool is_disjoint) {
  const bool packs = move.direction == Direction::pack;
  const Operation& operation = move.operation;
  const PreparedViews* prepared = move.views.prepared();
  is_disjoint = is_disjoint || (prepared != nullptr && prepared->none_overlaps_itself);
  const auto check = [&](const View& view) {
    // A plan that cannot be compiled must fail before an earlier view has moved.
    if (move.views.size() > 1) static_cast<void>(plan_of(node_of(ViewAccess::element(view))));
    if (!operation.is_plain()) {
      require_holds(
          call, packed,
          operation.converts ? operation.other_type : single_type(call, "destination", view));
    }
    if (!packs) return check_destination(call, view, move.placement, operation, is_disjoint);
    check_source(call, view, move.placement);
    const Selection* selection = ViewAccess::selection(view);
    if (selection == nullptr || !may_hold_indices(ViewAccess::bounds(packed), *selection)) return;
    const View written = first_bytes(packed, move.window.length);
    require_indices_unwritten(call, {&view, 1}, {&written, 1});
  };
  const bool kinds_suffice = !move.placement.checked && !operation.atomic && (packs || is_disjoint);
  kinds_suffice ? move.views.for_each_kind(check) : move.views.for_each_view(check);
}

/// Says whether run-time indices may make two of the destinations meet.
bool check_together(std::string_view call, const ViewList& destinations, bool may_share) {
  if (destinations.are_known_separate()) return false;
  const PreparedViews* prepared = destinations.prepared();
  if (may_share && prepared != nullptr && !prepared->has_indices) return false;
  return destinations.with_span([&](std::span<const View> views) {
    require_indices_unwritten(call, views, views);
    return !may_share && require_separate_destinations(call, views);
  });
}

bool is_packed_already(const Move& move) {
  const View* view = move.views.only();
  return view != nullptr && move.operation.is_plain() &&
         ViewAccess::lowest_address(*view) + move.window.offset ==
             reinterpret_cast<std::uintptr_t>(move.packed) &&
         is_dense(*view);
}

/// Refuses sides that share bytes, and marks a move that must read first or has nothing to do.
void check_sides(std::string_view call, Move& move, const View& source, bool promises_disjoint) {
  const View& destination = *move.destination;
  if (!intersects(ViewAccess::bounds(source), ViewAccess::bounds(destination))) return;
  const Selection* selection = ViewAccess::selection(source);
  if (selection == nullptr && is_same_view(source, destination)) {
    if (move.operation.is_plain()) move.operation.op = Op::no_op;
    move.reads_first = move.operation.atomic && self_overlap(source) != Overlap::none;
    return;
  }
  if ((promises_disjoint && !move.placement.checked) ||
      !require_disjoint(call, source, destination))
    return;
  if (promises_disjoint) {
    const device::DeviceGuard guard = move.placement.enter();
    require_different_slices(call, source, destination, move.placement.kernels());
  }
  move.reads_first = move.placement.gpu || !select_different_slices(source, destination);
}

}  // namespace

Move check_packed(Direction direction, const ViewList& views, const View& packed,
                  const MoveOptions& options) {
  const bool packs = direction == Direction::pack;
  const std::string_view call = packs ? "pack" : "unpack";
  const char* const role = packs ? "source" : "destination";
  Move move{
      .direction = direction, .views = views, .threads = {call, options.threads, options.executor}};
  const Operation& operation = move.operation = packed_operation(call, packs, options);
  if (operation.converts) {
    views.for_each_kind(
        [&](const View& view) { require_convertible(call, single_type(call, role, view)); });
  }
  const std::int64_t size = packed_bytes(call, views, operation);
  const auto [offset, length] = move.window = resolve_window(call, options.window, size);
  if (length == 0) return move;
  require_packed_buffer(call, packed, length);
  if (packs) require_writable(call, packed);
  move.packed = ViewAccess::lowest_pointer(packed);
  move.is_packed_pinned = packed.memory() == Memory::pinned;
  if (!operation.is_plain() && length < size) {
    for (const std::int64_t edge : {offset, offset + length})
      static_cast<void>(position_in_views(call, views, operation, edge));
  }

  PlacementFinder finder(call, options.stream, options.checked);
  finder.add(packs ? "destination" : "source", packed);
  views.for_each_kind([&](const View& view) { finder.add(role, view); });
  move.placement = placement_of(call, finder);

  const bool is_disjoint = options.disjoint && !move.placement.checked;
  check_each(call, move, packed, is_disjoint);
  if (!packs) move.in_order = check_together(call, views, is_disjoint || operation.atomic);
  if (move.in_order) move.threads = {};
  if (is_packed_already(move)) {
    move.operation.op = Op::no_op;
  } else if (!is_disjoint) {
    move.reads_first = require_disjoint_from_packed(call, direction, views, packed, length);
  }
  if (options.op == Op::no_op) move.operation.op = Op::no_op;
  return move;
}

Move check_copy(std::string_view call, const View& source, const View& destination, Op op,
                const MoveOptions& options) {
  if (options.wire_type || (options.op != Op::replace && options.op != op)) {
    fail(ErrorCode::invalid_argument, call,
         ": the options op and wire_type are for packed buffers; use accumulate's own op, and "
         "convert");
  }
  if (elements_of(source) != elements_of(destination)) {
    fail(ErrorCode::invalid_argument, call, ": the source has ", elements_of(source),
         " basic elements but the destination has ", elements_of(destination));
  }
  Move move{.direction = Direction::pack,
            .views = ViewList(source),
            .destination = &destination,
            .threads = {call, options.threads, options.executor}};
  const auto [offset, length] = move.window = resolve_window(call, options.window, source.size());
  if (options.weights != nullptr)
    move.weights = check_weights(call, *options.weights, destination, op);
  if (source.size() == 0) return move;
  move.operation = copy_operation(call, source, destination, op, options);
  if (!move.operation.is_plain() && length < source.size()) {
    for (const std::int64_t edge : {offset, offset + length})
      require_whole_elements(call, edge, single_type(call, "source", source));
  }

  PlacementFinder finder(call, options.stream, options.checked);
  finder.add("source", source).add("destination", destination);
  if (options.weights != nullptr) finder.add("array of weights", *options.weights);
  move.placement = placement_of(call, finder);

  const bool is_disjoint = options.disjoint && !move.placement.checked;
  check_source(call, source, move.placement);
  check_destination(call, destination, move.placement, move.operation, is_disjoint);
  for (const View* reader : {&source, &destination}) {
    if (ViewAccess::selection(*reader) != nullptr)
      require_indices_unwritten(call, {reader, 1}, {&destination, 1});
  }
  check_sides(call, move, source, options.disjoint);
  if (op == Op::no_op) move.operation.op = Op::no_op;
  return move;
}

void check_source(std::string_view call, const View& view, const Placement& placement) {
  if (view.size() == 0) return;
  if (placement.checked || ViewAccess::selection(view) != nullptr)
    examine(call, view, placement, {});
}

void check_destination(std::string_view call, const View& view, const Placement& placement,
                       const Operation& operation, bool is_disjoint) {
  if (view.size() == 0) return;
  if (operation.op != Op::replace || operation.atomic) {
    const Basic type = single_type(call, "destination", view);
    require_op(call, operation.op, type, placement.gpu.has_value());
    if (operation.atomic) require_atomics(call, view, type, placement.gpu.has_value());
  }
  require_writable(call, view);
  const bool slices_may_overlap =
      !operation.atomic && !is_disjoint && require_destination(call, view);
  if (placement.checked || ViewAccess::selection(view) != nullptr) {
    examine(call, view, placement,
            {.is_destination = true, .slices_may_overlap = slices_may_overlap});
  }
}

bool require_disjoint_from_packed(std::string_view call, Direction direction, const ViewList& views,
                                  const View& packed, std::int64_t length) {
  const std::uintptr_t start = ViewAccess::lowest_address(packed);
  const bool packs = direction == Direction::pack;
  bool is_possible = false;
  views.for_each_meeting({start, start + length}, [&](const View& view) {
    const View used = first_bytes(packed, length);
    is_possible = require_disjoint(call, packs ? view : used, packs ? used : view) || is_possible;
  });
  return is_possible;
}

void require_packed_buffer(std::string_view call, const View& packed, std::int64_t bytes) {
  if (packed.size() < bytes) {
    fail(ErrorCode::out_of_range, call, ": the packed buffer holds ", packed.size(),
         " bytes, but the move needs ", bytes);
  }
  if (!is_dense(packed)) {
    fail(ErrorCode::invalid_argument, call, ": the packed buffer, of ", packed.size(),
         " bytes, is not one contiguous block in order");
  }
}

ByteRange resolve_window(std::string_view call, ByteRange window, std::int64_t size) {
  require_non_negative(call, "the window's offset", window.offset);
  require_non_negative(call, "the window's length", window.length);
  if (window.length == ByteRange::to_end) {
    window.length = std::max<std::int64_t>(size - window.offset, 0);
  }
  if (window.length <= size - window.offset) return window;
  fail(ErrorCode::out_of_range, call, ": the window of ", window.length, " bytes at offset ",
       window.offset, " reaches past the view's ", size, " packed bytes");
}

}  // namespace dtpack::detail
