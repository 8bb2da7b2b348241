#include "view/indices.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "device/scratch.hpp"
#include "device/streams.hpp"
#include "device/transfer.hpp"
#include "dtpack/constructors.hpp"
#include "host/kernels.hpp"
#include "type/basic_info.hpp"
#include "view/overlap.hpp"

namespace dtpack {
namespace detail {
namespace {

/// Calls `visit(Integer())` if `type` is an integer of up to 64 bits, and says whether it did.
template <class Visit>
bool visit_index_type(Basic type, const Visit& visit) {
  const auto as = [&]<class Integer>(Integer zero) {
    if (basic_of<Integer>() == type) visit(zero);
    return basic_of<Integer>() == type;
  };
  return as(std::int32_t{}) || as(std::int64_t{}) || as(std::int8_t{}) || as(std::int16_t{}) ||
         as(std::uint8_t{}) || as(std::uint16_t{}) || as(std::uint32_t{}) || as(std::uint64_t{});
}

Basic require_index_type(const View& indices) {
  const std::optional<Basic> basic = ViewAccess::element(indices).basic();
  const Basic type = matching_type(basic.value_or(Basic::byte));
  if (visit_index_type(type, [](auto) {})) return type;
  fail(ErrorCode::invalid_argument, "indexed: the indices are ",
       basic ? name(*basic) : "of mixed types", ", not integers of up to 64 bits");
}

/// Refuses one of two things on a GPU and the other out of its reach, or the reverse.
void require_beside(const char* first, Memory first_memory, const char* second,
                    Memory second_memory) {
  if (is_device_memory(second_memory) && !is_device_memory(first_memory)) {
    fail(ErrorCode::wrong_memory, "indexed: the ", second, " is on a GPU, but the ", first,
         " is not");
  }
  if (second_memory == Memory::host && is_device_memory(first_memory)) {
    fail(ErrorCode::wrong_memory, "indexed: the ", first, " is on a GPU, but the ", second,
         " is pageable host memory");
  }
}

/// Where the indices are, or pageable if this word beside them is, so that no kernel is given it.
Memory with_word(Memory indices, const char* what, const void* word) {
  if (word == nullptr || indices == Memory::host) return indices;
  const Memory memory = device::locate(word).memory;
  require_beside("index array", indices, what, memory);
  return memory == Memory::host ? memory : indices;
}

View line_of(const void* first, Basic type, std::int64_t count, std::int64_t stride_bytes) {
  return ViewAccess::make(first, type, std::array{ViewAccess::Dimension{count, stride_bytes}},
                          {.memory = Memory::host});
}

/// The first `count` integers of a line. With `kernels`, one fetches them, and the host waits.
std::vector<std::int64_t> read_integers(const std::byte* first, Basic type, std::int64_t count,
                                        std::int64_t stride_bytes, std::optional<Stream> kernels) {
  std::vector<std::int64_t> values(count);
  device::Scratch fetched;
  if (kernels && count > 0) {
    const View line = line_of(first, type, count, stride_bytes);
    fetched = device::Scratch(line.size(), Memory::pinned);
    const device::WaitOnFailure guard(kernels);
    device::enqueue({Direction::pack, ViewLayout(line).nest(), ViewAccess::pointer(line, 0),
                     fetched.data(), 0, line.size()},
                    basic_node(type), *kernels);
    device::wait_for(*kernels);
    first = fetched.data();
    stride_bytes = info(type).size;
  }
  visit_index_type(type, [&](auto value) {
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(&value, first + i * stride_bytes, sizeof value);
      values[i] = static_cast<std::int64_t>(value);  // NOLINT(*-signed-char-misuse)
    }
  });
  return values;
}

std::int64_t count_in_use(std::string_view call, const Selection& selection,
                          std::optional<Stream> kernels) {
  if (!selection.count) return selection.indices.size();
  const Table& word = *selection.count;
  const Basic type = word.is_wide() ? Basic::int64 : Basic::int32;
  const std::int64_t count =
      kernels ? read_integers(word.entries<std::byte>(), type, 1, 0, kernels)[0] : word.entry(0);
  if (count >= 0 && count <= selection.indices.size()) return count;
  fail(ErrorCode::out_of_range, call, ": the count of indices is ", count,
       ", but there is room for ", selection.indices.size());
}

void require_in_range(std::string_view call, const Selection& selection, std::int64_t index) {
  if ((index >= 0 && index < selection.bound) || index == selection.skip) return;
  const std::string text = selection.index_type == Basic::uint64
                               ? std::to_string(static_cast<std::uint64_t>(index))
                               : std::to_string(index);
  fail(ErrorCode::out_of_range, call, ": index ", text, " is outside dimension ",
       selection.dimension, ", whose length is ", selection.bound);
}

/// The indices in use, of which it refuses any that is out of range.
std::vector<std::int64_t> read_indices(std::string_view call, const Selection& selection,
                                       std::optional<Stream> kernels) {
  std::vector<std::int64_t> indices =
      read_integers(selection.indices.entries<std::byte>(), selection.index_type,
                    count_in_use(call, selection, kernels), selection.index_stride_bytes, kernels);
  for (const std::int64_t index : indices) require_in_range(call, selection, index);
  return indices;
}

void require_dense_in_range(std::string_view call, const Selection& selection) {
  const Table& indices = selection.indices;
  const std::int64_t count = count_in_use(call, selection, std::nullopt);
  if (host::all_under(indices, count, selection.bound)) return;
  for (std::int64_t i = 0; i < count; ++i) require_in_range(call, selection, indices.entry(i));
}

/// Whether both views select along one dimension of one array, whose slices share no byte.
bool select_from_one_array(const View& a, const View& b) {
  const Selection* first = ViewAccess::selection(a);
  const Selection* second = ViewAccess::selection(b);
  const auto same = [](ViewAccess::Dimension x, ViewAccess::Dimension y) {
    return x.count == y.count && x.stride_bytes == y.stride_bytes;
  };
  if (first == nullptr || second == nullptr || first->dimension != second->dimension ||
      ViewAccess::bounds(a) != ViewAccess::bounds(b) ||
      !std::ranges::equal(ViewAccess::dimensions(a), ViewAccess::dimensions(b), same))
    return false;
  // Equal bounds and dimensions leave the elements with equal bounds.
  const Summary& element = node_of(ViewAccess::element(a)).summary;
  return loops_step_clear(ViewAccess::dimensions(a), element.true_ub - element.true_lb);
}

std::optional<std::int64_t> common_index(std::string_view call, const View& a, const View& b,
                                         std::optional<Stream> kernels) {
  const std::vector<std::int64_t> taken = sorted_indices(call, *ViewAccess::selection(a), kernels);
  const Selection& second = *ViewAccess::selection(b);
  for (const std::int64_t index : read_indices(call, second, kernels)) {
    if (index != second.skip && std::ranges::binary_search(taken, index)) return index;
  }
  return std::nullopt;
}

/// For uint64, a negative value stands for the one with the same bits.
void require_skip_fits(std::optional<std::int64_t> skip, Basic type) {
  visit_index_type(type, [&]<class Integer>(Integer /*zero*/) {
    if (!skip || sizeof(Integer) == sizeof *skip || std::in_range<Integer>(*skip)) return;
    fail(ErrorCode::invalid_argument, "indexed: skip is ", *skip, ", which no index of type ",
         name(type), " can be");
  });
}

}  // namespace

NumberLine number_line(std::string_view call, const char* what, const View& array, Basic type) {
  const std::int64_t size = info(type).size;
  NumberLine line{ViewAccess::lowest_pointer(array), array.size() / size, size};
  if (array.size() == 0) return line;
  if (!is_dense(array)) {
    const ViewLayout layout(array);
    const Nest& nest = layout.nest();
    if (!is_regular(nest) || nest.axes.size() != 1 || nest.leaf.bytes != size)
      fail(ErrorCode::invalid_argument, call, ": the ", what, " are not evenly spaced in memory");
    line = {ViewAccess::pointer(array, nest.offset), line.count, nest.axes[0].stride_bytes};
  }
  if ((reinterpret_cast<std::uintptr_t>(line.first) | line.stride_bytes) % size == 0) return line;
  fail(ErrorCode::invalid_argument, call, ": the ", what, " are not aligned to ", size, " bytes");
}

View index_array(const Selection& selection) {
  return line_of(selection.indices.entries<void>(), selection.index_type, selection.indices.size(),
                 selection.index_stride_bytes);
}

std::array<AddressRange, 2> index_bounds(const Selection& selection) {
  const auto first = reinterpret_cast<std::uintptr_t>(selection.indices.entries<void>());
  const std::uintptr_t last = first + (selection.indices.size() - 1) * selection.index_stride_bytes;
  std::array<AddressRange, 2> bounds{
      {{std::min(first, last), std::max(first, last) + info(selection.index_type).size}, {}}};
  if (selection.count) {
    const std::span<const std::byte> count = selection.count->storage();
    const auto start = reinterpret_cast<std::uintptr_t>(count.data());
    bounds[1] = {start, start + count.size()};
  }
  return bounds;
}

bool may_hold_indices(AddressRange range, const Selection& selection) {
  const auto [indices, count] = index_bounds(selection);
  return intersects(indices, range) || intersects(count, range);
}

void require_valid_indices(std::string_view call, const View& view, const IndexChecks& checks) {
  const Selection* selection = ViewAccess::selection(view);
  if (selection == nullptr) return;
  const bool tests_slices = checks.slices_may_overlap && (checks.checked || !selection->unique);
  if (checks.kernels && !checks.checked) {
    if (!tests_slices) return;
    fail(ErrorCode::overlap, call,
         ": the destination's slices reach into one another, and the indices are on a GPU; if "
         "those that they name share no bytes, promise that with the unique option");
  }
  const bool tests_promise = checks.checked && checks.is_destination && selection->unique;
  if (!tests_slices && !tests_promise) {
    if (!checks.kernels && has_dense_indices(*selection))
      return require_dense_in_range(call, *selection);
    read_indices(call, *selection, checks.kernels);
    return;
  }
  std::vector<std::int64_t> indices = sorted_indices(call, *selection, checks.kernels);
  const auto repeat = std::ranges::adjacent_find(indices);
  if (tests_promise && repeat != indices.end()) {
    fail(ErrorCode::overlap, call, ": the destination names index ", *repeat,
         " more than once, though its indices are promised to be unique");
  }
  indices.erase(std::unique(repeat, indices.end()), indices.end());
  if (tests_slices && slices_overlap(view, indices))
    fail(ErrorCode::overlap, call, ": the destination overlaps itself at the indices given");
}

View with_copied_indices(std::string_view call, const View& view) {
  const Selection* given = ViewAccess::selection(view);
  if (given == nullptr || view.size() == 0) return view;
  struct Copy {
    std::vector<std::int64_t> indices;
    std::int64_t count = 0;
    std::optional<Selection> selection;
  };
  const auto copy = std::make_shared<Copy>();
  copy->indices = read_indices(call, *given, std::nullopt);
  copy->count = std::ssize(copy->indices);
  copy->indices.resize(given->indices.size());
  copy->selection.emplace(
      Selection{Table(copy->indices.data(), given->indices.size(), true, given->indices.scale()),
                given->count ? std::optional(Table(&copy->count, 1, true, 1)) : std::nullopt,
                nullptr, given->dimension, given->bound, Memory::host, -1, Basic::int64,
                sizeof(std::int64_t), given->skip, given->unique});
  return ViewAccess::with_selection(view, {copy, &*copy->selection});
}

std::vector<std::int64_t> sorted_indices(std::string_view call, const Selection& selection,
                                         std::optional<Stream> kernels) {
  std::vector<std::int64_t> indices = read_indices(call, selection, kernels);
  if (selection.skip) std::erase(indices, *selection.skip);
  std::ranges::sort(indices);
  return indices;
}

Selection part_of(const Selection& selection, std::int64_t first, std::int64_t count,
                  std::size_t dimension) {
  const Table& all = selection.indices;
  return {Table(all.entries<std::byte>() + first * selection.index_stride_bytes, count,
                all.is_wide(), all.scale()),
          std::nullopt,
          selection.status,
          dimension,
          selection.bound,
          selection.memory,
          selection.device,
          selection.index_type,
          selection.index_stride_bytes,
          selection.skip,
          selection.unique};
}

View with_fixed_indices(const View& view, std::vector<std::int64_t> sorted) {
  const Selection* selection = ViewAccess::selection(view);
  std::vector<std::int64_t> offsets = std::move(sorted);
  offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
  for (std::int64_t& offset : offsets) offset *= selection->indices.scale();
  Type type = ViewAccess::element(view);
  const auto dimensions = ViewAccess::dimensions(view);
  for (std::size_t d = dimensions.size(); d-- > 0;) {
    type = d == selection->dimension
               ? hindexed_block(1, offsets, type)
               : hvector(dimensions[d].count, 1, dimensions[d].stride_bytes, type);
  }
  return {view.data(), type, 1, {.memory = view.memory()}};
}

bool select_different_slices(const View& a, const View& b) {
  // Short slices pass through scratch in less time than their indices take to sort.
  constexpr std::int64_t min_slice_bytes = 1024;
  return select_from_one_array(a, b) &&
         a.size() / ViewAccess::selection(a)->indices.size() >= min_slice_bytes &&
         !common_index("copy", a, b, std::nullopt);
}

void require_different_slices(std::string_view call, const View& a, const View& b,
                              std::optional<Stream> kernels) {
  if (!select_from_one_array(a, b)) return;
  if (const std::optional<std::int64_t> index = common_index(call, a, b, kernels)) {
    fail(ErrorCode::overlap, call, ": the source and the destination both name index ", *index,
         ", though they are promised to be disjoint");
  }
}

}  // namespace detail

View indexed(const View& view, const View& indices, std::int64_t dimension,
             const IndexOptions& options) {
  using detail::fail;
  using detail::Table;
  using detail::ViewAccess;
  const auto dimensions = ViewAccess::dimensions(view);
  if (ViewAccess::selection(view) != nullptr)
    fail(ErrorCode::unsupported, "indexed: the view has run-time indices already");
  if (dimension < 0 || dimension >= std::ssize(dimensions)) {
    fail(ErrorCode::invalid_argument, "indexed: there is no dimension ", dimension,
         " in a view of rank ", dimensions.size());
  }
  const Basic type = detail::require_index_type(indices);
  detail::require_skip_fits(options.skip, type);
  const auto [first, capacity, index_stride_bytes] =
      detail::number_line("indexed", "indices", indices, type);
  const auto [bound, stride_bytes] = dimensions[dimension];
  if (bound == 0 && capacity > 0) {
    fail(ErrorCode::out_of_range, "indexed: dimension ", dimension, " is empty, so none of the ",
         capacity, " indices can be valid");
  }

  device::Location location = ViewAccess::location(indices);
  if (view.size() > 0 && capacity > 0)
    detail::require_beside("data", view.memory(), "index array", location.memory);
  std::optional<Table> count;
  std::visit(
      [&](const auto* word) {
        location.memory = detail::with_word(location.memory, "count", word);
        if (word != nullptr) count.emplace(word, 1, sizeof *word == sizeof(std::int64_t), 1);
      },
      options.count);
  location.memory = detail::with_word(location.memory, "status word", options.status);
  return ViewAccess::select(
      view,
      {Table(first, capacity, detail::info(type).size == sizeof(std::int64_t), stride_bytes),
       std::move(count), options.status, static_cast<std::size_t>(dimension), bound,
       location.memory, location.device, type, index_stride_bytes, options.skip, options.unique},
      view.size() == 0 ? 0 : detail::Checked{"indexed"}.multiply(view.size() / bound, capacity));
}

}  // namespace dtpack
