// Moves from one layout to another.
#include "device/transfer.hpp"
#include "dtpack/inspect.hpp"
#include "host/transfer.hpp"
#include "move/aliasing.hpp"
#include "move/executor.hpp"
#include "move/general.hpp"
#include "move/shortcut.hpp"
#include "move/typing.hpp"
#include "move/validate.hpp"
#include "type/basic_info.hpp"

namespace dtpack {
namespace detail {
namespace {

using arithmetic::Operation;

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
Operation operation_of(std::string_view call, const View& source, const View& destination, Op op,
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

/// A move to or from dense memory is a pack or unpack, which has less to set up, and on the device
/// has more specialised kernels.
bool try_as_packed(const Call& call, const View& source, const View& destination,
                   const Operation& operation, ByteRange window) {
  const bool packs = operation.is_plain() && is_dense(destination);
  const View& view = packs ? source : destination;
  const View& dense = packs ? destination : source;
  if (!is_dense(dense) || ViewAccess::selection(view) != nullptr) return false;
  const ViewLayout layout(view);
  const Transfer transfer{packs ? Direction::pack : Direction::unpack,
                          layout.nest(),
                          ViewAccess::pointer(view, layout.nest().offset),
                          ViewAccess::lowest_pointer(dense) + window.offset,
                          window.offset,
                          window.offset + window.length};
  const Node& element = node_of(ViewAccess::element(view));
  if (!call.gpu) {
    return call.threads.parts_for(window.length) == 1 &&
           host::try_run(transfer, operation, element.summary.basic.value_or(Basic::byte));
  }
  if (operation.is_plain()) device::enqueue(transfer, element, call.stream);
  return operation.is_plain();
}

void move_between(std::string_view name, const View& source, const View& destination, Op op,
                  const MoveOptions& options) {
  if (options.wire_type || (options.op != Op::replace && options.op != op)) {
    fail(ErrorCode::invalid_argument, name,
         ": the options op and wire_type are for packed buffers; use accumulate's own op, and "
         "convert");
  }
  if (elements_of(source) != elements_of(destination)) {
    fail(ErrorCode::invalid_argument, name, ": the source has ", elements_of(source),
         " basic elements but the destination has ", elements_of(destination));
  }
  const host::Threads threads(name, options.threads, options.executor);
  const ByteRange window = resolve_window(name, options.window, source.size());
  if (source.size() == 0) return;
  const Operation operation = operation_of(name, source, destination, op, options);
  const std::int64_t end = window.offset + window.length;
  if (!operation.is_plain() && window.length < source.size()) {
    for (const std::int64_t edge : {window.offset, end})
      require_whole_elements(name, edge, single_type(name, "source", source));
  }

  const Call call{name, choose_device(name, source, destination, options.stream), options.stream,
                  options.checked || checked_by_environment(), threads};
  const device::DeviceGuard guard(call.gpu.value_or(-1));
  if (call.gpu && call.checked) require_no_capture(name, call.stream);
  call.require_source(source);
  call.require_target(destination, operation);
  for (const View* reader : {&source, &destination})
    require_indices_unwritten(name, *reader, destination);
  const bool may_share = meet(ViewAccess::bounds(source), ViewAccess::bounds(destination));
  const bool is_in_place = may_share && is_same_view(source, destination);
  if (may_share && !is_in_place) require_disjoint(name, source, destination, call.checked);
  if (window.length == 0 || op == Op::no_op || (is_in_place && operation.is_plain())) return;

  if (try_as_packed(call, source, destination, operation, window)) return;
  const ViewLayout layout(destination);
  call.run({ViewList({&source, 1}), operand_of(destination, layout.nest()), true, operation,
            window.offset, end});
}

}  // namespace
}  // namespace detail

void copy(const View& source, const View& destination, const MoveOptions& options) {
  detail::move_between("copy", source, destination, Op::replace, options);
}

void accumulate(const View& origin, const View& target, Op op, const MoveOptions& options) {
  if (detail::try_shortcut(origin, target, op, options)) return;
  detail::move_between("accumulate", origin, target, op, options);
}

}  // namespace dtpack
