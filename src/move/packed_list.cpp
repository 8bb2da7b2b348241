// Packing and unpacking with lists, ops, wire types and run-time indices.
#include <algorithm>

#include "move/aliasing.hpp"
#include "move/executor.hpp"
#include "move/general.hpp"
#include "move/typing.hpp"
#include "move/validate.hpp"
#include "type/basic_info.hpp"

namespace dtpack::detail {
namespace {

using arithmetic::Operation;

Operation operation_of(std::string_view call, bool packs, const MoveOptions& options) {
  if (packs && (options.op != Op::replace || options.atomic)) {
    fail(ErrorCode::invalid_argument, "pack: an op or atomics are for unpack and accumulate");
  }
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

/// The list as the packed buffer holds it.
class Wire {
 public:
  Wire(std::string_view call, const char* role, const ViewList& views, const Operation& operation)
      : call_(call), role_(role), views_(views), operation_(operation) {
    const Checked checked{call};
    views.for_each_view([&](const View& view) {
      if (view.size() == 0) return;
      if (operation.converts) require_convertible(call, single_type(call, role, view));
      list_bytes_ = checked.add(list_bytes_, view.size());
      bytes_ = checked.add(bytes_, bytes_of(view));
    });
  }

  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

  /// Where a position in the packed buffer is in the views' own bytes.
  [[nodiscard]] std::int64_t in_list(std::int64_t position) const {
    if (operation_.is_plain() || position == 0) return position;
    if (position == bytes_) return list_bytes_;
    std::int64_t result = 0;
    views_.for_each_view([&](const View& view) {
      if (view.size() == 0) return;
      const std::int64_t inside = std::min(position, bytes_of(view));
      const Basic type = type_of(view);
      require_whole_elements(call_, inside, type);
      result += inside / Type(type).size() * Type(single_type(call_, role_, view)).size();
      position -= inside;
    });
    return result;
  }

  /// A packed buffer of wider elements than bytes says what it holds, so that must be so.
  void require_holds(const View& packed, const View& view) const {
    const Basic held = ViewAccess::element(packed).basic().value_or(Basic::byte);
    if (operation_.is_plain() || Type(held).size() == 1 ||
        matching_type(held) == matching_type(type_of(view)))
      return;
    fail(ErrorCode::invalid_argument, call_, ": the packed buffer is an array of ", name(held),
         ", but the move takes it for ", name(type_of(view)),
         "; give it as bytes, or set wire_type");
  }

 private:
  [[nodiscard]] Basic type_of(const View& view) const {
    return operation_.converts ? operation_.other_type : single_type(call_, role_, view);
  }
  [[nodiscard]] std::int64_t bytes_of(const View& view) const {
    return operation_.converts
               ? Checked{call_}.multiply(elements_of(view), info(operation_.other_type).size)
               : view.size();
  }

  std::string_view call_;
  const char* role_;
  const ViewList& views_;
  const Operation& operation_;
  std::int64_t bytes_ = 0;
  std::int64_t list_bytes_ = 0;
};

/// Cheaply, only neighbours are compared. In checked mode, all are.
void require_separate_destinations(const Call& call, const ViewList& views) {
  if (views.size() < 2) return;
  std::optional<View> previous;
  std::vector<View> all;
  views.for_each_view([&](const View& view) {
    if (view.size() == 0 || ViewAccess::selection(view) != nullptr) return;
    if (previous && share_bytes_at_a_glance(*previous, view))
      fail(ErrorCode::overlap, call.name,
           ": two neighbouring destinations in the list share bytes");
    previous = view;
    if (call.checked) all.push_back(view);
  });
  if (any_share_bytes(all))
    fail(ErrorCode::overlap, call.name, ": two destinations in the list share bytes");
}

}  // namespace

std::int64_t move_packed(Direction direction, const ViewList& views, const View& packed,
                         const MoveOptions& options) {
  const bool packs = direction == Direction::pack;
  const std::string_view name = packs ? "pack" : "unpack";
  const char* const role = packs ? "source" : "destination";
  const host::Threads threads(name, options.threads, options.executor);
  const Operation operation = operation_of(name, packs, options);
  const Wire wire(name, role, views, operation);
  const ByteRange window = resolve_window(name, options.window, wire.bytes());
  if (window.length == 0) return 0;
  require_packed_buffer(name, packed, window.length);
  if (packs) require_writable(name, packed);
  const std::int64_t begin = wire.in_list(window.offset);
  const std::int64_t end = wire.in_list(window.offset + window.length);

  Executor executor(options.stream);
  executor.add(packs ? "destination" : "source", packed);
  views.for_each_view([&](const View& view) {
    if (view.size() > 0) executor.add(role, view);
  });
  const Call call{name, executor.choose(name), options.stream,
                  options.checked || checked_by_environment(), threads};
  const device::DeviceGuard guard(call.gpu.value_or(-1));
  if (call.gpu && call.checked) require_no_capture(name, call.stream);

  const auto require_indices_kept = [&](const View& reader) {
    if (!packs)
      return views.for_each_view(
          [&](const View& view) { require_indices_unwritten(name, reader, view); });
    require_indices_unwritten(
        name, reader,
        bytes(ViewAccess::lowest_pointer(packed), window.length, {.memory = packed.memory()}));
  };
  views.for_each_view([&](const View& view) {
    if (view.size() == 0) return;
    // A plan that cannot be compiled must fail before an earlier piece has moved.
    static_cast<void>(plan_of(node_of(ViewAccess::element(view))));
    wire.require_holds(packed, view);
    packs ? call.require_source(view) : call.require_target(view, operation);
    if (ViewAccess::selection(view) != nullptr) require_indices_kept(view);
    require_disjoint_from_packed(name, direction, view, packed, window.length, call.checked);
  });
  if (!packs && !operation.atomic) require_separate_destinations(call, views);

  const Operand other{ViewAccess::lowest_address(packed) - window.offset,
                      {.bytes = wire.bytes(), .leaf = {.bytes = wire.bytes()}},
                      nullptr,
                      nullptr};
  if (options.op != Op::no_op)
    call.run({views, other, packs, operation, begin, end}, views.stored());
  return window.length;
}

}  // namespace dtpack::detail
