// A small move on the host costs less than the general validation. This recognises the commonest
// call by a few comparisons, and leaves every other, valid or not, to the general path.
#pragma once

#include "host/combiner.hpp"
#include "host/transfer.hpp"
#include "move/aliasing.hpp"
#include "move/validate.hpp"
#include "move/view_access.hpp"

namespace dtpack::detail {

/// Moves all of `view`, if it is one repetition of its type in pageable memory, to or from the
/// separate buffer `dense`. Says whether it did.
template <Direction direction>
bool try_shortcut(const View& view, const View& dense, const MoveOptions& options,
                  const host::Combiner* combiner = nullptr) {
  constexpr bool packs = direction == Direction::pack;
  const Node& element = node_of(ViewAccess::element(view));
  const bool is_simple =
      is_plain(options) && options.window.offset == 0 &&
      options.window.length == ByteRange::to_end && !options.checked && options.threads == 1 &&
      view.memory() == Memory::host && dense.memory() == Memory::host && view.size() > 0 &&
      view.size() == element.summary.size && ViewAccess::selection(view) == nullptr &&
      dense.size() >= view.size() && (packs ? dense : view).writable() &&
      !meet(ViewAccess::bounds(view), ViewAccess::bounds(dense)) && is_dense(dense);
  if (!is_simple || checked_by_environment() || (!packs && examine_type(element))) return false;
  const Nest nest = plan_of(element).root.nest();
  const Transfer transfer{
      direction, nest, ViewAccess::pointer(view, nest.offset), ViewAccess::lowest_pointer(dense), 0,
      nest.bytes};
  if (combiner != nullptr) {
    host::combine(transfer, *combiner);
  } else {
    host::run(transfer);
  }
  return true;
}

/// The same with an op, for two views of as many elements of one scalar type.
inline bool try_shortcut(const View& origin, const View& target, Op op,
                         const MoveOptions& options) {
  const std::optional<Basic>& type = node_of(ViewAccess::element(target)).summary.basic;
  if (target.memory() != Memory::host || !type || origin.size() != target.size() ||
      node_of(ViewAccess::element(origin)).summary.basic != type)
    return false;
  const host::Combiner combiner = host::combiner_for(*type, op);
  return combiner.line != nullptr &&
         try_shortcut<Direction::unpack>(target, origin, options, &combiner);
}

}  // namespace dtpack::detail
