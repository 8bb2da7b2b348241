#include "move/move.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "device/divide.hpp"
#include "device/queued_scratch.hpp"
#include "device/transfer.hpp"
#include "move/fast_path.hpp"
#include "move/typing.hpp"
#include "type/basic_info.hpp"
#include "view/indices.hpp"

namespace dtpack::detail {
namespace {

using arithmetic::Operation;

/// For messages that cannot arise, since the move has been checked.
constexpr std::string_view checked_call = "move";

void run_items(const Move& move, const Operand& other, std::int64_t begin, std::int64_t end) {
  const ItemMove items{move.views,     other, move.direction == Direction::pack,
                       move.operation, begin, end,
                       move.weights};
  if (!move.placement.gpu) return move.threads.run(items);
  if (const PreparedViews* prepared = move.views.prepared())
    return device::enqueue(items, prepared->stored, move.placement.stream);
  device::enqueue(items, {}, move.placement.stream);
}

/// One layout to or from dense memory has less to set up. Says whether the move is that simple.
bool try_transfer(const Move& move, Direction direction, const View& view, std::byte* packed) {
  const bool is_plain = move.operation.is_plain();
  if (ViewAccess::selection(view) != nullptr || move.operation.converts ||
      (move.placement.gpu && !is_plain))
    return false;
  const ViewLayout layout(view);
  const Transfer transfer{
      direction, layout.nest(),      ViewAccess::pointer(view, layout.nest().offset),
      packed,    move.window.offset, move.window.offset + move.window.length};
  if (!is_plain) {
    return move.threads.parts_for(move.window.length) == 1 &&
           host::try_run(transfer, move.operation,
                         TypeAccess::basic(ViewAccess::element(view)).value_or(Basic::byte));
  }
  if (move.placement.gpu) {
    device::enqueue(transfer, node_of(ViewAccess::element(view)), move.placement.stream);
  } else {
    move.threads.run(transfer);
  }
  return true;
}

void run_copy(const Move& move) {
  const View& source = *move.views.only();
  const View& destination = *move.destination;
  const bool packs = move.operation.is_plain() && is_dense(destination);
  const View& dense = packs ? destination : source;
  if ((packs || is_dense(source)) &&
      try_transfer(move, packs ? Direction::pack : Direction::unpack, packs ? source : destination,
                   ViewAccess::lowest_pointer(dense) + move.window.offset))
    return;
  run_items(move, operand_of(destination, ViewLayout(destination).nest()), move.window.offset,
            move.window.offset + move.window.length);
}

void run_packed(const Move& move);

/// Whether the calling thread moves the bytes as they are.
bool is_plain_on_this_thread(const Move& move) {
  return !move.placement.gpu && move.operation.is_plain() &&
         move.threads.parts_for(move.window.length) == 1;
}

/// On the host that takes less setting up than a list. Launches of one stream run in order, whereas
/// the parts of one launch do not.
void run_view_by_view(const Move& move) {
  const bool is_plain = is_plain_on_this_thread(move);
  std::int64_t start = 0;
  move.views.for_each_view([&](const View& view) {
    const std::int64_t size =
        is_plain ? view.size() : packed_bytes(checked_call, ViewList(view), move.operation);
    const std::int64_t begin = std::max(start, move.window.offset);
    const std::int64_t end = std::min(start + size, move.window.offset + move.window.length);
    start += size;
    if (begin >= end) return;
    std::byte* const packed = move.packed + (begin - move.window.offset);
    if (is_plain && end - begin == size && try_whole_view(move.direction, view, packed)) return;
    Move part = move;
    part.views = ViewList(view);
    part.packed = packed;
    part.window = {begin - (start - size), end - begin};
    run_packed(part);
  });
}

bool try_routines(const Move& move) {
  const PreparedViews* prepared = move.views.prepared();
  if (prepared == nullptr || prepared->routines.empty() || !is_plain_on_this_thread(move))
    return false;
  move.direction == Direction::pack
      ? move.views.run_routines<Direction::pack>(move.packed, move.window)
      : move.views.run_routines<Direction::unpack>(move.packed, move.window);
  return true;
}

void run_packed(const Move& move) {
  if (try_routines(move)) return;
  const View* only = move.views.only();
  if (only != nullptr && try_transfer(move, move.direction, *only, move.packed)) return;
  if (move.views.size() > 1 && (move.placement.gpu ? move.in_order : is_plain_on_this_thread(move)))
    return run_view_by_view(move);
  const std::int64_t bytes = packed_bytes(checked_call, move.views, move.operation);
  const auto in_views = [&](std::int64_t position) {
    if (!move.operation.converts || position == 0) return position;
    if (position == bytes) return move.views.bytes(checked_call);
    return position_in_views(checked_call, move.views, move.operation, position);
  };
  const Operand packed{reinterpret_cast<std::uintptr_t>(move.packed) - move.window.offset,
                       {.bytes = bytes, .leaf = {.bytes = bytes}},
                       nullptr,
                       nullptr,
                       move.is_packed_pinned};
  run_items(move, packed, in_views(move.window.offset),
            in_views(move.window.offset + move.window.length));
}

/// Here the packed buffer lies in an array that run-time indices select from.
void run_packed_through_scratch(const Move& move) {
  const Placement& placement = move.placement;
  const std::int64_t length = move.window.length;
  const device::QueuedScratch scratch(length, placement.own_memory(), placement.kernels());
  const View staged = bytes(scratch.data(), length, {.memory = placement.own_memory()});
  const auto transfer = [&](Direction direction) {
    run({.direction = direction,
         .views = ViewList(staged),
         .placement = placement,
         .threads = move.threads},
        move.packed, {0, length});
  };
  // A pack leaves the places of indices that are not in use as they are.
  bool needs_packed = move.direction == Direction::unpack;
  move.views.for_each_kind([&](const View& view) {
    const Selection* selection = ViewAccess::selection(view);
    needs_packed = needs_packed || (selection != nullptr && selection->count);
  });
  if (needs_packed) transfer(Direction::unpack);
  Move direct = move;
  direct.reads_first = false;
  direct.is_packed_pinned = false;
  run(direct, scratch.data(), move.window);
  if (move.direction == Direction::pack) transfer(Direction::pack);
}

/// Indices into a dense copy of a source, which leave out the slots that the source's own do.
class SameSlots {
 public:
  /// With `finds_gaps`, those include padding and bad indices. Otherwise only the count applies.
  SameSlots(const View& source, bool finds_gaps, const Placement& placement)
      : source_(source),
        given_(*ViewAccess::selection(source)),
        capacity_(given_.indices.size()),
        host_memory_(placement.gpu ? Memory::pinned : Memory::host),
        on_host_((capacity_ + 1) * slot_bytes, host_memory_, placement.kernels()),
        on_gpu_(placement.gpu ? (capacity_ + 1) * slot_bytes : 0, Memory::device,
                placement.kernels()) {
    auto* const numbers = reinterpret_cast<std::int64_t*>(on_host_.data());
    if (finds_gaps && placement.gpu) {
      find_gaps_with_kernels(numbers, placement);
      return;
    }
    if (finds_gaps) skip_ = -1;
    for (std::int64_t i = 0; i < capacity_; ++i)
      numbers[i] = finds_gaps && given_.indices.entry(i) == given_.skip ? -1 : i;
  }

  /// The dense copy, seen through them.
  [[nodiscard]] View select(const View& copy) const {
    std::int64_t outer = 1;
    for (const auto dimension : ViewAccess::dimensions(source_).first(given_.dimension))
      outer *= dimension.count;
    const Type& element = ViewAccess::element(copy);
    const std::int64_t row = copy.size() / element.size() / outer / capacity_;
    const std::int64_t row_bytes = row * element.extent();
    const std::array<ViewAccess::Dimension, 3> dimensions{
        {{outer, capacity_ * row_bytes}, {capacity_, row_bytes}, {row, element.extent()}}};
    return ViewAccess::select(
        ViewAccess::make(copy.data(), element, dimensions, {.memory = copy.memory()}),
        {Table(are_on_gpu_ ? on_gpu_.data() : on_host_.data(), capacity_, true, row_bytes), count(),
         unread_status(), 1, capacity_, are_on_gpu_ ? Memory::device : host_memory_, -1,
         Basic::int64, slot_bytes, skip_, true},
        copy.size());
  }

 private:
  static constexpr std::int64_t slot_bytes = sizeof(std::int64_t);

  [[nodiscard]] std::optional<Table> count() const {
    if (!given_.count) return std::nullopt;
    return Table(given_.count->entries<void>(), 1, given_.count->is_wide(), 1);
  }

  /// The kernel that made the copy has reported any bad index or count already.
  [[nodiscard]] std::int32_t* unread_status() const {
    if (on_gpu_.data() == nullptr) return nullptr;
    return reinterpret_cast<std::int32_t*>(on_gpu_.data() + capacity_ * slot_bytes);
  }

  /// A gather of the constant `capacity_` leaves zeros in the gaps. Adding `i - capacity_` then
  /// gives `i` for a slot with data, and an index out of range for a gap.
  void find_gaps_with_kernels(std::int64_t* numbers, const Placement& placement) {
    for (std::int64_t i = 0; i < capacity_; ++i) numbers[i] = i - capacity_;
    numbers[capacity_] = capacity_;
    const ByteRange all{0, capacity_ * slot_bytes};
    const View constant = ViewAccess::select(
        ViewAccess::make(numbers + capacity_, Basic::int64,
                         std::array{ViewAccess::Dimension{given_.bound, 0}},
                         {.memory = Memory::pinned}),
        {Table(given_.indices.entries<void>(), capacity_, given_.indices.is_wide(), 0), count(),
         unread_status(), 0, given_.bound, given_.memory, given_.device, given_.index_type,
         given_.index_stride_bytes, given_.skip},
        all.length);
    run({.direction = Direction::pack, .views = ViewList(constant), .placement = placement},
        on_gpu_.data(), all);
    const View slots(on_gpu_.data(), Basic::int64, capacity_, {.memory = Memory::device});
    run({.direction = Direction::unpack,
         .views = ViewList(slots),
         .operation = {.op = Op::sum},
         .placement = placement,
         .is_packed_pinned = true},
        on_host_.data(), all);
    are_on_gpu_ = true;
  }

  const View& source_;
  const Selection& given_;
  std::int64_t capacity_;
  Memory host_memory_;
  device::QueuedScratch on_host_;
  device::QueuedScratch on_gpu_;
  bool are_on_gpu_ = false;
  std::optional<std::int64_t> skip_;
};

void run_copy_through_scratch(const Move& move) {
  const Placement& placement = move.placement;
  const View& source = *move.views.only();
  const Type element =
      move.operation.is_plain() ? Basic::byte : single_type(checked_call, "source", source);
  const std::int64_t count = source.size() / element.size();
  const device::QueuedScratch scratch(count * element.extent(), placement.own_memory(),
                                      placement.kernels());
  View staged(scratch.data(), element, count, {.memory = placement.own_memory()});
  run({.direction = Direction::pack,
       .views = move.views,
       .placement = placement,
       .destination = &staged,
       .window = move.window,
       .threads = move.threads});

  // In the copy, padding and bad indices are zeros. On a GPU it takes two more launches to tell
  // those from data, which a copy has no need to. Nor has a plain sum, unless padding might turn
  // a -0 into +0.
  const Selection* selection = ViewAccess::selection(source);
  const Op op = move.operation.op;
  const bool zeros_serve = op == Op::replace || (op == Op::sum && move.weights.first == 0 &&
                                                 (selection == nullptr || !selection->skip));
  std::optional<SameSlots> slots;
  if (selection != nullptr) {
    const bool finds_gaps = placement.gpu ? !zeros_serve : selection->skip.has_value();
    if (finds_gaps || selection->count)
      staged = slots.emplace(source, finds_gaps, placement).select(staged);
  }
  Move rest = move;
  rest.views = ViewList(staged);
  rest.reads_first = false;
  run(rest);
}

bool host_follows_indices(const View& view) {
  const Selection* selection = ViewAccess::selection(view);
  return selection == nullptr || has_dense_indices(*selection);
}

bool host_follows_indices(const Move& move) {
  const PreparedViews* prepared = move.views.prepared();
  if (prepared != nullptr && !prepared->has_indices) return true;
  bool follows = move.destination == nullptr || host_follows_indices(*move.destination);
  move.views.for_each_kind(
      [&](const View& view) { follows = follows && host_follows_indices(view); });
  return follows;
}

void run_with_copied_indices(Move move) {
  const auto followed = [](const View& view) {
    return host_follows_indices(view) ? view : with_copied_indices(checked_call, view);
  };
  std::vector<View> views;
  move.views.for_each_view([&](const View& view) { views.push_back(followed(view)); });
  move.views = ViewList(views);
  std::optional<View> destination;
  if (move.destination != nullptr)
    move.destination = &destination.emplace(followed(*move.destination));
  run(move);
}

template <class Real>
void divide(const View& view, int divisor, std::optional<Stream> stream) {
  const std::span values(reinterpret_cast<Real*>(ViewAccess::lowest_pointer(view)),
                         view.size() / sizeof(Real));
  if (stream) return device::divide(values, divisor, *stream);
  for (Real& value : values) value /= static_cast<Real>(divisor);
}

}  // namespace

void run(const Move& move) {
  if (move.window.length == 0 || move.operation.op == Op::no_op) return;
  if (!move.placement.gpu && !host_follows_indices(move)) return run_with_copied_indices(move);
  const device::DeviceGuard guard = move.placement.enter();
  if (move.destination != nullptr) {
    move.reads_first ? run_copy_through_scratch(move) : run_copy(move);
  } else {
    move.reads_first ? run_packed_through_scratch(move) : run_packed(move);
  }
}

void run_call(std::string_view call, const Move& move) {
  const device::DeviceGuard guard = move.placement.enter();
  if (move.placement.gpu) device::raise_index_fault(call);
  run(move);
}

std::int64_t packed_bytes(std::string_view call, const ViewList& views,
                          const Operation& operation) {
  const std::int64_t bytes = views.bytes(call);
  if (!operation.converts) return bytes;
  return Checked{call}.multiply(views.elements(), info(operation.other_type).size);
}

std::int64_t position_in_views(std::string_view call, const ViewList& views,
                               const Operation& operation, std::int64_t position) {
  if (operation.is_plain() || position == 0) return position;
  if (position == packed_bytes(call, views, operation)) return views.bytes(call);
  std::int64_t result = 0;
  views.for_each_view([&](const View& view) {
    const std::int64_t inside = std::min(position, packed_bytes(call, ViewList(view), operation));
    const Basic own = single_type(call, "destination", view);
    const Basic packed = operation.converts ? operation.other_type : own;
    require_whole_elements(call, inside, packed);
    result += inside / Type(packed).size() * Type(own).size();
    position -= inside;
  });
  return result;
}

void divide_validated(const View& values, int divisor, std::optional<Stream> stream) {
  if (values.size() == 0) return;
  const std::optional<Basic> type = ViewAccess::element(values).basic();
  const bool is_single = type == Basic::float32 || type == Basic::complex64;
  is_single ? divide<float>(values, divisor, stream) : divide<double>(values, divisor, stream);
}

}  // namespace dtpack::detail
