#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "comm/exchange/plan.hpp"
#include "comm/schedule/pipeline.hpp"
#include "move/move.hpp"

namespace dtpack::detail {

/// One side's arrays in a run.
struct ArraysOfRun {
  std::span<const void* const> pointers;  ///< Those of one field after another.
  Views views{};                          ///< If any has run-time indices: one for each pointer.
};

/// An Exchange's regions at the arrays of a run: its pipeline's data, and this rank's own moves.
class BoundViews {
 public:
  BoundViews(const ExchangePlan& plan, Pipeline& pipeline) : plan_(plan), pipeline_(pipeline) {}

  void place(ArraysOfRun sources, ArraysOfRun destinations, device::Location location);
  /// Gives `pipeline` the streams without their data, as for a run that this rank has refused.
  static void place_nothing(const ExchangePlan& plan, Pipeline& pipeline);

  /// The checks that set-up has had to leave: of run-time indices, and checked mode's of the
  /// memory.
  void check(const Placement& placement);
  /// When a move of this rank's own runs, with respect to the pipeline.
  enum class Phase : std::uint8_t { before, beside, after };
  [[nodiscard]] const OwnMoves& own_moves(Phase phase) const;
  /// Runs them, once they have been checked.
  void move_own(Phase phase, const Placement& placement);

  [[nodiscard]] Views read() const { return read_; }
  [[nodiscard]] Views written() const { return written_; }

 private:
  void require_different_slices(const Placement& placement) const;

  const ExchangePlan& plan_;
  Pipeline& pipeline_;
  /// Each has the views of the own moves first.
  std::vector<View> read_;
  std::vector<View> written_;
  std::array<std::vector<Move>, 3> moves_;  ///< Of each phase.
};

}  // namespace dtpack::detail
