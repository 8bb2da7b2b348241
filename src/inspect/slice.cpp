// A window cuts through at most two blocks at each level of a type, and everything between those
// is kept whole. So a slice is one struct with a few members for each level.
#include <algorithm>
#include <vector>

#include "dtpack/constructors.hpp"
#include "dtpack/inspect.hpp"
#include "inspect/seek.hpp"

namespace dtpack {
namespace {

using detail::displace;
using detail::Measure;
using detail::Node;

/// The packed bytes [begin, end) of something that lies at the displacement `base`.
struct Window {
  std::int64_t base;
  std::int64_t begin;
  std::int64_t end;

  /// What it covers of a part that lies at `displacement` and holds the bytes [from, to).
  [[nodiscard]] Window part(std::int64_t displacement, std::int64_t from, std::int64_t to) const {
    return {displace(base, displacement), std::max(begin, from) - from, std::min(end, to) - from};
  }
};

/// The blocks [first, last) of a level that has one member, with the first at displacement 0.
[[gnu::noinline]] Type whole_blocks(const Node& node, std::int64_t first, std::int64_t last) {
  const Type& member = node.member(0);
  const std::int64_t origin = node.displacement_bytes(first);
  if (node.displacements.empty()) {
    return hvector(last - first, node.block_length, node.displacement_bytes(1), member);
  }
  std::vector<std::int64_t> lengths;
  std::vector<std::int64_t> displacements;
  for (std::int64_t i = first; i < last; ++i) {
    if (node.length(i) == 0) continue;
    lengths.push_back(node.length(i));
    displacements.push_back(node.displacement_bytes(i) - origin);
  }
  return hindexed(lengths, displacements, member);
}

class Slicer {
 public:
  /// Adds what `window` covers of repetitions of `type`.
  void cut(const Type& type, Window window) {
    const std::int64_t size = type.size();
    while (window.begin < window.end) {
      const std::int64_t index = window.begin / size;
      const std::int64_t whole = window.begin % size == 0 ? window.end / size - index : 0;
      const std::int64_t start = index * size;
      const Window part = window.part(index * type.extent(), start, start + size);
      if (whole > 0) {
        add(whole, part.base, type);
      } else {
        cut_inside(detail::node_of(type), part);
      }
      window.begin = start + std::max<std::int64_t>(whole, 1) * size;
    }
  }

  [[nodiscard]] Type finish() && { return structure(lengths_, displacements_, std::move(types_)); }

 private:
  void cut_inside(const Node& node, Window window) {
    if (node.is_scalar()) return add(window.end - window.begin, window.base + window.begin, byte);
    const std::int64_t last = block_at(node, window.end - 1, Measure::bytes);
    while (window.begin < window.end) {
      const std::int64_t block = block_at(node, window.begin, Measure::bytes);
      const std::int64_t start = block_start(node, block, Measure::bytes);
      const bool is_run = node.members.size() == 1 && window.begin == start && last - block > 1;
      const std::int64_t end = block_start(node, is_run ? last : block + 1, Measure::bytes);
      const Window part = window.part(node.displacement_bytes(block), start, end);
      if (is_run) {
        add(1, part.base, whole_blocks(node, block, last));
      } else {
        cut(node.member(block), part);
      }
      window.begin = end;
    }
  }

  // Not inlined, like `whole_blocks`, so that the frames of the recursion stay small.
  [[gnu::noinline]] void add(std::int64_t length, std::int64_t displacement, const Type& type) {
    lengths_.push_back(length);
    displacements_.push_back(displacement);
    types_.push_back(type);
  }

  std::vector<std::int64_t> lengths_;
  std::vector<std::int64_t> displacements_;
  std::vector<Type> types_;
};

}  // namespace

Type slice(const Type& type, std::int64_t offset, std::int64_t length) {
  if (offset < 0 || length < 0 || offset > type.size() - length) {
    detail::fail(ErrorCode::out_of_range, "slice: ", length, " bytes from offset ", offset,
                 " are not within the type's ", type.size(), " packed bytes");
  }
  if (length == type.size()) return type;
  Slicer slicer;
  slicer.cut(type, {0, offset, offset + length});
  return resized(std::move(slicer).finish(), type.lb(), type.extent());
}

}  // namespace dtpack
