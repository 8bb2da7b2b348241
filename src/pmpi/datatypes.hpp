// The derived datatypes that the program has committed, from then until it frees them.
#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>

#include "pmpi/enrolment.hpp"

namespace dtpack::pmpi {

/// The import of a committed, derived datatype, which is made now if need be. It lives as long as
/// the datatype. MPI is not asked about any other handle, which may be invalid.
[[nodiscard]] const Import& import_of(MPI_Datatype datatype);

/// The same for one use of a buffer, but the outcome is `new_type` until an import is worth it.
[[nodiscard]] const Import& import_for(const Buffer& buffer);

/// The same without a use.
[[nodiscard]] const Import& import_so_far(MPI_Datatype datatype);

/// Whether the program has committed this derived datatype.
[[nodiscard]] bool is_enrolled(MPI_Datatype datatype);

/// The size of a datatype that a call has just used, or 0 if another thread may have freed it
/// since.
[[nodiscard]] std::int64_t size_of(MPI_Datatype datatype);

/// For when MPI has ended. A later session gives the handles to other types.
void forget_all_datatypes();

/// Makes every datatype from now on count as predefined, so that no call is handled.
void stop_enrolling();

/// Tells whether no two threads will be in MPI at once, which makes committing cheaper.
void expect_one_thread(bool is_so);

/// Finds an enrolment without a lock, where asking MPI for an attribute would cost more than a
/// small pack. A slot keeps its datatype until that is freed, which no caller's can be.
struct Slot {
  std::atomic<MPI_Datatype> datatype{};
  std::atomic<int> others = 0;  ///< Enrolled datatypes that belong here, but found it taken.
  Enrolment enrolment;
};

inline constexpr int slot_bits = 12;

/// They are never destroyed, since MPI may be called from static destructors.
inline constinit union Slots {
  constexpr Slots() : all() {}
  ~Slots() {}  // NOLINT(modernize-use-equals-default): that would be deleted
  std::array<Slot, 1 << slot_bits> all;
} slots;

inline Slot& slot_of(MPI_Datatype datatype) {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  return slots.all[std::hash<MPI_Datatype>()(datatype) * golden_ratio >> (64 - slot_bits)];
}

/// Whether a glance shows that a buffer goes to MPI, which then counts as a use of its type. It may
/// say no wrongly, but never yes. A negative count stands for any.
[[nodiscard, gnu::always_inline]] inline bool is_surely_for_mpi(std::int64_t count,
                                                                MPI_Datatype datatype,
                                                                CallKind kind) {
  Slot& slot = slot_of(datatype);
  if (slot.datatype != datatype) return slot.others == 0;
  const Import* const import = slot.enrolment.known();
  if (import == nullptr) return slot.enrolment.try_to_count(count);
  // One repetition is packed without views, and then gains however short it is.
  const bool is_short = count >= 0 && count <= import->max_passed_counts[static_cast<int>(kind)] &&
                        (kind != CallKind::pack || count != 1);
  return is_short || import->outcome != Outcome::handled;
}

}  // namespace dtpack::pmpi
