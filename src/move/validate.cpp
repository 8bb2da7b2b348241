#include "move/validate.hpp"

#include <cstdlib>

#include "move/view_access.hpp"
#include "plan/overlap.hpp"
#include "type/require.hpp"

namespace dtpack::detail {
namespace {

/// No object lies in the first page, so a layout that reaches it has a null pointer by mistake.
constexpr std::intptr_t lowest_valid_address = 4096;

struct OverlapProof {
  bool found;
};

bool cheap_test_finds_overlap(const View& view, std::int64_t true_extent) {
  const Selection* selection = ViewAccess::selection(view);
  if (selection == nullptr
          ? view.size() > true_extent
          : selection->indices.scale() == 0 && selection->indices.size() > 1 && !selection->count) {
    return true;
  }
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
  const auto examine = [&] {
    const Summary& summary = node.summary;
    return OverlapProof{plan_proves_overlap(plan_of(node)) ||
                        summary.size > summary.true_ub - summary.true_lb};
  };
  return node.attachments.get<OverlapProof>(examine).found;
}

device::Location locate_ends(const View& view) {
  const auto [begin, end] = ViewAccess::bounds(view);
  const std::byte* const lowest = ViewAccess::lowest_pointer(view);
  const device::Location first = device::locate(lowest);
  const device::Location last = device::locate(lowest + (end - begin - 1));
  if (first.memory == last.memory && first.device == last.device) return first;
  if (!is_device_memory(first.memory) && !is_device_memory(last.memory)) return {};
  fail(ErrorCode::wrong_memory, "view: the two ends of the layout, ", end - begin,
       " bytes apart, are not in the same GPU's memory; does it reach past its allocation?");
}

void require_addressable(std::string_view call, const View& view) {
  const auto lowest = static_cast<std::intptr_t>(ViewAccess::lowest_address(view));
  if (view.size() == 0 || view.data() != nullptr || lowest >= lowest_valid_address) return;
  fail(ErrorCode::invalid_argument, call, ": the pointer is null, but the layout holds ",
       view.size(), " bytes and its displacements, from ", lowest, ", are not addresses");
}

void require_writable(std::string_view call, const View& view) {
  if (view.writable()) return;
  fail(ErrorCode::wrong_memory, call, ": the destination was made from a pointer to const");
}

void require_packed_buffer(std::string_view call, const View& packed, std::int64_t bytes) {
  if (packed.size() < bytes) {
    fail(ErrorCode::out_of_range, call, ": the packed buffer holds ", packed.size(),
         " bytes, but the move needs ", bytes);
  }
  if (!is_dense(packed)) {
    fail(ErrorCode::invalid_argument, call, ": the packed buffer, of ", packed.size(),
         " bytes, is not one contiguous block in order");
  }
}

void require_no_capture(std::string_view call, Stream stream) {
  if (!device::is_capturing(stream)) return;
  fail(ErrorCode::capture, call, ": checked mode cannot be captured in a CUDA graph");
}

void require_destination(std::string_view call, const View& view, bool checked) {
  if (view.size() == 0) return;
  require_writable(call, view);
  if (ViewAccess::known_dense(view)) return;
  const auto true_extent =
      static_cast<std::int64_t>(ViewAccess::end_address(view) - ViewAccess::lowest_address(view));
  if (cheap_test_finds_overlap(view, true_extent) ||
      (checked && ViewAccess::selection(view) == nullptr && overlaps(ViewLayout(view).nest()))) {
    fail(ErrorCode::overlap, call, ": the destination overlaps itself (", view.size(),
         " bytes of data in a span of ", true_extent, "); such a layout can only be a source");
  }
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
