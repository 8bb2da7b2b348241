// Arrays of small structs. A few fields move in each pass over a batch of elements.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "host/line.hpp"
#include "host/opaque.hpp"
#include "host/strategies.hpp"
#include "host/words.hpp"
#include "plan/blocks.hpp"

namespace dtpack::host {
namespace {

/// Some bytes of an element, at their offsets from it on both sides.
struct Field {
  std::int64_t to;
  std::int64_t from;
  std::int64_t bytes;
};

/// There are no registers for the offsets of more.
constexpr std::size_t words_a_pass = 4;
constexpr std::size_t max_passes = 4;

using WordsKernel = void (*)(std::byte* to, const std::byte* from, std::int64_t count,
                             std::int64_t to_stride, std::int64_t from_stride, const Field* words);

template <std::int64_t... widths>
void copy_words(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t to_stride,
                std::int64_t from_stride, const Field* words) {
  [&]<std::size_t... w>(std::index_sequence<w...>) {
    const std::array own{words[w]...};
    for (; count > 0; --count, advance(to, to_stride), advance(from, from_stride)) {
      make_opaque(to, from, count);
      (std::memcpy(to + own[w].to, from + own[w].from, widths), ...);
    }
  }(std::make_index_sequence<sizeof...(widths)>());
}

/// The kernel for the `chosen` widths and then those of `rest`, which fall from at most `width`.
template <std::int64_t width, std::int64_t... chosen>
WordsKernel words_kernel(std::span<const Field> rest) {
  if (rest[0].bytes == width) {
    if constexpr (sizeof...(chosen) + 1 < words_a_pass) {
      if (rest.size() > 1) return words_kernel<width, chosen..., width>(rest.subspan(1));
    }
    return copy_words<chosen..., width>;
  }
  if constexpr (width > 1) return words_kernel<width / 2, chosen...>(rest);
  return nullptr;
}

/// Cuts the fields into words, which may overlap. Returns none if `room` is too small.
std::span<Field> cut_into_words(std::span<const Field> fields, std::span<Field> room) {
  std::size_t used = 0;
  for (const Field& field : fields) {
    for_each_word(field.bytes, [&](std::int64_t at, std::int64_t width) {
      if (used < room.size()) room[used] = {field.to + at, field.from + at, width};
      ++used;
    });
  }
  return room.first(used <= room.size() ? used : 0);
}

/// Calls `body(memory, packed, first, count)` for batches of elements that fit the cache.
template <class Body>
void for_each_batch(const Box& box, std::size_t axis, const Body& body) {
  const Step& step = box.steps[axis];
  const std::int64_t apart =
      step.table != nullptr ? 2 * cache_line_bytes : std::abs(step.memory_stride);
  const std::int64_t footprint =
      std::max(step.packed_stride, std::min(apart, 2 * cache_line_bytes));
  const std::int64_t batch = std::max<std::int64_t>(fields_batch_bytes / footprint, 1);
  for_each_position(box.steps.first(axis), box.memory, box.packed,
                    [&](std::byte* memory, std::byte* packed) {
                      for (std::int64_t first = 0; first < step.count; first += batch)
                        body(memory, packed, first, std::min(batch, step.count - first));
                    });
}

void move_words(bool packs, const Box& box, std::size_t axis, std::span<Field> words) {
  std::array<WordsKernel, max_passes> kernels{};
  std::size_t passes = 0;
  for (std::size_t w = 0; w < words.size(); w += words_a_pass) {
    const std::span<Field> pass = words.subspan(w, std::min(words_a_pass, words.size() - w));
    std::ranges::sort(pass, std::ranges::greater(), &Field::bytes);
    kernels[passes++] = words_kernel<max_word_bytes>(pass);
  }
  const Step& step = box.steps[axis];
  const std::int64_t to_stride = packs ? step.packed_stride : step.memory_stride;
  const std::int64_t from_stride = packs ? step.memory_stride : step.packed_stride;
  for_each_batch(box, axis,
                 [&](std::byte* memory, std::byte* packed, std::int64_t first, std::int64_t count) {
                   for (std::size_t pass = 0; pass < passes; ++pass) {
                     kernels[pass]((packs ? packed : memory) + first * to_stride,
                                   (packs ? memory : packed) + first * from_stride, count,
                                   to_stride, from_stride, &words[pass * words_a_pass]);
                   }
                 });
}

/// Each field as a line, which can follow a table, fetch ahead and apply an op.
void move_as_lines(const Context& context, const Box& box, std::size_t axis,
                   std::span<const Field> fields) {
  const bool packs = context.direction == Direction::pack;
  std::array<Line, max_fields> lines{};
  for (std::size_t f = 0; f < fields.size(); ++f)
    lines[f] = Line(context, box.steps[axis], fields[f].bytes);
  for_each_batch(
      box, axis, [&](std::byte* memory, std::byte* packed, std::int64_t first, std::int64_t count) {
        for (std::size_t f = 0; f < fields.size(); ++f) {
          const auto [to, from, bytes] = fields[f];
          lines[f].move(memory + (packs ? from : to), packed + (packs ? to : from), first, count);
        }
      });
}

}  // namespace

void move_fields(const Context& context, const Box& box, std::size_t axis,
                 const detail::Nest& element) {
  const bool packs = context.direction == Direction::pack;
  // NOLINTBEGIN(*-member-init): both are filled as far as they are read
  std::array<Field, max_fields> field_room;
  std::array<Field, max_passes * words_a_pass> word_room;
  // NOLINTEND(*-member-init)
  std::size_t field_count = 0;
  std::int64_t start = 0;
  for_each_block(element, 0, element.bytes, [&](std::int64_t offset, std::int64_t length) {
    field_room[field_count++] = {packs ? start : offset, packs ? offset : start, length};
    start += length;
    return true;
  });
  const std::span<const Field> fields(field_room.data(), field_count);

  if (box.steps[axis].table == nullptr && context.combiner == nullptr) {
    const std::span<Field> words = cut_into_words(fields, word_room);
    if (!words.empty()) return move_words(packs, box, axis, words);
  }
  move_as_lines(context, box, axis, fields);
}

}  // namespace dtpack::host
