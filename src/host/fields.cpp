// Arrays of structs: by vectors under a mask, or a few fields in each pass over a batch of
// elements.
#include <algorithm>
#include <array>
#include <bit>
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
  std::int64_t memory;
  std::int64_t packed;
  std::int64_t bytes;

  [[nodiscard]] Piece piece(bool packs) const {
    return {packs ? packed : memory, packs ? memory : packed, bytes};
  }
};

/// There are no registers for the offsets of more.
constexpr std::size_t words_a_pass = 4;
constexpr std::size_t max_passes = 4;

/// Two places to fetch for each element, unless `stride` is 0.
struct FetchAhead {
  const std::byte* first = nullptr;
  const std::byte* last = nullptr;
  std::int64_t stride = 0;
};

using WordsKernel = void (*)(std::byte* to, const std::byte* from, Plane::Loop elements,
                             const Piece* words, FetchAhead ahead);

template <std::int64_t... widths>
void copy_words(std::byte* to, const std::byte* from, Plane::Loop elements, const Piece* words,
                FetchAhead ahead) {
  [&]<std::size_t... w>(std::index_sequence<w...>) {
    const std::array own{words[w]...};
    const auto walk = [&](const auto& before) {
      const std::int64_t to_stride = elements.to_stride;
      const std::int64_t from_stride = elements.from_stride;
      for (std::int64_t count = elements.count; count > 0;
           --count, advance(to, to_stride), advance(from, from_stride)) {
        make_opaque(to, from, count);
        before();
        (std::memcpy(to + own[w].to, from + own[w].from, widths), ...);
      }
    };
    if (ahead.stride == 0) return walk([] {});
    walk([&] {
      __builtin_prefetch(ahead.first);
      __builtin_prefetch(ahead.last);
      advance(ahead.first, ahead.stride);
      advance(ahead.last, ahead.stride);
    });
  }(std::make_index_sequence<sizeof...(widths)>());
}

/// The kernel for the `chosen` widths and then those of `rest`, which fall from at most `width`.
template <std::int64_t width, std::int64_t... chosen>
WordsKernel words_kernel(std::span<const Piece> rest) {
  if (rest[0].bytes == width) {
    if constexpr (sizeof...(chosen) + 1 < words_a_pass) {
      if (rest.size() > 1) return words_kernel<width, chosen..., width>(rest.subspan(1));
    }
    return copy_words<chosen..., width>;
  }
  if constexpr (width > 1) return words_kernel<width / 2, chosen...>(rest);
  return nullptr;
}

/// Cuts the fields into words, which may overlap. Returns their number, even if `room` is too
/// small.
std::size_t cut_into_words(bool packs, std::span<const Field> fields, std::span<Piece> room) {
  std::size_t used = 0;
  for (const Field& field : fields) {
    const Piece whole = field.piece(packs);
    for_each_word(field.bytes, [&](std::int64_t at, std::int64_t width) {
      if (used < room.size()) room[used] = {whole.to + at, whole.from + at, width};
      ++used;
    });
  }
  return used;
}

/// Covers the fields with vectors, each of whose bytes rise in memory as they do when packed.
/// Returns none if `room` is too small.
std::span<const MaskedVector> cut_into_vectors(std::span<const Field> fields,
                                               std::span<MaskedVector> room) {
  std::size_t used = 0;
  std::int64_t end = 0;
  for (const Field& field : fields) {
    for (std::int64_t at = field.memory; at < field.memory + field.bytes; at = end) {
      if (used == 0 || at < end || at - room[used - 1].offset >= 64) {
        if (used == room.size()) return {};
        room[used++] = {at, 0};
      }
      MaskedVector& vector = room[used - 1];
      end = std::min(field.memory + field.bytes, vector.offset + 64);
      vector.mask |= ~std::uint64_t{0} >> (64 - (end - at)) << (at - vector.offset);
    }
  }
  return room.first(used);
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

void move_words(const Context& context, const Box& box, std::size_t axis, std::span<Piece> words) {
  const bool packs = context.direction == Direction::pack;
  std::array<WordsKernel, max_passes> kernels{};
  std::size_t passes = 0;
  for (std::size_t w = 0; w < words.size(); w += words_a_pass) {
    const std::span<Piece> pass = words.subspan(w, std::min(words_a_pass, words.size() - w));
    std::ranges::sort(pass, std::ranges::greater(), &Piece::bytes);
    kernels[passes++] = words_kernel<max_word_bytes>(pass);
  }
  const Step& step = box.steps[axis];
  const std::int64_t to_stride = packs ? step.packed_stride : step.memory_stride;
  const std::int64_t from_stride = packs ? step.memory_stride : step.packed_stride;
  // The hardware does not follow a long stride, so the first pass fetches the element's two ends.
  const bool is_source_far = std::abs(from_stride) >= prefetch_min_stride;
  const std::int64_t far_stride = is_source_far ? from_stride : to_stride;
  const bool fetches = context.fetches && std::abs(far_stride) >= prefetch_min_stride;
  const auto side = is_source_far ? &Piece::from : &Piece::to;
  const auto [lowest, highest] = std::ranges::minmax(words, {}, side);
  const std::int64_t first_lead = 2 * prefetch_blocks * far_stride + lowest.*side;
  const std::int64_t last_lead = 2 * prefetch_blocks * far_stride + highest.*side;
  for_each_batch(box, axis,
                 [&](std::byte* memory, std::byte* packed, std::int64_t first, std::int64_t count) {
                   std::byte* const to = (packs ? packed : memory) + first * to_stride;
                   const std::byte* const from = (packs ? memory : packed) + first * from_stride;
                   FetchAhead ahead;
                   if (fetches) {
                     const std::byte* const far = is_source_far ? from : to;
                     ahead = {far + first_lead, far + last_lead, far_stride};
                   }
                   for (std::size_t pass = 0; pass < passes; ++pass) {
                     kernels[pass](to, from, {count, to_stride, from_stride},
                                   &words[pass * words_a_pass], std::exchange(ahead, {}));
                   }
                 });
}

/// Each field as a line, which can follow a table, fetch ahead and apply an op.
void move_as_lines(const Context& context, const Box& box, std::size_t axis,
                   std::span<const Field> fields) {
  std::array<Line, max_fields> lines{};
  for (std::size_t f = 0; f < fields.size(); ++f)
    lines[f] = Line(context, box.steps[axis], fields[f].bytes);
  for_each_batch(
      box, axis, [&](std::byte* memory, std::byte* packed, std::int64_t first, std::int64_t count) {
        for (std::size_t f = 0; f < fields.size(); ++f)
          lines[f].move(memory + fields[f].memory, packed + fields[f].packed, first, count);
      });
}

std::int64_t elements_ahead(const Context& context, const Step& step) {
  return context.fetches ? std::min(blocks_ahead(step.packed_stride), step.count - 1) : 0;
}

/// One element after another, each field with the widest moves that fit it.
void move_in_order(const Context& context, const Box& box, std::size_t axis,
                   std::span<const Field> fields) {
  const bool packs = context.direction == Direction::pack;
  std::array<Piece, max_fields> room;  // NOLINT(*-member-init): filled as far as it is read
  for (std::size_t f = 0; f < fields.size(); ++f) room[f] = fields[f].piece(packs);
  const Step& step = box.steps[axis];
  const Plane::Loop elements{step.count, packs ? step.packed_stride : step.memory_stride,
                             packs ? step.memory_stride : step.packed_stride};
  const std::int64_t ahead = elements_ahead(context, step);
  for_each_position(box.steps.first(axis), box.memory, box.packed,
                    [&](std::byte* memory, std::byte* packed) {
                      copy_pieces(packs ? packed : memory, packs ? memory : packed, elements,
                                  std::span(room).first(fields.size()),
                                  {ahead * elements.to_stride, ahead * elements.from_stride});
                    });
}

/// Says whether the CPU can compress, and whether that beats moving so many words.
bool try_compress(const Context& context, const Box& box, std::size_t axis,
                  std::span<const Field> fields, std::int64_t words) {
  const CompressKernel kernel = compress_kernel(context.direction);
  if (kernel == nullptr) return false;
  std::array<MaskedVector, max_masked_vectors> room;  // NOLINT(*-member-init): as far as is read
  const std::span<const MaskedVector> vectors = cut_into_vectors(fields, room);
  const Step& step = box.steps[axis];
  const bool share_vectors = vectors.size() == 1 && step.memory_stride > 0 &&
                             step.memory_stride <= std::countl_zero(vectors[0].mask);
  const bool saves_moves = !vectors.empty() && vectors.size() < fields.size() &&
                           std::ssize(vectors) * words_a_compress < words;
  if (!share_vectors && !saves_moves) return false;
  const std::int64_t lead = elements_ahead(context, step) * step.memory_stride;
  for_each_position(box.steps.first(axis), box.memory, box.packed + fields[0].packed,
                    [&](std::byte* memory, std::byte* packed) {
                      kernel(memory, packed, step.count, step.memory_stride, vectors, lead);
                    });
  return true;
}

/// With `may_compress`, the fields follow one another on the packed side.
void move_elements(const Context& context, const Box& box, std::size_t axis,
                   std::span<const Field> fields, bool may_compress = true) {
  if (fields.size() == 1) {
    const auto [memory, packed, bytes] = fields[0];
    return move_lines(
        context, {box.steps.first(axis + 1), {bytes}, box.memory + memory, box.packed + packed});
  }
  if (box.steps[axis].table != nullptr || context.combiner != nullptr)
    return move_as_lines(context, box, axis, fields);
  const bool packs = context.direction == Direction::pack;
  std::array<Piece, max_passes * words_a_pass> room;  // NOLINT(*-member-init): as far as it is read
  const std::size_t words = cut_into_words(packs, fields, room);
  if (may_compress && try_compress(context, box, axis, fields, static_cast<std::int64_t>(words)))
    return;
  // Words of 16 bytes are too narrow for long fields.
  if (words <= std::min(room.size(), 3 * fields.size()))
    return move_words(context, box, axis, std::span(room).first(words));
  move_in_order(context, box, axis, fields);
}

/// Where each element ends at the next one's start, its last field and that one's first are one
/// block. So the elements are taken to begin at their second field, which leaves two odd ends.
void move_joined(const Context& context, const Box& box, std::size_t axis,
                 std::span<Field> fields) {
  Step& step = box.steps[axis];
  const std::int64_t last = --step.count;
  const std::span<Field> rest = fields.subspan(1);
  for_each_position(box.steps.first(axis), box.memory, box.packed,
                    [&](std::byte* memory, std::byte* packed) {
                      move_block(context, memory + fields[0].memory, packed, fields[0].bytes);
                      for (const Field& field : rest) {
                        move_block(context, memory + last * step.memory_stride + field.memory,
                                   packed + last * step.packed_stride + field.packed, field.bytes);
                      }
                    });
  rest.back().bytes += fields[0].bytes;
  move_elements(context, box, axis, rest);
}

}  // namespace

void move_fields(const Context& context, const Box& box, std::size_t axis,
                 const detail::Nest& element) {
  std::array<Field, max_fields> room;  // NOLINT(*-member-init): filled as far as it is read
  std::size_t count = 0;
  std::int64_t start = 0;
  for_each_block(element, 0, element.bytes, [&](std::int64_t offset, std::int64_t length) {
    room[count++] = {offset, start, length};
    start += length;
    return true;
  });
  const std::span<Field> fields(room.data(), count);

  const Step& step = box.steps[axis];
  const bool joins =
      step.table == nullptr && step.count >= join_min_count &&
      fields.back().memory + fields.back().bytes - fields[0].memory == step.memory_stride;
  joins ? move_joined(context, box, axis, fields) : move_elements(context, box, axis, fields);
}

void move_inner_steps_as_fields(const Context& context, const Box& box, std::size_t axis) {
  std::array<Field, max_fields> room;  // NOLINT(*-member-init): filled as far as it is read
  std::size_t count = 0;
  for_each_position(box.steps.subspan(axis + 1), box.memory, box.packed,
                    [&](const std::byte* memory, const std::byte* packed) {
                      room[count++] = {memory - box.memory, packed - box.packed, box.leaf.bytes};
                    });
  move_elements(context, box, axis, std::span(room).first(count), false);
}

}  // namespace dtpack::host
