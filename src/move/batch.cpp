#include "dtpack/batch.hpp"

#include "base/require.hpp"
#include "move/check.hpp"
#include "move/fast_path.hpp"

namespace dtpack {

struct Batch::State : detail::PreparedViews {
  using PreparedViews::PreparedViews;

  /// Asking at each call would add a tenth to a small batch's time.
  bool all_memory_is_host = device::all_memory_is_host();
};

namespace detail {

struct BatchAccess {
  static const PreparedViews& views(const Batch& batch) { return *batch.state_; }
  static bool all_memory_is_host(const Batch& batch) { return batch.state_->all_memory_is_host; }
};

namespace {

void require_same_memory(std::string_view call, const View& layout, std::size_t index,
                         const void* pointer) {
  if (layout.size() == 0 || pointer == layout.data()) return;
  const device::Location given = ViewAccess::location(layout);
  const device::Location found =
      device::locate(ViewAccess::lowest_pointer(ViewAccess::rebase(layout, pointer)));
  const auto refuse = [&](const auto&... parts) {
    fail(ErrorCode::wrong_memory, call, ": pointer ", index, " is to ", parts...);
  };
  if (found.memory == Memory::device && !is_device_memory(given.memory))
    refuse("device memory, but its view in the batch is of host memory");
  if (found.memory == Memory::host && is_device_memory(given.memory))
    refuse("pageable host memory, but its view in the batch is on a GPU");
  if (found.device >= 0 && given.device >= 0 && found.device != given.device)
    refuse("GPU ", found.device, ", but its view in the batch is on GPU ", given.device);
}

/// Asking CUDA about each pointer would cost what a batch saves, so only checked mode does.
void require_same_memories(std::string_view call, const PreparedViews& prepared,
                           std::span<const void* const> pointers, bool checked) {
  const auto require = [&](std::size_t i) {
    require_same_memory(call, prepared.views[i], i, pointers[i]);
  };
  if (checked || checked_by_environment()) {
    for (std::size_t i = 0; i < pointers.size(); ++i) require(i);
  } else if (!prepared.kinds.empty()) {
    require(prepared.kinds.front());
  }
}

[[gnu::noinline]] void require_pointers(std::string_view call, const PreparedViews& prepared,
                                        std::span<const void* const> pointers,
                                        const MoveOptions& options) {
  require_same_length(call, "the batch", prepared.views.size(), "the list of pointers",
                      pointers.size());
  for (std::size_t i = 0; i < pointers.size(); ++i) {
    if (pointers[i] == nullptr)
      require_addressable(call, ViewAccess::rebase(prepared.views[i], nullptr));
  }
  if (!device::all_memory_is_host())
    require_same_memories(call, prepared, pointers, options.checked);
}

ViewList at_pointers(std::string_view call, const Batch& batch,
                     std::span<const void* const> pointers, const MoveOptions& options) {
  const PreparedViews& prepared = BatchAccess::views(batch);
  bool are_usual =
      pointers.size() == prepared.views.size() && BatchAccess::all_memory_is_host(batch);
  for (const void* pointer : pointers) are_usual = are_usual && pointer != nullptr;
  if (!are_usual) [[unlikely]]
    require_pointers(call, prepared, pointers, options);
  return ViewList(prepared, pointers);
}

/// The fast path, for which all but the packed buffer and the pointers was checked beforehand.
template <Direction direction>
bool try_batch(const ViewList& views, const View& packed, const MoveOptions& options) {
  const PreparedViews& prepared = *views.prepared();
  if (prepared.routines.empty() || packed.memory() != Memory::host || !is_simple(options) ||
      packed.size() < prepared.bytes || !is_dense(packed))
    return false;
  std::byte* const start = ViewAccess::lowest_pointer(packed);
  if (!options.disjoint &&
      !views.keep_clear_of(ViewAccess::bounds(packed), direction == Direction::unpack))
    return false;
  if constexpr (direction == Direction::pack) {
    if (!packed.writable() || options.op != Op::replace) return false;
  } else {
    if (!prepared.are_writable && views.replaced_bases().empty()) return false;
    if (options.op != Op::replace) {
      const host::Combiner combiner = combiner_from(packed, prepared.type, options.op);
      if (combiner.line != nullptr) views.run_routines<direction>(start, &combiner);
      return combiner.line != nullptr;
    }
  }
  views.run_routines<direction>(start, nullptr);
  return true;
}

[[gnu::noinline]] std::int64_t check_and_run(Direction direction, const ViewList& views,
                                             const View& packed, const MoveOptions& options) {
  const Move move = check_packed(direction, views, packed, options);
  run_call(direction == Direction::pack ? "pack" : "unpack", move);
  return move.window.length;
}

template <Direction direction>
std::int64_t move_batch(const ViewList& views, const View& packed, const MoveOptions& options) {
  if (try_batch<direction>(views, packed, options)) return views.prepared()->bytes;
  return check_and_run(direction, views, packed, options);
}

}  // namespace
}  // namespace detail

Batch::Batch(Views views) : state_(std::make_shared<const State>("Batch", views)) {}

std::int64_t Batch::size() const noexcept { return state_->bytes; }

[[gnu::flatten]] std::int64_t pack(const Batch& sources, const View& packed,
                                   const MoveOptions& options) {
  const detail::ViewList views(detail::BatchAccess::views(sources));
  return detail::move_batch<detail::Direction::pack>(views, packed, options);
}

[[gnu::flatten]] std::int64_t unpack(const View& packed, const Batch& destinations,
                                     const MoveOptions& options) {
  const detail::ViewList views(detail::BatchAccess::views(destinations));
  return detail::move_batch<detail::Direction::unpack>(views, packed, options);
}

[[gnu::flatten]] std::int64_t pack(const Batch& layouts, std::span<const void* const> sources,
                                   const View& packed, const MoveOptions& options) {
  const detail::ViewList views = detail::at_pointers("pack", layouts, sources, options);
  return detail::move_batch<detail::Direction::pack>(views, packed, options);
}

[[gnu::flatten]] std::int64_t unpack(const View& packed, const Batch& layouts,
                                     std::span<void* const> destinations,
                                     const MoveOptions& options) {
  const detail::ViewList views = detail::at_pointers("unpack", layouts, destinations, options);
  return detail::move_batch<detail::Direction::unpack>(views, packed, options);
}

}  // namespace dtpack
