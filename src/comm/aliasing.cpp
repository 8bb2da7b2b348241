#include "comm/aliasing.hpp"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "move/view_access.hpp"
#include "plan/blocks.hpp"
#include "type/fail.hpp"

namespace dtpack::detail {
namespace {

struct Bytes {
  std::uintptr_t begin;
  std::uintptr_t end;

  [[nodiscard]] bool holds(std::uintptr_t address) const {
    return begin <= address && address < end;
  }
  bool operator==(const Bytes&) const = default;
};

Bytes bounds_of(const View& view) {
  return {ViewAccess::lowest_address(view), ViewAccess::end_address(view)};
}

/// The first and last bytes of true bounds are always data, as are all those of a dense view.
bool has_an_end_in(Bytes ends, const View& view) {
  const Bytes bounds = bounds_of(view);
  if (ends.begin == bounds.begin || ends.end == bounds.end) return true;
  return (bounds.holds(ends.begin) || bounds.holds(ends.end - 1)) && is_dense(view);
}

template <class Visit>
bool all_blocks(const View& view, const Visit& visit) {
  const auto visit_bytes = [&](std::int64_t offset, std::int64_t length) {
    return visit(
        Bytes{ViewAccess::address(view, offset), ViewAccess::address(view, offset + length)});
  };
  return for_each_block(ViewLayout(view).nest(), 0, view.size(), visit_bytes);
}

/// The destination is known not to overlap itself, so its blocks' ends are in order too.
bool share_a_byte(const View& source, const View& destination) {
  std::vector<Bytes> written;
  all_blocks(destination, [&](Bytes block) {
    written.push_back(block);
    return true;
  });
  std::ranges::sort(written, {}, &Bytes::begin);
  return !all_blocks(source, [&](Bytes block) {
    const auto next = std::ranges::upper_bound(written, block.begin, {}, &Bytes::end);
    return next == written.end() || next->begin >= block.end;
  });
}

}  // namespace

bool is_same_view(const View& a, const View& b) {
  if (a.size() == 0 || a.size() != b.size() || bounds_of(a) != bounds_of(b)) return false;
  const ViewLayout first(a);
  const ViewLayout second(b);
  return first.nest().leaf == second.nest().leaf &&
         std::ranges::equal(first.nest().axes, second.nest().axes);
}

void require_disjoint(std::string_view call, const View& source, const View& destination,
                      bool checked) {
  if (source.size() == 0 || destination.size() == 0) return;
  const Bytes read = bounds_of(source);
  const Bytes written = bounds_of(destination);
  if (read.end <= written.begin || written.end <= read.begin) return;
  if (has_an_end_in(read, destination) || has_an_end_in(written, source) ||
      (checked && share_a_byte(source, destination))) {
    fail(ErrorCode::overlap, call, ": the source (", source.size(), " bytes) and the destination (",
         destination.size(), " bytes) share bytes, and are not the same view");
  }
}

}  // namespace dtpack::detail
