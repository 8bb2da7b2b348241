#include "host/cuts.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace dtpack::host {
namespace {

/// How far a cut may move, so that the parts stay balanced.
std::int64_t slack_of(const Cuts& cuts) {
  return (cuts.back() - cuts.front()) / (std::ssize(cuts) - 1) / 16;
}

/// The least multiple of `unit` that is whole turns of the outermost axis that keeps it in `slack`.
std::int64_t whole_turns(detail::Nest nest, std::int64_t unit, std::int64_t slack) {
  while (!nest.axes.empty()) {
    nest = nest.inner();
    if (nest.bytes > slack) continue;
    // Both divide the bytes of the move, so this cannot overflow.
    if (const std::int64_t both = std::lcm(nest.bytes, unit); both <= slack) return both;
  }
  return unit;
}

/// To a multiple of `unit`, and of a power of two of them, which keeps tiles and cache lines whole.
std::int64_t round_down(std::int64_t position, std::int64_t unit, std::int64_t slack) {
  const auto units = static_cast<std::uint64_t>(std::max<std::int64_t>(slack / unit, 1));
  return position - position % (unit * static_cast<std::int64_t>(std::bit_floor(units)));
}

}  // namespace

Cuts even_cuts(std::int64_t begin, std::int64_t end, int parts) {
  Cuts cuts(parts + std::size_t{1}, end);
  for (int i = 0; i < parts; ++i) cuts[i] = begin + (end - begin) / parts * i;
  return cuts;
}

Cuts cuts_of(const detail::Transfer& transfer, int parts) {
  Cuts cuts = even_cuts(transfer.begin, transfer.end, parts);
  const std::int64_t slack = slack_of(cuts);
  const std::int64_t unit = whole_turns(transfer.nest, 1, slack);
  for (int i = 1; i < parts; ++i) cuts[i] = std::max(cuts[i - 1], round_down(cuts[i], unit, slack));
  return cuts;
}

Cuts cuts_of(const detail::PiecesMove& move, int parts) {
  Cuts cuts = even_cuts(move.begin, move.end, parts);
  const std::int64_t slack = slack_of(cuts);
  int next = 1;
  move.pieces.for_each([&](const detail::Piece& piece) {
    const std::int64_t start = piece.bytes_before;
    for (; next < parts && cuts[next] < start + piece.operand.nest.bytes; ++next) {
      std::int64_t unit = move.operation.is_plain() ? 1 : Type(piece.type).size();
      // Between two layouts, whole turns of both can go in lockstep.
      if (!move.operation.converts) unit = whole_turns(move.other.nest, unit, slack);
      unit = whole_turns(piece.operand.nest, unit, slack);
      cuts[next] = std::max(cuts[next - 1], start + round_down(cuts[next] - start, unit, slack));
    }
  });
  return cuts;
}

}  // namespace dtpack::host
