#include "pmpi/datatypes.hpp"

#include <mutex>
#include <span>
#include <unordered_map>

#include "base/process_wide.hpp"
#include "mpi/datatype/contents.hpp"
#include "mpi/datatype/predefined.hpp"
#include "pmpi/entry_points.hpp"
#include "pmpi/failures.hpp"

namespace dtpack::pmpi {
namespace {

constinit const Import not_enrolled{Outcome::predefined};
constinit const Import not_imported{Outcome::new_type};

constinit std::atomic<bool> is_enrolling = true;
constinit std::atomic<bool> has_one_thread = false;

/// The enrolments that found their slots taken.
struct Overflow {
  std::mutex mutex;  ///< Never held over a call to MPI.
  std::unordered_map<MPI_Datatype, Enrolment> enrolments;
};

[[gnu::noinline]] Enrolment* find_in_overflow(MPI_Datatype datatype) {
  auto& [mutex, enrolments] = detail::process_wide<Overflow>();
  const std::lock_guard lock(mutex);
  const auto place = enrolments.find(datatype);
  return place != enrolments.end() ? &place->second : nullptr;
}

[[gnu::always_inline]] inline Enrolment* find(MPI_Datatype datatype) {
  Slot& slot = slot_of(datatype);
  if (slot.datatype == datatype) return datatype != MPI_Datatype{} ? &slot.enrolment : nullptr;
  return slot.others > 0 ? find_in_overflow(datatype) : nullptr;
}

const Import& known_of(const Enrolment* enrolment) {
  if (enrolment == nullptr) return not_enrolled;
  const Import* const import = enrolment->known();
  return import != nullptr ? *import : not_imported;
}

bool try_to_take(Slot& slot, MPI_Datatype datatype) {
  MPI_Datatype none{};
  if (!has_one_thread) return slot.datatype.compare_exchange_strong(none, datatype);
  if (slot.datatype != none) return false;
  slot.datatype.store(datatype, std::memory_order_relaxed);
  return true;
}

[[gnu::noinline]] int enrol_in_overflow(MPI_Datatype datatype, std::int64_t size) {
  return reporting(MPI_COMM_WORLD, [&] {
    auto& [mutex, enrolments] = detail::process_wide<Overflow>();
    const std::lock_guard lock(mutex);
    enrolments[datatype].begin(size);
    ++slot_of(datatype).others;
    return MPI_SUCCESS;
  });
}

[[gnu::noinline]] void remove_from_overflow(MPI_Datatype datatype) {
  auto& [mutex, enrolments] = detail::process_wide<Overflow>();
  const std::lock_guard lock(mutex);
  enrolments.erase(datatype);
  --slot_of(datatype).others;
}

/// Notes a datatype that has just been committed. @returns MPI's code.
[[gnu::always_inline]] inline int enrol(MPI_Datatype datatype) {
  if (!is_enrolling || find(datatype) != nullptr) return MPI_SUCCESS;
  // A program may commit a predefined type. Only the stats need to know that before its import.
  if (may_count && !mpi::is_derived(datatype)) return MPI_SUCCESS;
  MPI_Count size = 0;
  if (const int code = PMPI_Type_size_x(datatype, &size); code != MPI_SUCCESS) return code;
  Slot& slot = slot_of(datatype);
  if (!try_to_take(slot, datatype)) return enrol_in_overflow(datatype, size);
  slot.enrolment.begin(size);
  return MPI_SUCCESS;
}

void release(MPI_Datatype datatype) {
  Enrolment* const enrolment = find(datatype);
  if (enrolment == nullptr || (enrolment->references > 1 && --enrolment->references > 0)) return;
  if (enrolment->known() != nullptr) enrolment->end();
  Slot& slot = slot_of(datatype);
  if (enrolment != &slot.enrolment) return remove_from_overflow(datatype);
  slot.datatype.store({}, std::memory_order_release);
}

int commit(auto mpi, MPI_Datatype* datatype) {
  const int code = mpi(datatype);
  return code == MPI_SUCCESS ? enrol(*datatype) : code;
}

int duplicate(auto mpi, MPI_Datatype original, MPI_Datatype* copy) {
  const int code = mpi(original, copy);
  if (code != MPI_SUCCESS || !is_enrolled(original)) return code;
  const int enrolled = enrol(*copy);
  if (enrolled != MPI_SUCCESS) MPI_Type_free(copy);
  return enrolled;
}

// Before MPI does, since it may give the handle to another thread at once.
int free_datatype(auto mpi, MPI_Datatype* datatype) {
  if (datatype != nullptr) release(*datatype);
  return mpi(datatype);
}

int get_contents(auto mpi, MPI_Datatype datatype, auto... rest) {
  const int code = mpi(datatype, rest...);
  if (code != MPI_SUCCESS) return code;
  MPI_Datatype* const members = std::get<sizeof...(rest) - 1>(std::tuple(rest...));
  if (members == nullptr) return code;
  return reporting(MPI_COMM_WORLD, [&] {
    for (MPI_Datatype member : std::span(members, mpi::count_members(datatype))) {
      if (Enrolment* const enrolment = find(member)) ++enrolment->references;
    }
    return code;
  });
}

}  // namespace

const Import& import_of(MPI_Datatype datatype) {
  Enrolment* const enrolment = find(datatype);
  if (enrolment == nullptr) return not_enrolled;
  const Import* const import = enrolment->known();
  return import != nullptr ? *import : enrolment->import_now(datatype);
}

const Import& import_for(const Buffer& buffer) {
  Enrolment* const enrolment = find(buffer.datatype);
  if (enrolment != nullptr && enrolment->known() == nullptr) enrolment->use(buffer);
  return known_of(enrolment);
}

const Import& import_so_far(MPI_Datatype datatype) { return known_of(find(datatype)); }

bool is_enrolled(MPI_Datatype datatype) { return find(datatype) != nullptr; }

std::int64_t size_of(MPI_Datatype datatype) {
  if (const Enrolment* const enrolment = find(datatype)) return enrolment->size();
  MPI_Count size = 0;
  if (datatype != MPI_DATATYPE_NULL && (has_one_thread || mpi::from_named(datatype)))
    PMPI_Type_size_x(datatype, &size);
  return size;
}

void forget_all_datatypes() {
  for (Slot& slot : slots.all) {
    // Most slots have never been written, and so take no memory.
    if (slot.datatype == MPI_Datatype{} && slot.others == 0) continue;
    slot.enrolment.end();
    slot.datatype = MPI_Datatype{};
    slot.others = 0;
  }
  detail::process_wide<Overflow>().enrolments.clear();
}

void expect_one_thread(bool is_so) { has_one_thread = is_so; }

void stop_enrolling() { is_enrolling = false; }

}  // namespace dtpack::pmpi

DTPACK_INTERCEPT(MPI_Type_commit, 1, dtpack::pmpi::commit)
DTPACK_INTERCEPT(MPI_Type_dup, 2, dtpack::pmpi::duplicate)
DTPACK_INTERCEPT_ALWAYS(MPI_Type_free, 1, dtpack::pmpi::free_datatype)
DTPACK_INTERCEPT(MPI_Type_get_contents, 7, dtpack::pmpi::get_contents)
#if MPI_VERSION >= 4
DTPACK_INTERCEPT(MPI_Type_get_contents_c, 9, dtpack::pmpi::get_contents)
#endif
