#include "comm/mpi/datatype_cache.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "comm/mpi/datatype.hpp"
#include "dtpack/mpi.hpp"

namespace dtpack::mpi {
namespace {

/// Every KeptDatatype's handle. MPICH reports those that are not freed by the end of MPI_Finalize.
class Handles {
 public:
  static Handles& instance() {
    // Never freed, so that a Type may end in a static destructor.
    static auto* const handles = new Handles;
    return *handles;
  }

  void add(MPI_Datatype& handle) {
    const std::lock_guard lock(mutex_);
    live_.insert(&handle);
  }

  void drop(MPI_Datatype& handle) {
    const std::lock_guard lock(mutex_);
    live_.erase(&handle);
    if (handle != MPI_DATATYPE_NULL) dropped_.push_back(handle);
  }

  void free_dropped() {
    // MPI is called without the lock, since it may hold its own while an attribute drops a Type.
    std::unique_lock lock(mutex_);
    std::vector<MPI_Datatype> handles = std::exchange(dropped_, {});
    lock.unlock();
    for (MPI_Datatype& handle : handles) MPI_Type_free(&handle);
  }

 private:
  // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
  Handles() {
    int key = MPI_KEYVAL_INVALID;
    DTPACK_MPI_CALL(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, free_all, &key, nullptr);
    DTPACK_MPI_CALL(MPI_Comm_set_attr, MPI_COMM_SELF, key, this);
    DTPACK_MPI_CALL(MPI_Comm_free_keyval, &key);
  }

  static int free_all(MPI_Comm /*self*/, int /*key*/, void* attribute, void* /*state*/) {
    auto& handles = *static_cast<Handles*>(attribute);
    handles.drop_all();
    handles.free_dropped();
    return MPI_SUCCESS;
  }

  void drop_all() {
    const std::lock_guard lock(mutex_);
    for (MPI_Datatype* handle : std::exchange(live_, {})) {
      dropped_.push_back(std::exchange(*handle, MPI_DATATYPE_NULL));
    }
  }

  std::mutex mutex_;
  std::unordered_set<MPI_Datatype*> live_;
  std::vector<MPI_Datatype> dropped_;
};

}  // namespace

KeptDatatype::KeptDatatype(const Type& type) {
  Handles::instance().free_dropped();
  OwnedDatatype made(to_mpi(type));
  handle_ = made.get();
  Handles::instance().add(handle_);
  made.release();
}

KeptDatatype::~KeptDatatype() { Handles::instance().drop(handle_); }

DatatypeCache::Value DatatypeCache::find(Key key) const {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    // A program's own MPI_Finalize callback may still send after the datatypes have been freed.
    if (std::ranges::equal(entry.key, key) && entry.datatype->get() != MPI_DATATYPE_NULL) {
      return entry.datatype;
    }
  }
  return nullptr;
}

DatatypeCache::Value DatatypeCache::add(Key key, const Type& type) const {
  auto datatype = std::make_shared<const KeptDatatype>(type);
  const std::lock_guard lock(mutex_);
  if (entries_.size() == capacity) entries_.pop_back();
  entries_.insert(entries_.begin(), {{key.begin(), key.end()}, datatype});
  return datatype;
}

}  // namespace dtpack::mpi
