#include "pmpi/datatypes.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "base/process_wide.hpp"
#include "dtpack/mpi.hpp"
#include "move/check.hpp"
#include "mpi/datatype/contents.hpp"
#include "mpi/errors.hpp"
#include "plan/compile.hpp"
#include "pmpi/failures.hpp"

namespace dtpack::pmpi {
namespace {

using detail::Node;
using detail::node_of;

constinit const Import not_enrolled{Outcome::predefined};

/// Whether no level is empty or has a negative extent. The MPIs contradict themselves on those.
bool is_unambiguous(const Type& type, std::unordered_set<const Node*>& seen) {
  const Node& node = node_of(type);
  if (!seen.insert(&node).second) return true;
  if (type.size() == 0 || type.extent() < 0) return false;
  if (node.array) return is_unambiguous(node.array->element, seen);
  return std::ranges::all_of(node.members,
                             [&](const Type& member) { return is_unambiguous(member, seen); });
}

Outcome examine(MPI_Datatype datatype, Import& import) {
  const Type& type = import.type = from_mpi(datatype);
  std::unordered_set<const Node*> seen;
  if (!is_unambiguous(type, seen)) return Outcome::ambiguous_type;
  // This compiles the plan, which must not fail once a message has been taken.
  import.nest = detail::plan_of(node_of(type)).root.nest();
  import.blocks = block_count(import.nest);
  static_cast<void>(detail::overlaps_itself(node_of(type)));
  const bool is_dense = import.nest.is_dense() && type.extent() == type.size();
  // With a GPU, a base pointer away from the data must be looked at in each call.
  const bool mpi_reaches_all_memory =
      device_count() == 0 || (mpi_takes_device_memory() && type.true_lb() == 0);
  return is_dense && mpi_reaches_all_memory && !settings().force ? Outcome::dense
                                                                 : Outcome::handled;
}

/// An outcome lasts as long as the datatype. So a failure that may pass is thrown where there is a
/// GPU, whose memory MPI may not take.
Outcome examine_or_leave_to_mpi(MPI_Datatype datatype, Import& import) {
  try {
    return examine(datatype, import);
  } catch (const Error& error) {
    const bool may_pass = error.code() == ErrorCode::mpi || error.code() == ErrorCode::cuda ||
                          error.code() == ErrorCode::out_of_memory;
    if (may_pass && device_count() > 0) throw;
    return outcome_of(error);
  } catch (const std::bad_alloc&) {
    if (device_count() > 0) throw;
    return Outcome::unsupported;
  }
}

}  // namespace

/// A datatype's import, which waits for a use: many types only ever serve as members or file views.
class Entry {
 public:
  Entry() = default;
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { delete import_.load(); }

  const Import& get(MPI_Datatype datatype) {
    const Import* known = import_.load(std::memory_order_acquire);
    return known != nullptr ? *known : make(datatype);
  }

 private:
  [[gnu::noinline]] const Import& make(MPI_Datatype datatype) {
    auto made = std::make_unique<Import>();
    made->outcome = examine_or_leave_to_mpi(datatype, *made);
    Slot& slot = slot_of(datatype);
    if (slot.entry == this && made->outcome != Outcome::handled) slot.is_for_mpi = true;
    const Import* other = nullptr;
    return import_.compare_exchange_strong(other, made.get()) ? *made.release() : *other;
  }

  std::atomic<const Import*> import_ = nullptr;
};

namespace {

class Registry {
 public:
  static Registry& instance() { return detail::process_wide<Registry>(); }

  /// Says whether the datatype is new.
  bool add(MPI_Datatype datatype) {
    const std::lock_guard lock(mutex_);
    const auto [place, is_new] = entries_.try_emplace(datatype);
    if (!is_new) return false;
    Slot& slot = slot_of(datatype);
    if (slot.entry != nullptr) {
      ++slot.others;
    } else {
      slot.is_for_mpi = false;
      slot.entry = &place->second;
      slot.datatype = datatype;
    }
    return true;
  }

  void remove(MPI_Datatype datatype) {
    decltype(entries_)::node_type removed;  // Outlives the lock, since a type's end may call CUDA.
    const std::lock_guard lock(mutex_);
    removed = entries_.extract(datatype);
    Slot& slot = slot_of(datatype);
    if (slot.datatype == datatype) {
      slot.datatype = MPI_Datatype{};
      slot.entry = nullptr;
    } else {
      --slot.others;
    }
  }

  [[gnu::noinline]] Entry* find(MPI_Datatype datatype) {
    const std::lock_guard lock(mutex_);
    const auto place = entries_.find(datatype);
    return place != entries_.end() ? &place->second : nullptr;
  }

 private:
  std::mutex mutex_;  ///< Never held over a call to MPI, which may hold its own lock in `remove`.
  std::unordered_map<MPI_Datatype, Entry> entries_;
};

Entry* find(MPI_Datatype datatype) {
  const Slot& slot = slot_of(datatype);
  if (slot.datatype == datatype) return slot.entry;
  return slot.others > 0 ? Registry::instance().find(datatype) : nullptr;
}

int forget(MPI_Datatype datatype, int /*key*/, void* /*value*/, void* /*state*/) {
  Registry::instance().remove(datatype);
  return MPI_SUCCESS;
}

/// MPI reuses a handle at once, so an attribute reports the datatype's end, whoever frees it.
int attribute_key() {
  static const int key = [] {
    int made = MPI_KEYVAL_INVALID;
    require_success(PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &made, nullptr));
    return made;
  }();
  return key;
}

/// Notes a datatype that has just been committed, until MPI destroys it. @returns MPI's code.
int enrol(MPI_Datatype datatype) {
  if (!mpi::is_running() || !mpi::is_derived(datatype)) return MPI_SUCCESS;
  return reporting(MPI_COMM_WORLD, [&] {
    const int key = attribute_key();
    if (!Registry::instance().add(datatype)) return MPI_SUCCESS;
    const int code = PMPI_Type_set_attr(datatype, key, nullptr);
    // Without the attribute, the entry would stand for the next datatype that gets this handle.
    if (code != MPI_SUCCESS) Registry::instance().remove(datatype);
    return code;
  });
}

}  // namespace

const Import& import_of(MPI_Datatype datatype) {
  Entry* entry = find(datatype);
  return entry != nullptr ? entry->get(datatype) : not_enrolled;
}

bool mpi_takes_device_memory() {
  static const bool is_aware = [] {
    try {
      return mpi_is_cuda_aware();
    } catch (const Error& error) {  // A bad DTPACK_CUDA_AWARE, which no MPI call can report.
      std::fprintf(stderr, "dtpack: %s\n", error.what());
      return false;
    }
  }();
  return is_aware;
}

}  // namespace dtpack::pmpi

namespace pmpi = dtpack::pmpi;

int MPI_Type_commit(MPI_Datatype* datatype) {
  const int code = PMPI_Type_commit(datatype);
  return code == MPI_SUCCESS ? pmpi::enrol(*datatype) : code;
}

int MPI_Type_dup(MPI_Datatype original, MPI_Datatype* copy) {
  const int code = PMPI_Type_dup(original, copy);
  if (code != MPI_SUCCESS || pmpi::find(original) == nullptr) return code;
  const int enrolled = pmpi::enrol(*copy);
  if (enrolled != MPI_SUCCESS) PMPI_Type_free(copy);
  return enrolled;
}

/// The linker sends dtpack's own calls here. Importing and exporting would set the handlers of
/// the world and of self aside for a moment, which the program's other threads could notice.
extern "C" int __wrap_MPI_Comm_set_errhandler(MPI_Comm /*comm*/, MPI_Errhandler /*handler*/) {
  return MPI_SUCCESS;
}
