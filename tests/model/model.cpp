#include "model/model.hpp"

#include <algorithm>
#include <ostream>
#include <stdexcept>

namespace dtpack::test {
namespace {

struct Scalar {
  std::int64_t size;
  std::int64_t alignment;
};

Scalar scalar(Basic basic) {
  using enum Basic;
  constexpr Scalar extended{sizeof(long double), alignof(long double)};
  // clang-format off
  switch (basic) {
    case boolean: case byte: case character: case int8: case uint8:
    case float8_e4m3: case float8_e5m2:
      return {1, 1};
    case int16: case uint16: case float16: case bfloat16: case logical16:
      return {2, 2};
    case wchar: case int32: case uint32: case float32: case logical32:
      return {4, 4};
    case int64: case uint64: case c_long: case c_ulong: case float64: case logical64:
      return {8, 8};
    case int128: case float128: case logical128:
      return {16, 16};
    case long_double: return extended;
    case complex32: return {4, 2};
    case complex64: return {8, 4};
    case complex128: return {16, 8};
    case complex256: return {32, 16};
    case complex_long_double: return {2 * extended.size, extended.alignment};
    default: throw std::logic_error("a pair is not a scalar");
  }
  // clang-format on
}

template <class Value, class Index = int>
std::vector<Model::Entry> pair(Basic value, Basic index = Basic::int32) {
  struct Pair {
    Value value;
    Index index;
  };
  return {{value, 0}, {index, offsetof(Pair, index)}};
}

std::vector<Model::Entry> entries_of(Basic basic) {
  using enum Basic;
  if (basic == short_int) return pair<short>(int16);
  if (basic == two_int) return pair<int>(int32);
  if (basic == long_int) return pair<long>(c_long);
  if (basic == float_int) return pair<float>(float32);
  if (basic == double_int) return pair<double>(float64);
  if (basic == long_double_int) return pair<long double>(long_double);
  if (basic == two_float) return pair<float, float>(float32, float32);
  if (basic == two_double) return pair<double, double>(float64, float64);
  return {{basic, 0}};
}

void require_room(std::size_t memory_bytes, Block span) {
  if (static_cast<std::int64_t>(memory_bytes) < span.length) {
    throw std::logic_error("the memory is smaller than the model's span");
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Block& block) {
  return out << '(' << block.offset << ',' << block.length << ')';
}

std::int64_t Model::Entry::size() const { return scalar(basic).size; }

Model::Model(Basic basic) : entries_(entries_of(basic)) {}

void Model::append(const Model& other, std::int64_t displacement, std::int64_t count) {
  const std::int64_t step = count > 1 ? other.extent() : 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t start = displacement + i * step;
    for (const Entry& entry : other.entries_) {
      entries_.push_back({entry.basic, start + entry.displacement});
    }
    if (!other.markers_) continue;
    const Markers added{start + other.markers_->lower, start + other.markers_->upper};
    const Markers before = markers_.value_or(added);
    set_markers(std::min(before.lower, added.lower), std::max(before.upper, added.upper));
  }
}

void Model::set_markers(std::int64_t lower, std::int64_t upper) { markers_ = {lower, upper}; }

std::int64_t Model::size() const {
  std::int64_t bytes = 0;
  for (const Entry& entry : entries_) bytes += entry.size();
  return bytes;
}

std::int64_t Model::lb() const { return markers_ ? markers_->lower : true_lb(); }

std::int64_t Model::extent() const {
  if (markers_) return markers_->upper - markers_->lower;
  std::int64_t alignment = 1;
  for (const Entry& entry : entries_) {
    alignment = std::max(alignment, scalar(entry.basic).alignment);
  }
  std::int64_t padded = true_extent();
  while (padded % alignment != 0) ++padded;
  return padded;
}

Model Model::repeated(std::int64_t count) const {
  Model all;
  all.append(*this, 0, count);
  return all;
}

std::vector<Block> Model::iov(std::int64_t count) const {
  std::vector<Block> blocks;
  for (const Model all = repeated(count); const Entry& entry : all.entries_) {
    if (!blocks.empty() && blocks.back().offset + blocks.back().length == entry.displacement) {
      blocks.back().length += entry.size();
    } else {
      blocks.push_back({entry.displacement, entry.size()});
    }
  }
  return blocks;
}

bool Model::overlaps(std::int64_t count) const {
  std::vector<Block> blocks = iov(count);
  std::ranges::sort(blocks, {}, &Block::offset);
  const auto collide = [](Block a, Block b) { return a.offset + a.length > b.offset; };
  return std::ranges::adjacent_find(blocks, collide) != blocks.end();
}

Block Model::span(std::int64_t count) const {
  if (count != 1) return repeated(count).span();
  if (entries_.empty()) return {};
  std::int64_t lowest = entries_[0].displacement;
  std::int64_t highest = lowest;
  for (const Entry& entry : entries_) {
    lowest = std::min(lowest, entry.displacement);
    highest = std::max(highest, entry.displacement + entry.size());
  }
  return {lowest, highest - lowest};
}

Bytes Model::pack(std::span<const std::byte> memory, std::int64_t count) const {
  const Block whole = span(count);
  require_room(memory.size(), whole);
  Bytes packed;
  for (const Block& block : iov(count)) {
    const auto bytes = memory.subspan(block.offset - whole.offset, block.length);
    packed.insert(packed.end(), bytes.begin(), bytes.end());
  }
  return packed;
}

void Model::unpack(std::span<const std::byte> packed, std::span<std::byte> memory,
                   std::int64_t count, std::int64_t first_packed_byte) const {
  const Block whole = span(count);
  require_room(memory.size(), whole);
  std::int64_t position = -first_packed_byte;
  for (const Block& block : iov(count)) {
    for (std::int64_t i = 0; i < block.length; ++i, ++position) {
      if (position < 0 || position >= std::ssize(packed)) continue;
      memory[block.offset - whole.offset + i] = packed[position];
    }
  }
}

}  // namespace dtpack::test
