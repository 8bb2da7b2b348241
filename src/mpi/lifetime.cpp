#include "mpi/lifetime.hpp"

#include <array>

#include "base/fail.hpp"
#include "mpi/errors.hpp"

namespace dtpack::mpi {
namespace {

using detail::fail;

// Open MPI 5 has sessions, but still calls itself MPI 3.1.
#if MPI_VERSION >= 4 || defined(MPI_SESSION_NULL)
constexpr bool has_sessions = true;
#else
constexpr bool has_sessions = false;
#endif

/// Asking MPI is a good part of a small message's time, so the answers are kept while attributes
/// are in place that tell when they change.
struct Lifetime {
  std::mutex mutex;  ///< For setting those attributes.
  bool is_finalize_watched = false;
  std::atomic<bool> is_world_running = false;
  std::atomic<bool> is_world_single_threaded = false;
  std::atomic<int> session_uses = 0;
  std::atomic<std::int64_t> generation = 0;
  std::array<std::atomic<void (*)() noexcept>, 3> clean_ups{};
};
constinit Lifetime lifetime;

bool is_finalized() {
  int answer = 0;
  MPI_Finalized(&answer);
  return answer != 0;
}

void run_clean_up() {
  for (const auto& slot : lifetime.clean_ups) {
    if (const auto clean_up = slot.load()) clean_up();
  }
}

int on_finalize(MPI_Comm /*self*/, int /*key*/, void* /*attribute*/, void* /*state*/) {
  lifetime.is_world_running = false;
  run_clean_up();
  return MPI_SUCCESS;
}

// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
void watch_finalize() {
  const std::lock_guard lock(lifetime.mutex);
  if (lifetime.is_finalize_watched) return;
  int key = MPI_KEYVAL_INVALID;
  DTPACK_MPI_CALL(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
  const int code = MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  MPI_Comm_free_keyval(&key);
  check("MPI_Comm_set_attr", code);
  lifetime.is_finalize_watched = true;
  lifetime.is_world_single_threaded = !may_have_other_threads();
  lifetime.is_world_running = true;
}

/// The attribute on a caller's communicator.
struct Watch {
  std::shared_ptr<std::atomic<bool>> is_freed = std::make_shared<std::atomic<bool>>(false);
  bool is_of_session = !has_world();
};

int on_free(MPI_Comm /*communicator*/, int /*key*/, void* attribute, void* /*state*/) {
  const std::unique_ptr<Watch> watch(static_cast<Watch*>(attribute));
  *watch->is_freed = true;
  if (watch->is_of_session) end_session_use();
  return MPI_SUCCESS;
}

const Watch& watch_communicator(MPI_Comm communicator) {
  static Keyval key([] {
    int made = MPI_KEYVAL_INVALID;
    DTPACK_MPI_CALL(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, on_free, &made, nullptr);
    return made;
  });
  const std::lock_guard lock(lifetime.mutex);
  Watch* attribute = nullptr;
  int is_watched = 0;
  DTPACK_MPI_CALL(MPI_Comm_get_attr, communicator, key.get(), static_cast<void*>(&attribute),
                  &is_watched);
  if (is_watched != 0) return *attribute;
  auto watch = std::make_unique<Watch>();
  DTPACK_MPI_CALL(MPI_Comm_set_attr, communicator, key.get(), watch.get());
  if (watch->is_of_session) begin_session_use();
  return *watch.release();
}

}  // namespace

bool has_world() noexcept {
  if (lifetime.is_world_running.load(std::memory_order_relaxed)) return true;
  int is_initialized = 0;
  MPI_Initialized(&is_initialized);
  return is_initialized != 0 && !is_finalized();
}

bool is_running() noexcept {
  return lifetime.session_uses.load(std::memory_order_relaxed) > 0 || has_world();
}

void begin_session_use() noexcept { ++lifetime.session_uses; }

void end_session_use() noexcept {
  if (--lifetime.session_uses > 0 || has_world()) return;
  run_clean_up();
  ++lifetime.generation;
}

void require_running(std::string_view call) {
  if (is_running()) return;
  fail(ErrorCode::mpi, call, ": called before MPI_Init or after MPI_Finalize",
       has_sessions ? ", and without a Comm on a session's communicator" : "");
}

bool may_have_other_threads() noexcept {
  if (lifetime.session_uses.load(std::memory_order_relaxed) > 0) return true;
  if (lifetime.is_world_single_threaded.load(std::memory_order_relaxed)) return false;
  int level = MPI_THREAD_MULTIPLE;
  if (has_world()) MPI_Query_thread(&level);
  return level == MPI_THREAD_MULTIPLE;
}

BorrowedCommunicator::BorrowedCommunicator(MPI_Comm communicator) : handle_(communicator) {
  // Without MPI_Init, only a session can have made any other handle.
  const bool is_predefined = communicator == MPI_COMM_WORLD || communicator == MPI_COMM_SELF;
  if (!has_world() && (is_predefined || !has_sessions || is_finalized())) {
    fail(ErrorCode::mpi, "Comm: called before MPI_Init or after MPI_Finalize");
  }
  if (communicator == MPI_COMM_NULL) {
    fail(ErrorCode::invalid_argument, "Comm: the communicator is MPI_COMM_NULL");
  }
  if (has_world()) watch_finalize();
  if (!is_predefined) is_freed_ = watch_communicator(communicator).is_freed;
}

void BorrowedCommunicator::fail_as_freed(std::string_view call) {
  fail(ErrorCode::invalid_argument, call, ": the Comm's MPI communicator has been freed");
}

void call_before_end(CleanUp which, void (*clean_up)() noexcept) {
  lifetime.clean_ups.at(static_cast<std::size_t>(which)) = clean_up;
  if (has_world()) watch_finalize();
}

int Keyval::get() {
  const std::int64_t generation = lifetime.generation;
  if (generation_.load(std::memory_order_acquire) == generation) return key_;
  const std::lock_guard lock(mutex_);
  if (generation_ != generation) {
    key_ = make_();
    generation_.store(generation, std::memory_order_release);
  }
  return key_;
}

}  // namespace dtpack::mpi
