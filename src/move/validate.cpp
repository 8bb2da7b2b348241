#include "move/validate.hpp"

#include <cstdlib>

#include "move/view_access.hpp"
#include "plan/blocks.hpp"
#include "plan/overlap.hpp"
#include "type/require.hpp"

namespace dtpack::detail {
namespace {

/// How many blocks are compared with the packed buffer outside checked mode.
constexpr std::int64_t blocks_to_compare = 4096;

struct OverlapProof {
  bool found;
};

bool cheap_test_finds_overlap(const View& view, std::int64_t true_extent) {
  if (view.size() > true_extent) return true;
  const Node& element = node_of(ViewAccess::element(view));
  if (examine_type(element)) return true;
  return view.size() > element.summary.size && loops_prove_overlap(ViewLayout(view).nest());
}

}  // namespace

bool checked_by_environment() {
  static const bool is_set = [] {
    const char* value = std::getenv("DTPACK_CHECK");  // NOLINT(concurrency-mt-unsafe)
    const std::string_view text = value != nullptr ? value : "";
    if (text.empty() || text == "0" || text == "1") return text == "1";
    fail(ErrorCode::invalid_argument, "DTPACK_CHECK is \"", text, "\"; it must be 0 or 1");
  }();
  return is_set;
}

bool examine_type(const Node& node) {
  const auto examine = [&] { return OverlapProof{plan_proves_overlap(plan_of(node))}; };
  return node.attachments.get<OverlapProof>(examine).found;
}

void require_destination(std::string_view call, const View& view, bool checked) {
  if (view.size() == 0) return;
  if (!view.writable()) {
    fail(ErrorCode::wrong_memory, call, ": the destination was made from a pointer to const");
  }
  if (ViewAccess::known_dense(view)) return;
  const auto true_extent =
      static_cast<std::int64_t>(ViewAccess::end_address(view) - ViewAccess::lowest_address(view));
  if (cheap_test_finds_overlap(view, true_extent) ||
      (checked && overlaps(ViewLayout(view).nest()))) {
    fail(ErrorCode::overlap, call, ": the destination overlaps itself (", view.size(),
         " bytes of data in a span of ", true_extent, "); such a layout can only be a source");
  }
}

void require_separate(std::string_view call, const Transfer& transfer, const View& view,
                      bool checked) {
  const auto packed_begin = reinterpret_cast<std::uintptr_t>(transfer.packed);
  const std::uintptr_t packed_end = packed_begin + (transfer.end - transfer.begin);
  const auto meets_packed = [&](std::uintptr_t begin, std::uintptr_t end) {
    return begin < packed_end && packed_begin < end;
  };
  const std::uintptr_t lowest = ViewAccess::lowest_address(view);
  const std::uintptr_t end = ViewAccess::end_address(view);
  if (!meets_packed(lowest, end)) return;

  // The two ends of the true bounds are always data.
  bool shared = transfer.end - transfer.begin == view.size() &&
                (meets_packed(lowest, lowest + 1) || meets_packed(end - 1, end));
  std::int64_t compared = 0;
  for_each_block(transfer.nest, transfer.begin, transfer.end,
                 [&](std::int64_t offset, std::int64_t length) {
                   const std::uintptr_t block = ViewAccess::address(view, offset);
                   shared = shared || meets_packed(block, block + length);
                   return !shared && (checked || ++compared < blocks_to_compare);
                 });
  if (!shared) return;
  fail(ErrorCode::overlap, call, ": the packed buffer, ", transfer.end - transfer.begin,
       " bytes at offset ", static_cast<std::int64_t>(packed_begin - ViewAccess::address(view, 0)),
       " of the view, shares bytes with the layout");
}

ByteRange resolve_window(std::string_view call, ByteRange window, std::int64_t size) {
  require_non_negative(call, "the window's offset", window.offset);
  require_non_negative(call, "the window's length", window.length);
  if (window.length == ByteRange::to_end) {
    window.length = std::max<std::int64_t>(size - window.offset, 0);
  }
  if (window.length <= size - window.offset) return window;
  fail(ErrorCode::out_of_range, call, ": the window of ", window.length, " bytes at offset ",
       window.offset, " reaches past the view's ", size, " packed bytes");
}

}  // namespace dtpack::detail
