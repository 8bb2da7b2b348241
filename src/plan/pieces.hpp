// Every move that is more than one plain pack or unpack, as both executors take it: a list of
// layouts, the pieces, whose elements go to or come from one other side in order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "arithmetic/operation.hpp"
#include "plan/plan.hpp"
#include "plan/selection.hpp"
#include "type/node.hpp"

namespace dtpack::detail {

struct Operand {
  std::uintptr_t base;
  Nest nest;
  const Node* type;  ///< Whose plan the nest is folded from; null for a packed buffer.
  const Selection* selection;
};

struct Piece {
  Operand operand;  ///< Its nest is empty if the piece is.
  Basic type;       ///< Of all its elements, if the move needs one.
  std::int64_t bytes_before;
  std::int64_t elements_before;
};

/// Pieces are made on demand, since each needs a folded plan.
class PieceList {
 public:
  using Visit = std::function<void(const Piece&)>;
  virtual void for_each(const Visit& visit) const = 0;

 protected:
  ~PieceList() = default;
};

struct PiecesMove {
  const PieceList& pieces;
  Operand other;
  bool pieces_are_source;
  arithmetic::Operation operation;
  std::int64_t begin;  ///< The window, in the bytes of all the pieces. It is not empty.
  std::int64_t end;
};

}  // namespace dtpack::detail
