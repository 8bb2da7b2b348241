// Locating packed positions in one layout of the general kernel.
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
class Reader {
 public:
  DTPACK_DEVICE explicit Reader(const std::uint64_t* words) : words_(words) {}

  template <class Record>
  [[nodiscard]] DTPACK_DEVICE Record at(std::uint32_t index = 0) const {
    return ld_anywhere<Record>(after<Record>(index).words_);
  }
  template <class Record>
  [[nodiscard]] DTPACK_DEVICE Reader after(std::uint32_t count = 1) const {
    static_assert(sizeof(Record) % sizeof(std::uint64_t) == 0);
    return Reader(words_ + count * (sizeof(Record) / sizeof(std::uint64_t)));
  }

 private:
  const std::uint64_t* words_;
};

DTPACK_OUTLINED std::int64_t offset_in_runs(RunList list, std::uint64_t position) {
  const auto run_at = [&](std::uint32_t index) { return list.runs + index * sizeof(StoredRun); };
  const std::uint32_t index =
      last_at_most(static_cast<std::uint32_t>(list.count), position, [&](std::uint32_t run) {
        return load<std::uint64_t>(run_at(run) + offsetof(StoredRun, packed_offset));
      });
  const auto run = load<StoredRun>(run_at(index));
  return run.offset + locate(run.nest, position - run.packed_offset).offset;
}

class Side {
 public:
  DTPACK_DEVICE Side(Reader reader, Address base)
      : record_(reader.at<SideRecord>()), axes_(reader.after<SideRecord>()) {
    record_.start += base;
  }

  /// Its lowest set bit is the widest unit that is contiguous and aligned in all of [begin, end).
  [[nodiscard]] DTPACK_DEVICE std::uint32_t alignment_bits(std::uint64_t begin,
                                                           std::uint64_t end) const {
    return static_cast<std::uint32_t>(is_dense()
                                          ? (record_.start + begin) | (end - begin)
                                          : record_.alignment_bits | record_.start | begin | end);
  }

  /// The positions are used up.
  template <std::uint32_t count>
  DTPACK_DEVICE void locate(Registers<std::uint64_t, count>& positions,
                            Registers<Slot, count>& slots) const {
    if (is_dense()) {
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < count; ++k)
        slots[k] = {record_.start + positions[k], Presence::present};
      return;
    }
    const Reader after_leaf = locate_in_leaf(positions, slots);
    const IndexList indices = record_.has_indices ? after_leaf.at<IndexList>() : IndexList{};
    DTPACK_NO_UNROLL
    for (std::uint32_t d = record_.rank; d-- > 0;) {
      const auto axis = axes_.at<Axis<std::uint64_t>>(d);
      if (record_.has_indices && d == indices.axis) {
        select(axis, indices, positions, slots);
        continue;
      }
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < count; ++k)
        slots[k].address += offset_along(axis, divide(positions[k], axis.count));
    }
  }

 private:
  [[nodiscard]] DTPACK_DEVICE bool is_dense() const {
    return record_.rank == 0 && !record_.has_segments && !record_.has_runs;
  }

  /// Returns where the records after the leaf's are.
  template <std::uint32_t count>
  DTPACK_DEVICE Reader locate_in_leaf(Registers<std::uint64_t, count>& positions,
                                      Registers<Slot, count>& slots) const {
    Reader next = axes_.after<Axis<std::uint64_t>>(record_.rank);
    Registers<Place<std::uint64_t>, count> places;
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < count; ++k) {
      const std::uint64_t in_leaf = divide(positions[k], record_.leaf_bytes);
      places[k] = {static_cast<std::int64_t>(in_leaf), in_leaf, 0};
    }
    if (record_.has_segments) {
      find_segments(next.at<Segments>(), places);
      next = next.after<Segments>();
    }
    if (record_.has_runs) {
      DTPACK_UNROLL
      for (std::uint32_t k = 0; k < count; ++k)
        places[k].offset = offset_in_runs(next.at<RunList>(), places[k].before);
      next = next.after<RunList>();
    }
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < count; ++k)
      slots[k] = {record_.start + places[k].offset, Presence::present};
    return next;
  }

  template <std::uint32_t count>
  static DTPACK_DEVICE void select(const Axis<std::uint64_t>& axis, const IndexList& indices,
                                   Registers<std::uint64_t, count>& positions,
                                   Registers<Slot, count>& slots) {
    const auto capacity = static_cast<std::int64_t>(axis.count.value);
    const std::int64_t in_use = indices.count.entries != 0 ? entry(indices.count, 0) : capacity;
    bool is_faulty = in_use < 0 || in_use > capacity;
    DTPACK_UNROLL
    for (std::uint32_t k = 0; k < count; ++k) {
      const std::uint64_t turn = divide(positions[k], axis.count);
      if (static_cast<std::int64_t>(turn) >= in_use) {
        slots[k].presence = Presence::absent;
        continue;
      }
      const auto index = static_cast<std::uint64_t>(entry(axis.table, turn));
      slots[k].address += index * static_cast<std::uint64_t>(axis.stride);
      if (index < indices.bound) continue;
      slots[k].presence = Presence::bad_index;
      is_faulty = true;
    }
    if (is_faulty && indices.status != 0) store(indices.status, std::int32_t{1});
  }

  SideRecord record_;
  Reader axes_;
};

}  // namespace dtpack::kernels
