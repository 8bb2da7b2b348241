#include "inspect/entry_index.hpp"

#include <algorithm>

namespace dtpack::detail {

EntryIndex::EntryIndex(const Nest& nest) : nest_(nest) {
  if (nest.axes.empty()) {
    index_leaf(nest.leaf);
  } else {
    index_axis(nest.axes[0]);
  }
  if (!entries_before_.empty()) entries_before_.push_back(entries_);
}

void EntryIndex::index_axis(const Axis& axis) {
  inner_.push_back(EntryIndex(nest_.inner()));
  const EntryIndex& inner = inner_[0];
  if (axis.table == nullptr) {
    entries_ = inner.entries(axis.count, axis.stride_bytes);
    end_ = axis.offset(axis.count - 1) + inner.end_;
    return;
  }
  for (std::int64_t i = 0; i < axis.count; ++i)
    add_part(axis.offset(i), inner.entries_, inner.end_);
}

void EntryIndex::index_leaf(const Leaf& leaf) {
  if (leaf.segments != nullptr) {
    for (std::int64_t i = 0; i < leaf.segments->count(); ++i) {
      add_part(leaf.segments->offsets[i], 1, leaf.segments->length(i));
    }
  } else if (leaf.runs != nullptr) {
    for (const Run& run : leaf.runs->items) {
      inner_.push_back(EntryIndex(run.nest()));
      add_part(run.offset, inner_.back().entries_, inner_.back().end_);
    }
  } else {
    entries_ = 1;
    end_ = leaf.bytes;
  }
}

void EntryIndex::add_part(std::int64_t offset, std::int64_t entries, std::int64_t end) {
  entries_before_.push_back(entries_);
  entries_ += entries_ == 0 ? entries : entries - merged(offset);
  end_ = offset + end;
}

std::int64_t EntryIndex::entries(std::int64_t count, std::int64_t stride_bytes) const {
  return entries_ + (count - 1) * (entries_ - merged(stride_bytes));
}

std::int64_t EntryIndex::position_of(std::int64_t entry, std::int64_t stride_bytes) const {
  if (entry < entries_) return position_of(entry);
  const std::int64_t skipped = merged(stride_bytes);
  const std::int64_t repetition = (entry - skipped) / (entries_ - skipped);
  return repetition * nest_.bytes + position_of(entry - repetition * (entries_ - skipped));
}

std::int64_t EntryIndex::position_of(std::int64_t entry) const {
  if (entry == 0) return 0;
  if (entries_before_.empty()) return inner_[0].position_of(entry, nest_.axes[0].stride_bytes);

  const auto after = std::ranges::upper_bound(entries_before_, entry);
  const std::int64_t part = after - entries_before_.begin() - 1;
  if (inner_.empty()) return nest_.leaf.segments->starts[part];
  const bool is_gather = !nest_.axes.empty();
  const EntryIndex& inner = inner_[is_gather ? 0 : part];
  const std::int64_t start = is_gather ? part * inner.nest_.bytes : nest_.leaf.runs->starts[part];
  // Counted back from the part's end, since its first entry may have been merged away.
  return start + inner.position_of(inner.entries_ - (*after - entry));
}

}  // namespace dtpack::detail
