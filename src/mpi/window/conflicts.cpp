#include "mpi/window/conflicts.hpp"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "comm/operation.hpp"
#include "dtpack/constructors.hpp"
#include "type/basic_info.hpp"
#include "view/overlap.hpp"

namespace dtpack::detail {
namespace {

/// A view without run-time indices, of the bytes that copied ones select. Others stay as they are.
View selected_bytes(const View& view) {
  const Selection* selection = ViewAccess::selection(view);
  if (selection == nullptr || selection->memory != Memory::host) return view;
  const std::int64_t in_use =
      selection->count ? selection->count->entry(0) : selection->indices.size();
  std::vector<std::int64_t> offsets;
  for (std::int64_t i = 0; i < in_use; ++i) {
    if (selection->indices.entry(i) != selection->skip) offsets.push_back(selection->indices[i]);
  }
  std::ranges::sort(offsets);
  offsets.erase(std::ranges::unique(offsets).begin(), offsets.end());
  const auto all = ViewAccess::dimensions(view);
  std::vector<ViewAccess::Dimension> dimensions(all.begin(), all.end());
  dimensions[selection->dimension].count = 1;
  return ViewAccess::make(view.data(), hindexed_block(1, offsets, ViewAccess::element(view)),
                          dimensions, {.memory = view.memory()});
}

std::vector<View> selected_bytes(std::span<const View> views) {
  std::vector<View> selected;
  selected.reserve(views.size());
  for (const View& view : views) selected.push_back(selected_bytes(view));
  return selected;
}

// Indices are looked at only where the arrays that they select from share bytes.

bool two_share_bytes(std::span<const View> views) {
  Overlap found = overlap_among(views);
  if (found == Overlap::possible) found = overlap_among(selected_bytes(views));
  return found == Overlap::certain;
}

bool lists_share_bytes(std::span<const View> a, std::span<const View> b) {
  if (a.empty() || b.empty()) return false;
  Overlap found = overlap_between(a, b);
  if (found == Overlap::possible) found = overlap_between(selected_bytes(a), selected_bytes(b));
  return found == Overlap::certain;
}

/// Accumulates that have this alike may be applied in any order.
std::pair<Op, Basic> arithmetic_of(const IncomingAccess& access) {
  return {access.op, matching_type(*node_of(ViewAccess::element(access.view)).summary.basic)};
}

/// One origin's accumulates are applied in order, so they may differ. Two origins differ in some
/// bit of their ranks, so a few comparisons of lists cover all pairs of them.
void require_same_arithmetic(int rank, std::span<const IncomingAccess* const> accumulates) {
  std::set<std::pair<Op, Basic>> kinds;
  for (const IncomingAccess* access : accumulates) kinds.insert(arithmetic_of(*access));
  if (kinds.size() < 2) return;
  const auto last_origin = static_cast<unsigned>(accumulates.back()->origin);
  for (const auto& kind : kinds) {
    for (unsigned bit = 1; bit <= last_origin; bit *= 2) {
      std::vector<View> these;
      std::vector<View> others;
      for (const IncomingAccess* access : accumulates) {
        const bool has_bit = (static_cast<unsigned>(access->origin) & bit) != 0;
        const bool is_of_kind = arithmetic_of(*access) == kind;
        if (is_of_kind != has_bit) (is_of_kind ? these : others).push_back(access->view);
      }
      if (!lists_share_bytes(these, others)) continue;
      fail(ErrorCode::overlap, "fence: two ranks accumulate into the same bytes of rank ", rank,
           "'s window, one with ", name(kind.first), " of ", name(kind.second),
           " and one with another op or type; put a fence between them");
    }
  }
}

}  // namespace

void require_no_conflict(const CommState& comm, std::span<const Access> own,
                         std::span<const IncomingAccess> incoming) {
  const int rank = comm.rank();
  std::vector<View> written;
  std::vector<View> read;
  std::vector<View> accumulated;
  std::vector<const IncomingAccess*> accumulates;
  for (const Access& access : own)
    (access.kind == Access::Kind::get ? written : read).push_back(access.local);
  for (const IncomingAccess& access : incoming) {
    if (access.kind == Access::Kind::accumulate) {
      accumulated.push_back(access.view);
      accumulates.push_back(&access);
    } else {
      (access.kind == Access::Kind::put ? written : read).push_back(access.view);
    }
  }
  const auto refuse = [&](const char* conflict) {
    fail(ErrorCode::overlap, "fence: in rank ", rank, "'s memory, ", conflict,
         "; put a fence between them");
  };
  if (two_share_bytes(written)) refuse("two puts or gets write the same bytes");
  if (lists_share_bytes(read, written)) refuse("a put or get writes bytes that an access reads");
  if (lists_share_bytes(accumulated, written))
    refuse("a put or get writes bytes that an accumulate writes too");
  if (lists_share_bytes(read, accumulated))
    refuse("an accumulate writes bytes that an access reads");
  require_same_arithmetic(rank, accumulates);
  require_unused(comm, "fence", read, written);
  require_unused(comm, "fence", {}, accumulated);
}

bool surely_overlap(const View& a, const View& b) { return lists_share_bytes({&a, 1}, {&b, 1}); }

}  // namespace dtpack::detail
