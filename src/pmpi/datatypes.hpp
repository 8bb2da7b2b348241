// The derived datatypes that the program has committed.
#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>

#include "dtpack/type.hpp"
#include "plan/plan.hpp"
#include "pmpi/outcome.hpp"

namespace dtpack::pmpi {

struct Import {
  /// `handled` if dtpack can move the type, and should if its layout and memory suit.
  Outcome outcome;
  Type type = byte;

  // Of one repetition, for the calls that are too short to work these out.
  detail::Nest nest{};
  std::int64_t blocks = 0;
};

/// Imports a committed, derived datatype at its first use. MPI is not asked about any other handle,
/// which may be invalid. The result lives as long as the datatype.
[[nodiscard]] const Import& import_of(MPI_Datatype datatype);

class Entry;

/// Finds an entry without a lock, where asking MPI for an attribute would cost more than a small
/// pack. A slot keeps its first datatype until that is destroyed, which no caller's can be.
struct Slot {
  std::atomic<MPI_Datatype> datatype;
  std::atomic<Entry*> entry;
  std::atomic<bool> is_for_mpi;  ///< Its import has shown that no call with it is handled.
  std::atomic<int> others;       ///< Enrolled datatypes that belong here, but found it taken.
};

inline constexpr int slot_bits = 12;
inline constinit std::array<Slot, 1 << slot_bits> slots{};

inline Slot& slot_of(MPI_Datatype datatype) {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  return slots[std::hash<MPI_Datatype>()(datatype) * golden_ratio >> (64 - slot_bits)];
}

/// Whether every call with `datatype` goes to MPI. It may say no wrongly, but never yes.
[[nodiscard]] inline bool is_surely_for_mpi(MPI_Datatype datatype) {
  const Slot& slot = slot_of(datatype);
  return slot.datatype == datatype ? slot.is_for_mpi.load() : slot.others == 0;
}

/// `mpi_is_cuda_aware`, asked once.
[[nodiscard]] bool mpi_takes_device_memory();

}  // namespace dtpack::pmpi
