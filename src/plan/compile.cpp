// Lowering: each level of a type becomes a run, through the passes.
#include "plan/compile.hpp"

#include <unordered_map>
#include <utility>

#include "plan/passes.hpp"

namespace dtpack::detail {
namespace {

class Compiler {
 public:
  Plan compile(const Node& node) && {
    Run root = node.summary.size > 0 ? lower(node) : Run{};
    return std::move(store_).finish(std::move(root));
  }

 private:
  /// Only for a node that holds data. A node that several parents share is lowered once.
  const Run& lower(const Node& node) {
    if (const auto found = lowered_.find(&node); found != lowered_.end()) return found->second;
    // The members go first, so that the recursion runs through this small frame alone.
    if (node.members.size() == 1) {
      lower(node_of(node.members[0]));
    } else {
      for (std::int64_t i = 0; i < std::ssize(node.members); ++i) {
        if (holds_data(node, i)) lower(node_of(node.member(i)));
      }
    }
    return lower_level(node);
  }

  [[gnu::noinline]] const Run& lower_level(const Node& node) {
    Run run;
    if (node.is_scalar()) {
      run = {.bytes = node.summary.size, .leaf = {.bytes = node.summary.size}};
    } else if (node.displacements.empty()) {
      run =
          repeat(lower_block(node, 0), node.count, node.count > 1 ? node.displacement_bytes(1) : 0);
    } else if (node.members.size() == 1) {
      run = lower_list(node);
    } else {
      run = lower_each_block(node);
    }
    return lowered_.emplace(&node, std::move(run)).first->second;
  }

  static bool holds_data(const Node& node, std::int64_t block) {
    return node.length(block) > 0 && node.member(block).size() > 0;
  }

  Run lower_block(const Node& node, std::int64_t block) {
    const Type& member = node.member(block);
    Run run = repeat(lower(node_of(member)), node.length(block), member.extent());
    run.offset += node.displacement_bytes(block);
    return run;
  }

  Run lower_each_block(const Node& node) {
    std::vector<Run> parts;
    for (std::int64_t i = 0; i < node.count; ++i) {
      if (holds_data(node, i)) parts.push_back(lower_block(node, i));
    }
    return concatenate(std::move(parts), store_);
  }

  /// A list of blocks of one element type, which may have millions of entries.
  Run lower_list(const Node& node) {
    const Run& element = lower(node_of(node.members[0]));
    const std::int64_t extent = node.members[0].extent();
    if (const std::int64_t length = common_length(node); length > 0) {
      return place(repeat(element, length, extent), offsets_of_groups(node, length), store_);
    }
    if (element.nest().is_dense() && extent == element.bytes) {
      BlockList blocks;
      for (std::int64_t i = 0; i < node.count; ++i) {
        if (node.length(i) == 0) continue;
        blocks.add(element.offset + node.displacement_bytes(i), node.length(i) * extent);
      }
      return blocks.take(store_);
    }
    if (node.summary.size / element.bytes / entries_per_run < node.count) {
      return place(element, offsets_of_groups(node, 1), store_);
    }
    return lower_each_block(node);
  }

  /// The length of every block that is not empty, or 0 if they differ.
  static std::int64_t common_length(const Node& node) {
    std::int64_t common = node.lengths.empty() ? node.block_length : 0;
    for (const std::int64_t length : node.lengths) {
      if (length == 0 || length == common) continue;
      if (common != 0) return 0;
      common = length;
    }
    return common;
  }

  /// Where each `group_length` elements of a list start. It divides every block's length.
  [[nodiscard]] std::vector<std::int64_t> offsets_of_groups(const Node& node,
                                                            std::int64_t group_length) const {
    const std::int64_t extent = node.members[0].extent();
    const std::int64_t groups = node.summary.size / node.members[0].size() / group_length;
    store_.require_room(groups);
    std::vector<std::int64_t> offsets;
    offsets.reserve(groups);
    for (std::int64_t i = 0; i < node.count; ++i) {
      for (std::int64_t first = 0; first < node.length(i); first += group_length) {
        offsets.push_back(node.displacement_bytes(i) + first * extent);
      }
    }
    return offsets;
  }

  TableStore store_;
  std::unordered_map<const Node*, Run> lowered_;
};

}  // namespace

Plan compile(const Node& node) { return Compiler().compile(node); }

}  // namespace dtpack::detail
