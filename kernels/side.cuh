// One layout of the general kernel, read from its records.
#pragma once

#include "kernels/locate.cuh"
#include "kernels/pieces_job.hpp"

namespace dtpack::kernels {

/// In rising order of how little is done at such a position.
enum class Presence : std::uint8_t { present, bad_index, absent };

struct Slot {
  Address address;
  Presence presence;
};

/// Reads consecutive records from the kernel's arguments or from device memory.
struct Reader {
  const std::uint64_t* words;

  template <class Record>
  [[nodiscard]] DTPACK_DEVICE Record at(std::uint32_t index = 0) const {
    return ld_anywhere<Record>(after<Record>(index).words);
  }
  template <class Record>
  [[nodiscard]] DTPACK_DEVICE Reader after(std::uint32_t count = 1) const {
    static_assert(sizeof(Record) % sizeof(std::uint64_t) == 0);
    return {words + count * (sizeof(Record) / sizeof(std::uint64_t))};
  }
  template <class Record>
  DTPACK_DEVICE Record take() {
    const auto record = at<Record>();
    *this = after<Record>();
    return record;
  }
};

/// Axes over a block or segments: a whole layout, or the run that a step lies in. One thread reads
/// it into shared memory for all.
class Side {
 public:
  /// Reads the layout whose records are at `reader`, for a step from packed byte `position` on.
  /// @returns how many bytes that step may take.
  DTPACK_DEVICE std::uint64_t read(Reader reader, Address base, std::uint64_t position) {
    const auto record = reader.take<SideRecord>();
    first_ = {record.start + base, Presence::present};
    position_ = position;
    alignment_bits_ = record.alignment_bits;
    set_axes(reader, record.rank);
    reader = reader.after<Axis<std::uint64_t>>(record.rank);
    leaf_ = {record.leaf_bytes, record.has_segments ? reader.take<Segments>() : Segments{}};
    const RunList runs = record.has_runs ? reader.take<RunList>() : RunList{};
    if (record.has_indices) set_indices(reader.take<IndexList>());
    const std::uint64_t reach = record.has_runs ? enter_run(runs) : endless.value;
    if (!has_segments()) leaf_.segments.count = {1, 1, 0};
    if (rank_ == 0 && !has_segments()) {
      first_.address += position_;
      position_ = alignment_bits_ = 0;
    }
    return reach;
  }

  /// Where the step starts, in these axes' packed bytes.
  [[nodiscard]] DTPACK_DEVICE std::uint64_t position() const { return position_; }
  [[nodiscard]] DTPACK_DEVICE const Leaf<std::uint64_t>& leaf() const { return leaf_; }
  [[nodiscard]] DTPACK_DEVICE bool has_segments() const { return leaf_.segments.directory != 0; }
  /// Its lowest set bit divides the address and the length of every block from the step's start on.
  [[nodiscard]] DTPACK_DEVICE std::uint32_t alignment_bits() const {
    return alignment_bits_ | static_cast<std::uint32_t>(first_.address | position_);
  }

  /// Locates repetitions of the leaf. Their numbers are used up.
  template <std::uint32_t count>
  DTPACK_DEVICE void locate(Registers<std::uint64_t, count>& leaves,
                            Registers<Slot, count>& slots) const {
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < count; ++k) slots[k] = first_;
    DTPACK_NO_UNROLL
    for (std::uint32_t d = rank_; d-- > 0;) {
      const auto axis = d < near_rank ? near_axes_[d] : axes_.at<Axis<std::uint64_t>>(d);
      Registers<std::uint64_t, count> turns;
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < count; ++k)
        turns[k] = d > 0 ? divide(leaves[k], axis.count) : leaves[k];
      if (d == selected_axis_) {
        select(axis, turns, slots);
        continue;
      }
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < count; ++k) slots[k].address += offset_along(axis, turns[k]);
    }
  }

 private:
  /// So many axes are kept in shared memory; any more are read where they lie.
  static constexpr std::uint32_t near_rank = 4;
  static constexpr std::uint32_t no_axis = ~0U;

  DTPACK_DEVICE void set_axes(Reader axes, std::uint32_t rank) {
    axes_ = axes;
    rank_ = rank;
    selected_axis_ = no_axis;
    DTPACK_NO_UNROLL
    for (std::uint32_t d = 0; d < smaller(rank, near_rank); ++d)
      near_axes_[d] = axes.at<Axis<std::uint64_t>>(d);
  }

  DTPACK_DEVICE void set_indices(const IndexList& indices) {
    selected_axis_ = static_cast<std::uint32_t>(indices.axis);
    bound_ = indices.bound;
    status_ = indices.status;
    const auto capacity =
        static_cast<std::int64_t>(axes_.at<Axis<std::uint64_t>>(selected_axis_).count.value);
    const std::int64_t in_use = indices.count.entries != 0 ? entry(indices.count, 0) : capacity;
    if (in_use < 0 || in_use > capacity) report_fault();
    in_use_ = static_cast<std::uint64_t>(larger<std::int64_t>(in_use, 0));
  }

  DTPACK_DEVICE void report_fault() const {
    if (status_ != 0) store(status_, std::int32_t{1});
  }

  /// Becomes the run that the position lies in, and returns how much of that is left.
  DTPACK_DEVICE std::uint64_t enter_run(RunList list) {
    Registers<std::uint64_t, 1> repetition{position_};
    const std::uint64_t in_runs = divide(repetition[0], leaf_.bytes);
    Registers<Slot, 1> slot;
    locate(repetition, slot);
    const auto run_at = [&](std::uint32_t index) { return list.runs + index * sizeof(StoredRun); };
    const auto run = load<StoredRun>(
        run_at(last_at_most(static_cast<std::uint32_t>(list.count), in_runs, [&](std::uint32_t i) {
          return load<std::uint64_t>(run_at(i) + offsetof(StoredRun, packed_offset));
        })));
    first_ = {slot[0].address + run.offset, slot[0].presence};
    position_ = in_runs - run.packed_offset;
    alignment_bits_ = run.alignment_bits;
    leaf_ = run.leaf;
    set_axes({pointer_to<std::uint64_t>(run.axes)}, run.rank);
    return run.bytes - position_;
  }

  template <std::uint32_t count>
  DTPACK_DEVICE void select(const Axis<std::uint64_t>& axis,
                            const Registers<std::uint64_t, count>& turns,
                            Registers<Slot, count>& slots) const {
    bool is_faulty = false;
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < count; ++k) {
      const auto index = static_cast<std::uint64_t>(entry(axis.table, turns[k]));
      slots[k].address += index * static_cast<std::uint64_t>(axis.stride);
      slots[k].presence = turns[k] >= in_use_ ? Presence::absent
                          : index >= bound_   ? Presence::bad_index
                                              : Presence::present;
      is_faulty = is_faulty || slots[k].presence == Presence::bad_index;
    }
    if (is_faulty) report_fault();
  }

  Slot first_;  ///< Packed byte 0.
  std::uint64_t position_;
  Leaf<std::uint64_t> leaf_;  ///< A block counts as one segment.
  Reader axes_;
  Registers<Axis<std::uint64_t>, near_rank> near_axes_;
  std::uint32_t rank_;
  std::uint32_t alignment_bits_;
  std::uint32_t selected_axis_;
  std::uint64_t in_use_;
  std::uint64_t bound_;
  Address status_;
};

}  // namespace dtpack::kernels
