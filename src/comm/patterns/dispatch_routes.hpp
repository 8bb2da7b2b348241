// What a Dispatch learns from its bins: which rows go to each rank, and where those that come lie.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <vector>

#include "comm/collectives/collective.hpp"
#include "dtpack/dispatch.hpp"

namespace dtpack::detail {

/// An entry is a place in the bins: `row * columns + column`. None of this changes once it is made.
struct DispatchRoutes {
  [[nodiscard]] std::int64_t entries() const { return rows * columns; }
  /// The entries that are sent, by bin and then in their own order.
  [[nodiscard]] std::int64_t* sorted_entries() const;
  /// The row of each.
  [[nodiscard]] std::int64_t* sorted_rows() const;
  /// Keeps those two for as long as work that `call` has queued may use them.
  void keep_tables_for(Collective& call) const;

  /// Which of its communicator's collective calls made it. All ranks have the same.
  int number = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 1;
  /// Holds the sorted entries and rows, on the GPU if that sorted them. Null if there are none.
  std::shared_ptr<const device::Scratch> tables;

  /// Where each rank's part of the sorted entries begins, and where the last one ends.
  std::vector<std::int64_t> sent_starts;
  /// The same for the rows that arrive, with a part for each `own bin * ranks + source rank`.
  std::vector<std::int64_t> received_starts;
  std::vector<std::int64_t> counts;  ///< For each of this rank's bins.
};

/// What the derivatives in `dtpack.torch` need of a Dispatch.
struct DispatchAccess {
  [[nodiscard]] static const DispatchRoutes& routes(const Dispatch& dispatch);
  /// What the same bins would give as one column, so that each entry has a row of its own. It is
  /// not collective, and shares the sorted entries.
  [[nodiscard]] static Dispatch flattened(const Dispatch& dispatch);
};

/// Sorts the entries and exchanges their counts, which is a collective call.
[[nodiscard]] DispatchRoutes make_routes(CommState& comm, const View& bins,
                                         const DispatchOptions& options);

/// Takes this rank's place in that call, for the C and Python layers when they have refused its
/// arguments. It throws `cause`, and the other ranks its like, as with `refuse_collective`.
[[noreturn]] void refuse_dispatch(const Comm& comm, const std::exception_ptr& cause, bool checked);

/// Refuses a view that has no first dimension, or has run-time indices. `role` names it.
void require_rows(std::string_view call, const char* role, const View& view);

}  // namespace dtpack::detail
