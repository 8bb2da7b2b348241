#include "move/staged_view.hpp"

#include <algorithm>
#include <cstring>

#include "move/fast_path.hpp"
#include "type/basic_info.hpp"
#include "view/indices.hpp"

namespace dtpack::detail {
namespace {

constexpr std::string_view staging_call = "staging";

bool has_indices(const View& view) {
  return view.size() > 0 && ViewAccess::selection(view) != nullptr;
}

bool has_count(const View& view) { return has_indices(view) && ViewAccess::selection(view)->count; }

/// `view` through a copy of its indices and count, which kernels make in a new item of `copies`.
View with_indices_on_gpu(const View& view, const Placement& placement,
                         std::vector<device::QueuedScratch>& copies) {
  const Selection& given = *ViewAccess::selection(view);
  const View indices = index_array(given);
  constexpr std::int64_t count_bytes = sizeof(std::int64_t);
  std::byte* const copy =
      copies.emplace_back(count_bytes + indices.size(), Memory::device, placement.stream).data();
  run({.direction = Direction::pack, .views = ViewList(indices), .placement = placement},
      copy + count_bytes, {0, indices.size()});
  std::optional<Table> count;
  if (given.count) {
    const std::span<const std::byte> word = given.count->storage();
    const View source = bytes(word.data(), std::ssize(word), {.memory = given.memory});
    run({.direction = Direction::pack, .views = ViewList(source), .placement = placement}, copy,
        {0, source.size()});
    count.emplace(copy, 1, given.count->is_wide(), 1);
  }
  return ViewAccess::with_selection(
      view, std::make_shared<const Selection>(
                Selection{Table(copy + count_bytes, given.indices.size(), given.indices.is_wide(),
                                given.indices.scale()),
                          std::move(count), given.status, given.dimension, given.bound,
                          Memory::device, device::current_device(), given.index_type,
                          info(given.index_type).size, given.skip, given.unique}));
}

}  // namespace

std::vector<View> with_kept_indices(std::string_view call, std::span<const View> views,
                                    const Placement& placement,
                                    std::vector<device::QueuedScratch>& copies) {
  const device::DeviceGuard guard = placement.enter();
  std::vector<View> kept(views.begin(), views.end());
  for (View& view : kept) {
    if (!has_indices(view)) continue;
    view = placement.gpu ? with_indices_on_gpu(view, placement, copies)
                         : with_copied_indices(call, view);
  }
  return kept;
}

bool is_one_array(std::span<const View> views, Memory staging, std::int64_t alignment) {
  const View* first = nullptr;
  std::int64_t bytes = 0;
  for (const View& view : views) {
    if (view.size() == 0) continue;
    if (first == nullptr) first = &view;
    if (ViewAccess::lowest_address(view) != ViewAccess::lowest_address(*first) + bytes ||
        !serves_as(view.memory(), staging) || !is_dense(view))
      return false;
    bytes += view.size();
  }
  if (first == nullptr) return true;
  if ((ViewAccess::lowest_address(*first) & (alignment - 1)) != 0) return false;
  // A list of views, or a type's displacements, may name arrays that only happen to be adjacent.
  const bool is_plain_array = bytes == first->size() && ViewAccess::known_dense(*first);
  return is_plain_array || !is_device_memory(staging) ||
         device::is_one_allocation(ViewAccess::lowest_pointer(*first), bytes);
}

StagedView::StagedView(std::span<const View> views, const Placement& placement,
                       const StagingOptions& options)
    : views_(views),
      placement_(placement),
      operation_(options.operation),
      wire_types_(options.wire_types),
      weights_(options.weights),
      memory_(options.memory),
      in_order_(options.in_order) {
  for (std::size_t i = 0; i < views.size(); ++i)
    bytes_ = Checked{staging_call}.add(bytes_, bytes_of(i));
  if (bytes_ == 0) return;
  is_staged_ = options.must_stage || !operation_.is_plain() || !wire_types_.empty() ||
               !is_one_array(views, memory_, options.alignment);
  if (is_staged_) return;
  data_ = ViewAccess::lowest_pointer(
      *std::ranges::find_if(views, [](const View& view) { return view.size() > 0; }));
}

void StagedView::allocate(Release release, std::int64_t spare_bytes) {
  if (!is_staged_) return;
  const device::DeviceGuard guard = placement_.enter();
  data_ = buffer_
              .emplace(Checked{staging_call}.add(bytes_, spare_bytes), memory_,
                       release == Release::after_stream ? placement_.kernels() : std::nullopt)
              .data();
}

void StagedView::restage(Memory memory) {
  buffer_.reset();
  data_ = nullptr;
  memory_ = memory;
  is_staged_ = bytes_ > 0;
}

void StagedView::keep_indices(std::string_view call) {
  if (std::ranges::none_of(views_, has_indices)) return;
  kept_views_ = with_kept_indices(call, views_, placement_, kept_indices_);
  views_ = kept_views_;
}

void StagedView::pack() const {
  // Packing skips those places, where an earlier message may still lie.
  if (std::ranges::any_of(views_, has_count)) {
    if (memory_ == Memory::device) {
      const device::DeviceGuard guard = placement_.enter();
      device::clear(data_, bytes_, placement_.stream);
    } else {
      std::memset(data_, 0, bytes_);
    }
  }
  move(Direction::pack, {0, bytes_}, data_);
}

void StagedView::move(Direction direction, ByteRange window, std::byte* chunk) const {
  while (is_staged_ && window.length > 0) {
    ByteRange part = window;
    const std::span<const View> views = views_in(part);
    move_alike(direction, views, part, chunk);
    window = {window.offset + part.length, window.length - part.length};
    chunk += part.length;
  }
}

/// For some of its views that convert alike.
void StagedView::move_alike(Direction direction, std::span<const View> views, ByteRange window,
                            std::byte* chunk) const {
  const bool packs = direction == Direction::pack;
  arithmetic::Operation operation = operation_of(views.data() - views_.data());
  if (!placement_.gpu && operation.is_plain() && views.size() == 1 &&
      window.length == views[0].size() && try_whole_view(direction, views[0], chunk))
    return;
  if (packs) operation.op = Op::replace;
  run({.direction = direction,
       .views = ViewList(views),
       .operation = operation,
       .placement = placement_,
       .in_order = in_order_ && !packs,
       .is_packed_pinned = memory_ == Memory::pinned,
       .weights = packs ? Weights() : weights_},
      chunk, window);
}

arithmetic::Operation StagedView::operation_of(std::size_t view) const {
  arithmetic::Operation operation = operation_;
  if (wire_types_.empty()) return operation;
  operation.converts = wire_types_[view].has_value();
  operation.other_type = wire_types_[view].value_or(Basic::byte);
  return operation;
}

std::int64_t StagedView::bytes_of(std::size_t view) const {
  const arithmetic::Operation operation = operation_of(view);
  return operation.converts ? packed_bytes(staging_call, ViewList(views_[view]), operation)
                            : views_[view].size();
}

/// The first that the window meets, as far as they convert alike. The window then counts from the
/// first of them, and ends within the last.
std::span<const View> StagedView::views_in(ByteRange& window) const {
  if (views_.size() == 1 || (window.length == bytes_ && wire_types_.empty())) return views_;
  if (window.offset < cursor_offset_) {
    cursor_ = 0;
    cursor_offset_ = 0;
  }
  while (cursor_offset_ + bytes_of(cursor_) <= window.offset) cursor_offset_ += bytes_of(cursor_++);
  window.offset -= cursor_offset_;
  std::size_t past = cursor_;
  std::int64_t end = 0;
  while (end < window.offset + window.length &&
         (wire_types_.empty() || wire_types_[past] == wire_types_[cursor_]))
    end += bytes_of(past++);
  window.length = std::min(window.length, end - window.offset);
  return views_.subspan(cursor_, past - cursor_);
}

}  // namespace dtpack::detail
