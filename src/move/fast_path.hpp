// A small move on the host costs less than checking it in general. This recognises the commonest
// calls by a few comparisons, whatever their spelling: all of some pageable memory, on one thread,
// with or without an op. It leaves every other call, valid or not, to `check` and `run`.
#pragma once

#include <atomic>

#include "dtpack/move.hpp"
#include "host/routine.hpp"
#include "move/placement.hpp"
#include "view/overlap.hpp"

namespace dtpack::detail {

/// What all moves of one repetition of a type on the host have in common.
class TypeRoutine : public host::Routine {
 public:
  static const TypeRoutine& of(const Node& type) {
    return type.attachments.get_foremost<TypeRoutine>([&] { return TypeRoutine(type); });
  }

  /// Whether the type can be written to. A type that is only ever packed is never tested.
  [[nodiscard]] bool is_destination() const {
    return is_destination_.load(std::memory_order_relaxed) || test_as_destination();
  }

  /// The routine of a view that is one repetition of a type, if earlier moves have left nothing to
  /// make or test.
  template <Direction direction>
  static const TypeRoutine* ready_for(const View& view) {
    const Node* const type = TypeAccess::derived_node(ViewAccess::element(view));
    if (type == nullptr || view.size() != type->summary.size ||
        ViewAccess::selection(view) != nullptr)
      return nullptr;
    const auto* const routine = type->attachments.find_foremost<TypeRoutine>();
    if (direction == Direction::pack || routine == nullptr) return routine;
    return routine->is_destination_.load(std::memory_order_relaxed) ? routine : nullptr;
  }

  /// Whether two views of equal size, the first of this type, have equal signatures.
  [[nodiscard]] bool matches(const View& own, const View& other) const;

 private:
  explicit TypeRoutine(const Node& type) : Routine(plan_of(type).root.nest()), type_(type) {}

  [[nodiscard, gnu::cold, gnu::noinline]] bool test_as_destination() const;

  const Node& type_;
  mutable std::atomic<bool> is_destination_ = false;
  mutable std::atomic<std::uint64_t> last_match_ = 0;  ///< The serial of a type that matched.
};

/// Whether the options ask for nothing but an op and the promise `disjoint`.
[[nodiscard]] inline bool is_simple(const MoveOptions& options) {
  // One branch for all, since a row of them is a good part of a small move's time.
  const bool has_flag = (int{options.wire_type.has_value()} | int{options.convert} |
                         int{options.atomic} | int{options.checked} | (options.threads ^ 1)) != 0;
  return !has_flag &&
         (reinterpret_cast<std::intptr_t>(options.weights) | options.window.offset |
          (options.window.length ^ ByteRange::to_end)) == 0 &&
         is_environment_unchecked.load(std::memory_order_relaxed);
}

/// Whether the packed buffer may be taken for an array of `type`, and then the loops of the op.
[[nodiscard]] inline host::Combiner combiner_from(const View& packed, std::optional<Basic> type,
                                                  Op op) {
  const bool holds = type && (ViewAccess::scalar_bytes(packed) == 1 ||
                              TypeAccess::basic(ViewAccess::element(packed)) == type);
  return holds ? host::combiner_for(*type, op) : host::Combiner();
}

// These move all of a view that holds data to or from `packed`. They say whether they did, which
// they do unless it has run-time indices, or is a destination that overlaps itself.

/// For any but one repetition of a type, or a small tensor without an op.
template <Direction direction>
[[gnu::noinline]] bool try_repetitions(const View& view, std::byte* packed,
                                       const host::Combiner* combiner, bool is_disjoint);

template <Direction direction>
inline bool try_whole(const View& view, std::byte* packed, const host::Combiner* combiner,
                      bool is_disjoint) {
  if (ViewAccess::scalar_bytes(view) > 0) {
    if (combiner == nullptr && (direction == Direction::pack || ViewAccess::known_disjoint(view)) &&
        host::try_small<direction>(ViewAccess::loops(view), ViewAccess::block_bytes(view),
                                   view.size(), ViewAccess::pointer(view, 0), packed))
      return true;
  } else if (const Node& type = node_of(ViewAccess::element(view));
             view.size() == type.summary.size && ViewAccess::selection(view) == nullptr) {
    const TypeRoutine& routine = TypeRoutine::of(type);
    if (direction == Direction::unpack && !is_disjoint && !routine.is_destination()) [[unlikely]]
      return false;
    routine.move<direction>(ViewAccess::address(view, 0), packed, combiner);
    return true;
  }
  return try_repetitions<direction>(view, packed, combiner, is_disjoint);
}

/// The same without an op, for a view that has passed its checks.
inline bool try_whole_view(Direction direction, const View& view, std::byte* packed) {
  return direction == Direction::pack ? try_whole<Direction::pack>(view, packed, nullptr, true)
                                      : try_whole<Direction::unpack>(view, packed, nullptr, true);
}

inline bool is_simple(const View& source, const View& destination, const MoveOptions& options) {
  return source.memory() == Memory::host && destination.memory() == Memory::host &&
         destination.writable() && is_simple(options) &&
         (options.disjoint || overlap(source, destination) == Overlap::none);
}

/// Whether a pack or unpack is simple on its face, so that telling takes no call.
template <Direction direction>
inline bool is_plainly_simple(const View& view, const View& packed, const MoveOptions& options) {
  return view.memory() == Memory::host && packed.memory() == Memory::host && view.size() > 0 &&
         packed.size() >= view.size() && ViewAccess::known_dense(packed) &&
         (direction == Direction::pack ? packed : view).writable() && options.op == Op::replace &&
         is_simple(options) && !intersects(ViewAccess::bounds(view), ViewAccess::bounds(packed));
}

// These run the call if it is a simple one, and say whether they did.

inline bool try_pack(const View& source, const View& packed, const MoveOptions& options) {
  return source.size() > 0 && packed.size() >= source.size() && options.op == Op::replace &&
         is_simple(source, packed, options) && is_dense(packed) &&
         try_whole<Direction::pack>(source, ViewAccess::lowest_pointer(packed), nullptr, false);
}

/// `dense` has been found fit to be the source.
[[gnu::noinline]] bool try_combine(const View& dense, const View& destination, Op op,
                                   bool is_disjoint);

inline bool try_unpack(const View& packed, const View& destination, const MoveOptions& options) {
  if (destination.size() == 0 || packed.size() < destination.size() ||
      !is_simple(packed, destination, options) || !is_dense(packed))
    return false;
  if (options.op != Op::replace)
    return try_combine(packed, destination, options.op, options.disjoint);
  return try_whole<Direction::unpack>(destination, ViewAccess::lowest_pointer(packed), nullptr,
                                      options.disjoint);
}

/// The same for a list of tensors of scalars, without an op. It gives their size if it ran.
template <Direction direction>
std::optional<std::int64_t> try_list(Views views, const View& packed, const MoveOptions& options);

/// For two views that have been found fit but for their signatures, and are not dense on their
/// face.
[[gnu::noinline]] bool try_between(const View& source, const View& destination, Op op,
                                   bool is_disjoint);

inline bool try_copy(const View& source, const View& destination, Op op,
                     const MoveOptions& options) {
  if (source.size() == 0 || source.size() != destination.size() || options.op != Op::replace ||
      !is_simple(source, destination, options))
    return false;
  const std::optional<Basic> type = TypeAccess::basic(ViewAccess::element(source));
  if (type && type == TypeAccess::basic(ViewAccess::element(destination))) {
    if (op == Op::replace && ViewAccess::known_dense(destination)) {
      return try_whole<Direction::pack>(source, ViewAccess::lowest_pointer(destination), nullptr,
                                        false);
    }
    if (ViewAccess::known_dense(source)) {
      if (op != Op::replace) return try_combine(source, destination, op, options.disjoint);
      return try_whole<Direction::unpack>(destination, ViewAccess::lowest_pointer(source), nullptr,
                                          options.disjoint);
    }
  }
  return try_between(source, destination, op, options.disjoint);
}

}  // namespace dtpack::detail
