#include "mpi/backend/private_communicator.hpp"

#include <chrono>
#include <memory>
#include <thread>
#include <unordered_set>

#include "base/process_wide.hpp"
#include "base/quietly.hpp"
#include "mpi/backend/messenger.hpp"
#include "mpi/errors.hpp"

namespace dtpack::mpi {
namespace {

using SharedDuplicate = std::shared_ptr<PrivateCommunicator>;

struct AllDuplicates {
  std::mutex mutex;
  std::unordered_set<PrivateCommunicator*> list;
};

/// Open MPI crashes in MPI_Finalize on a duplication that all ranks have joined but that is still
/// in flight, as after an abandoned first collective. The last rank to arrive ends it here, while
/// the others serve it from inside MPI_Finalize. The wait has a limit, since a rank may never join.
[[maybe_unused]] void finish_duplications() noexcept {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  auto& all = detail::process_wide<AllDuplicates>();
  const std::lock_guard lock(all.mutex);
  for (PrivateCommunicator* const duplicate : all.list) {
    detail::quietly([&] {
      while (duplicate->is_opening() && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
    });
  }
}

void remember(PrivateCommunicator* duplicate) {
  call_before_end(CleanUp::duplications, []() noexcept {
#ifdef OPEN_MPI
    finish_duplications();
#endif
    PrivateCommunicator::free_kept();
  });
  auto& all = detail::process_wide<AllDuplicates>();
  const std::lock_guard lock(all.mutex);
  all.list.insert(duplicate);
}

void forget(PrivateCommunicator* duplicate) noexcept {
  auto& all = detail::process_wide<AllDuplicates>();
  const std::lock_guard lock(all.mutex);
  all.list.erase(duplicate);
}

int drop_with_original([[maybe_unused]] MPI_Comm original, int /*key*/, void* attribute,
                       void* /*state*/) {
  const std::unique_ptr<SharedDuplicate> kept(static_cast<SharedDuplicate*>(attribute));
#ifdef OPEN_MPI
  // Open MPI crashes if a communicator is freed while it is being duplicated. The other ranks will
  // join a collective that is still in flight, and MPI_Comm_free may wait for them.
  PrivateCommunicator& duplicate = **kept;
  if (original != MPI_COMM_WORLD && is_running() && !duplicate.tags().is_out_of_step()) {
    detail::quietly([&] {
      while (duplicate.is_opening()) std::this_thread::yield();
    });
  }
#endif
  return MPI_SUCCESS;
}

int duplicate_key() {
  static Keyval key([] {
    int made = MPI_KEYVAL_INVALID;
    DTPACK_MPI_CALL(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, drop_with_original, &made,
                    nullptr);
    return made;
  });
  return key.get();
}

}  // namespace

std::shared_ptr<PrivateCommunicator> PrivateCommunicator::find(MPI_Comm communicator) {
  SharedDuplicate* attribute = nullptr;
  int found = 0;
  DTPACK_MPI_CALL(MPI_Comm_get_attr, communicator, duplicate_key(), static_cast<void*>(&attribute),
                  &found);
  return found != 0 ? *attribute : nullptr;
}

std::shared_ptr<PrivateCommunicator> PrivateCommunicator::of(MPI_Comm communicator) {
  const ErrorsReturn errors_return(communicator);
  SharedDuplicate kept = find(communicator);
  if (!kept) {
    const int tag = largest_tag(communicator);
    auto made =
        std::make_unique<SharedDuplicate>(SharedDuplicate(new PrivateCommunicator(tag), destroy));
    remember(made->get());
    DTPACK_MPI_CALL(MPI_Comm_set_attr, communicator, duplicate_key(), made.get());
    kept = *made.release();
  }
  const std::lock_guard lock(kept->mutex_);
  if (!kept->has_begun_) {
    DTPACK_MPI_CALL(MPI_Comm_idup, communicator, &kept->handle_, &kept->opening_);
    kept->has_begun_ = true;
  }
  return kept;
}

bool PrivateCommunicator::try_open() {
  const std::lock_guard lock(mutex_);
  if (is_open_) return true;
  int is_done = 0;
  DTPACK_MPI_CALL(MPI_Test, &opening_, &is_done, MPI_STATUS_IGNORE);
  if (is_done == 0) return false;
  DTPACK_MPI_CALL(MPI_Comm_set_errhandler, handle_, MPI_ERRORS_RETURN);
  is_open_.store(true, std::memory_order_release);
  return true;
}

void PrivateCommunicator::destroy(PrivateCommunicator* duplicate) noexcept {
  // MPI_Finalize may delete the world's attributes when it no longer takes calls.
  const bool is_made = duplicate->has_begun_ && is_running();
  if (is_made) detail::quietly([&] { static_cast<void>(duplicate->is_open()); });
  // MPI cannot cancel a duplication that some rank has never joined, and may still write to this.
  if (is_made && duplicate->opening_ != MPI_REQUEST_NULL) return;
  if (is_made && (duplicate->has_strays_ || has_waiting_message(duplicate->handle_))) {
    const std::lock_guard lock(detail::process_wide<AllDuplicates>().mutex);
    duplicate->is_kept_ = true;
    duplicate->shared_memory_.connect(nullptr);
    return;
  }
  forget(duplicate);
  if (is_made) MPI_Comm_free(&duplicate->handle_);
  delete duplicate;
}

void PrivateCommunicator::free_kept() noexcept {
  auto& all = detail::process_wide<AllDuplicates>();
  const std::lock_guard lock(all.mutex);
  std::erase_if(all.list, [](PrivateCommunicator* duplicate) {
    // MPICH aborts the job if one is freed with a message.
    if (!duplicate->is_kept_ || has_waiting_message(duplicate->handle_)) return false;
    MPI_Comm_free(&duplicate->handle_);
    delete duplicate;
    return true;
  });
}

bool has_waiting_message(MPI_Comm communicator) noexcept {
  int found = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, communicator, &found, MPI_STATUS_IGNORE);
  return found != 0;
}

bool on_any_rank(MPI_Comm communicator, bool answer) {
  int any = answer ? 1 : 0;
  DTPACK_MPI_CALL(MPI_Allreduce, MPI_IN_PLACE, &any, 1, MPI_INT, MPI_MAX, communicator);
  return any != 0;
}

}  // namespace dtpack::mpi
