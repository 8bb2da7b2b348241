#include "move/fast_path.hpp"

#include <array>
#include <cstring>

#include "dtpack/inspect.hpp"

namespace dtpack::detail {
namespace {

/// Adds `dimensions` to `loops`, and says whether there was room.
bool add_dimensions(host::FewLoops& loops, std::span<const ViewAccess::Dimension> dimensions) {
  for (std::size_t d = dimensions.size(); d-- > 0;) {
    if (!loops.repeat(dimensions[d].count, dimensions[d].stride_bytes)) return false;
  }
  return true;
}

}  // namespace

bool TypeRoutine::test_as_destination() const {
  const bool found = !overlaps_itself(type_);
  is_destination_.store(found, std::memory_order_relaxed);
  return found;
}

bool TypeRoutine::matches(const View& own, const View& other) const {
  const Type& from = ViewAccess::element(own);
  const Type& to = ViewAccess::element(other);
  const std::uint64_t serial = node_of(to).serial;
  // If some repetitions of two types match, then so do any that are equally long.
  if (serial == type_.serial || serial == last_match_.load(std::memory_order_relaxed)) return true;
  const Match result = match(from, own.size() / from.size(), to, other.size() / to.size());
  if (result.sent || result.received) return false;
  last_match_.store(serial, std::memory_order_relaxed);
  return true;
}

template <Direction direction>
bool try_repetitions(const View& view, std::byte* packed, const host::Combiner* combiner,
                     bool is_disjoint) {
  constexpr bool packs = direction == Direction::pack;
  if (ViewAccess::scalar_bytes(view) > 0 && (packs || ViewAccess::known_disjoint(view))) {
    host::FewLoops loops(ViewAccess::block_bytes(view));
    if (add_dimensions(loops, ViewAccess::loops(view))) {
      loops.move<direction>(ViewAccess::pointer(view, 0), packed, combiner);
      return true;
    }
  }
  if (ViewAccess::selection(view) != nullptr) return false;
  const auto dimensions = ViewAccess::dimensions(view);
  const TypeRoutine& routine = TypeRoutine::of(node_of(ViewAccess::element(view)));
  const Nest& element = routine.nest();
  if (element.axes.size() <= host::FewLoops::capacity && is_regular(element)) {
    host::FewLoops loops(element.leaf.bytes);
    for (std::size_t d = element.axes.size(); d-- > 0;)
      loops.repeat(element.axes[d].count, element.axes[d].stride_bytes);
    if (add_dimensions(loops, dimensions) &&
        (packs || loops_step_clear(loops.axes(), loops.block_bytes()))) {
      loops.move<direction>(ViewAccess::pointer(view, element.offset), packed, combiner);
      return true;
    }
  }
  if (!packs && !is_disjoint && self_overlap(view) != Overlap::none) return false;
  if (dimensions.size() == 1 && dimensions[0].count < host::default_tuning.fields_min_count &&
      routine.is_small() && combiner == nullptr) {
    for (std::int64_t i = 0; i < dimensions[0].count; ++i) {
      routine.move<direction>(ViewAccess::address(view, i * dimensions[0].stride_bytes),
                              packed + i * element.bytes);
    }
    return true;
  }
  const ViewLayout layout(view);
  host::Routine::run(direction, layout.nest(), ViewAccess::pointer(view, layout.nest().offset),
                     packed, combiner);
  return true;
}

template bool try_repetitions<Direction::pack>(const View&, std::byte*, const host::Combiner*,
                                               bool);
template bool try_repetitions<Direction::unpack>(const View&, std::byte*, const host::Combiner*,
                                                 bool);

[[gnu::flatten]] bool try_combine(const View& dense, const View& destination, Op op,
                                  bool is_disjoint) {
  const host::Combiner combiner =
      combiner_from(dense, TypeAccess::basic(ViewAccess::element(destination)), op);
  if (combiner.line == nullptr) return false;
  std::byte* const packed = ViewAccess::lowest_pointer(dense);
  const auto loops = ViewAccess::loops(destination);
  if (!ViewAccess::known_disjoint(destination) || loops.size() > 1)
    return try_whole<Direction::unpack>(destination, packed, &combiner, is_disjoint);
  const Axis line = loops.empty() ? Axis{} : Axis{loops[0].count, loops[0].stride_bytes, nullptr};
  host::Routine::run(
      Direction::unpack,
      {0, destination.size(), {&line, loops.size()}, {ViewAccess::block_bytes(destination)}},
      ViewAccess::pointer(destination, 0), packed, &combiner);
  return true;
}

template <Direction direction>
[[gnu::flatten]] std::optional<std::int64_t> try_list(Views views, const View& packed,
                                                      const MoveOptions& options) {
  constexpr bool packs = direction == Direction::pack;
  if (packed.memory() != Memory::host || !ViewAccess::known_dense(packed) ||
      (packs && !packed.writable()) || options.op != Op::replace || !is_simple(options))
    return std::nullopt;
  const AddressRange buffer = ViewAccess::bounds(packed);
  std::int64_t room = packed.size();
  for (const View& view : views) {
    if (view.size() == 0) continue;
    if (ViewAccess::scalar_bytes(view) == 0 || view.memory() != Memory::host ||
        view.size() > room || intersects(ViewAccess::bounds(view), buffer) ||
        !(packs || (view.writable() && ViewAccess::known_disjoint(view))))
      return std::nullopt;
    room -= view.size();
  }
  if (!packs && !options.disjoint && overlap_among(views) != Overlap::none) return std::nullopt;

  std::byte* next = ViewAccess::lowest_pointer(packed);
  for (const View& view : views) {
    if (view.size() == 0) continue;
    if (ViewAccess::known_dense(view) && view.size() <= host::small_line_bytes) {
      std::byte* const memory = ViewAccess::lowest_pointer(view);
      std::memcpy(packs ? next : memory, packs ? memory : next,
                  static_cast<std::size_t>(view.size()));
    } else {
      try_whole<direction>(view, next, nullptr, true);  // It declines only run-time indices.
    }
    next += view.size();
  }
  return packed.size() - room;
}

template std::optional<std::int64_t> try_list<Direction::pack>(Views, const View&,
                                                               const MoveOptions&);
template std::optional<std::int64_t> try_list<Direction::unpack>(Views, const View&,
                                                                 const MoveOptions&);

bool try_between(const View& source, const View& destination, Op op, bool is_disjoint) {
  const std::optional<Basic> type = TypeAccess::basic(ViewAccess::element(source));
  host::Combiner combiner;
  if (type && type == TypeAccess::basic(ViewAccess::element(destination))) {
    if (op != Op::replace) combiner = host::combiner_for(*type, op);
  } else if (op != Op::replace ||
             !TypeRoutine::of(node_of(ViewAccess::element(source))).matches(source, destination)) {
    return false;
  }
  if (op != Op::replace && combiner.line == nullptr) return false;

  // NOLINTNEXTLINE(*-member-init): written before it is read
  alignas(host::cache_line_bytes) std::array<std::byte, host::small_copy_bytes> buffer;
  std::byte* packed = buffer.data();
  // Asking whether a tensor is dense takes longer than passing a little through the buffer.
  const auto is_one_block = [](const View& view) {
    return ViewAccess::scalar_bytes(view) > 0 ? ViewAccess::known_dense(view) : is_dense(view);
  };
  if (op == Op::replace && is_one_block(destination))
    return try_whole<Direction::pack>(source, ViewAccess::lowest_pointer(destination), nullptr,
                                      false);
  if (is_one_block(source)) {
    packed = ViewAccess::lowest_pointer(source);
  } else if (source.size() > host::small_copy_bytes ||
             !try_whole<Direction::pack>(source, packed, nullptr, false)) {
    return false;
  }
  return try_whole<Direction::unpack>(destination, packed, op != Op::replace ? &combiner : nullptr,
                                      is_disjoint);
}

}  // namespace dtpack::detail
