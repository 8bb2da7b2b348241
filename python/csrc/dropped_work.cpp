#include "python/csrc/dropped_work.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <list>
#include <map>

#include "base/process_wide.hpp"
#include "base/quietly.hpp"
#include "comm/comm_state.hpp"
#include "comm/refusal.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/waiting.hpp"

namespace dtpack::python {
namespace {

/// How long MPI_Finalize waits for the messages of dropped receives. It needs a limit, since
/// nothing tells a message that is late from one that is never sent.
constexpr std::chrono::seconds last_wait_for_messages{2};

struct AdoptedWork {
  Arrays arrays;
  std::optional<Comm> comm;
  RequestOrExchange work;
  bool is_finished_at_exit;
  bool is_failure_noted;
  std::optional<Error> failure{};
  bool is_in_use = false;  ///< By a thread that has released the GIL.
};

/// It puts the receives that suit the same messages together, in the order of their posting.
struct AdoptionKey {
  std::uintptr_t comm = 0;  ///< 0 for all but receives.
  PostedReceive receive{};

  auto operator<=>(const AdoptionKey&) const = default;
};

using Adopted = std::map<AdoptionKey, AdoptedWork>;

struct AbandonedArrays {
  Arrays arrays;
  std::weak_ptr<const void> sends;
  std::weak_ptr<detail::CommState> comm;  ///< The sends keep it alive.
};

/// Never destroyed, since mpi4py finalises MPI after Python has ended.
struct DroppedWork {
  Adopted adopted;
  Adopted ended_with_groups;
  AdoptionKey last_tested;
  std::uint64_t serial = 0;
  std::optional<Error> first_failure;
  std::int64_t failures = 0;
  std::list<AbandonedArrays> abandoned;
  std::list<std::weak_ptr<detail::CommState>> comms_with_threads;
  bool has_finalize_hook = false;
  bool is_finalized = false;
  bool exits_by_exception = false;
};

DroppedWork& dropped() { return detail::process_wide<DroppedWork>(); }

/// Python sets `sys.last_value` when it prints an exception that nothing has caught.
void note_uncaught_exception() {
  const bool is_interactive = PySys_GetObject("ps1") != nullptr;
  if (PySys_GetObject("last_value") != nullptr && !is_interactive)
    dropped().exits_by_exception = true;
}

void abandon(RequestOrExchange& work) noexcept {
  if (auto* const request = std::get_if<Request>(&work)) detail::CommAccess::abandon(*request);
  if (auto* const exchange = std::get_if<Exchange>(&work))
    detail::ExchangeAccess::abandon(*exchange);
}

std::uintptr_t identity(const Comm& comm) {
  return reinterpret_cast<std::uintptr_t>(&detail::CommAccess::state(comm));
}

/// Whoever has aborted a Comm knows that its work fails.
void keep_failure(AdoptedWork& one, const std::exception& error) {
  if (one.is_failure_noted || !one.comm || detail::CommAccess::state(*one.comm).is_aborted())
    return;
  // Besides its own errors, the library throws only for lack of memory.
  const auto* const own = dynamic_cast<const Error*>(&error);
  one.failure.emplace(own != nullptr ? own->code() : ErrorCode::out_of_memory, error.what());
}

/// Runs `step` on the work, and says whether that has ended, well or badly. It uses no Python, and
/// throws only what leaves the work in flight.
template <class Step>
bool ends_in(AdoptedWork& one, const Step& step) {
  try {
    return step(one.work);
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    if (std::visit([&](const auto& work) { return may_be_in_flight(work, error); }, one.work))
      throw;
    keep_failure(one, error);
  } catch (const std::exception& error) {
    keep_failure(one, error);
  }
  return true;
}

bool has_ended(AdoptedWork& one) {
  const nb::gil_scoped_release release;
  bool answer = false;
  detail::quietly([&] {
    answer = ends_in(one, [](RequestOrExchange& any) {
      return std::visit([](auto& work) { return static_cast<bool>(work.test()); }, any);
    });
  });
  return answer;
}

void pass_on_failure(AdoptedWork& one) {
  if (const auto failure = std::exchange(one.failure, std::nullopt))
    note_dropped_failure(failure->code(), failure->what());
}

void let_go(AdoptedWork& one) {
  try {
    finish_transfer("a dropped request", one.arrays);
  } catch (const std::exception& error) {
    if (!one.failure) keep_failure(one, Error(ErrorCode::wrong_memory, error.what()));
  }
  pass_on_failure(one);
  // NOLINTNEXTLINE(*-unchecked-optional-access): only MPI_Finalize resets it.
  discard(*one.comm, std::move(one.work), std::move(one.arrays));
}

/// Lets go of the work at `place` if `ends` says that it has ended. Meanwhile it keeps its place,
/// so that another thread's later receive does not take it for delivered.
template <class Ends>
bool release_if(Adopted::iterator place, const Ends& ends) {
  AdoptedWork& one = place->second;
  if (std::exchange(one.is_in_use, true)) return false;
  bool is_over = false;
  try {
    is_over = ends(one);
  } catch (...) {
    one.is_in_use = dropped().is_finalized;
    throw;
  }
  if (dropped().is_finalized) return false;  // Another thread may be walking the list for that.
  one.is_in_use = false;
  if (is_over) let_go(dropped().adopted.extract(place).mapped());
  return is_over;
}

/// A call stops looking after so many that have not ended, and the next goes on behind them, so
/// that one which never ends hides no others.
constexpr std::size_t most_misses = 2;

void release_ended_work() {
  Adopted& adopted = dropped().adopted;
  for (std::size_t misses = 0; misses < std::min(most_misses, adopted.size());) {
    auto next = adopted.upper_bound(dropped().last_tested);
    if (next == adopted.end()) next = adopted.begin();
    dropped().last_tested = next->first;
    if (!release_if(next, has_ended)) ++misses;
  }
}

void release_unread_arrays() {
  std::list<AbandonedArrays>& all = dropped().abandoned;
  if (all.empty()) return;
  if (const auto comm = all.front().comm.lock()) detail::free_abandoned(*comm);
  // Dropping an array may run any Python code, so that comes after the walk.
  std::list<AbandonedArrays> unread;
  for (std::size_t misses = 0; misses < std::min(most_misses, all.size());) {
    const bool is_read = !all.front().sends.expired();
    std::list<AbandonedArrays>& target = is_read ? all : unread;
    target.splice(target.end(), all, all.begin());
    if (is_read) ++misses;
  }
}

std::optional<Error> take_failures(const char* remark) {
  const std::optional<Error> first = std::exchange(dropped().first_failure, std::nullopt);
  if (!first) return std::nullopt;
  const std::int64_t count = std::exchange(dropped().failures, 0);
  const std::string subject =
      count == 1 ? "a transfer that nobody waited for has failed"
                 : std::to_string(count) + " transfers that nobody waited for have failed";
  return Error(first->code(),
               subject + remark + (count == 1 ? ": " : "; the first: ") + first->what());
}

/// No exception can pass through MPI_Finalize, and by then Python has usually ended.
void print_failures() noexcept {
  detail::quietly([] {
    if (const std::optional<Error> error = take_failures(""))
      static_cast<void>(std::fprintf(stderr, "dtpack: %s\n", error->what()));
  });
}

/// Gives `one` its last wait. A receive that outlasts it stays posted, since Open MPI then still
/// serves a late sender from inside MPI_Finalize.
void finish_one(AdoptedWork& one, const WaitOptions& options) {
  try {
    ends_in(one, [&](RequestOrExchange& any) {
      std::visit([&](auto& work) { work.wait(options); }, any);
      return true;
    });
    one.is_finished_at_exit = false;
  } catch (const Error& error) {
    const bool is_late = error.code() == ErrorCode::timeout && options.timeout;
    keep_failure(one, is_late
                          ? Error(ErrorCode::timeout,
                                  "irecv: its message had not come by the end of the job; wait for "
                                  "a receive, or cancel it")
                          : error);
    one.is_finished_at_exit = is_late;
  }
}

/// It uses no Python. If a wait is interrupted, the rest is abandoned.
void finish(Adopted& all, bool waits) noexcept {
  using Clock = std::chrono::steady_clock;
  // The receives come last, and meanwhile MPI moves them on.
  std::optional<Clock::time_point> deadline;
  const bool has_waited = waits && detail::quietly([&] {
                            for (auto& [key, one] : all) {
                              if (one.is_in_use || !one.is_finished_at_exit) continue;
                              WaitOptions options;
                              if (key.comm != 0) {
                                if (!deadline) deadline = Clock::now() + last_wait_for_messages;
                                options.timeout =
                                    std::max(*deadline - Clock::now(), Clock::duration::zero());
                              }
                              finish_one(one, options);
                            }
                          });
  for (auto& [key, one] : all) {
    if (one.is_in_use || (has_waited && one.is_finished_at_exit)) continue;
    abandon(one.work);
    one.work = {};
    one.comm.reset();
  }
}

/// The arrays are kept for good: MPI may use them until it has ended.
void finish_at_finalize() noexcept {
  DroppedWork& state = dropped();
  std::optional<nb::gil_scoped_acquire> acquire;
  if (Py_IsInitialized() != 0) {
    acquire.emplace();
    note_uncaught_exception();
  }
  state.is_finalized = true;
  // What is known comes first, since it may be why a wait below does not end.
  print_failures();
  const auto finish_all = [&] {
    finish(state.adopted, !state.exits_by_exception);
    for (const auto& known : state.comms_with_threads) {
      if (const auto comm = known.lock()) detail::quietly([&] { comm->abort(); });
    }
  };
  detail::quietly([&] { acquire ? run_interruptibly(finish_all) : finish_all(); });
  for (auto& entry : state.adopted) detail::quietly([&] { pass_on_failure(entry.second); });
  print_failures();
  if (!acquire) return;
  // An exception cannot pass through MPI, so Ctrl-C is raised anew once that has returned.
  const bool was_ctrl_c = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0;
  PyErr_Clear();
  for (const auto& entry : state.adopted) mark_written(entry.second.arrays);
  if (was_ctrl_c) PyErr_SetInterrupt();
}

}  // namespace

bool may_be_in_flight(const Request& request, const Error& error) {
  // The code `capture` would not tell: it may also be why a rank refused a collective.
  const detail::Operation* const operation = detail::CommAccess::operation(request);
  return error.code() == ErrorCode::timeout || (operation != nullptr && operation->is_enlisted());
}

bool may_be_in_flight(const Exchange& /*exchange*/, const Error& error) {
  // It reports a refused run only once, so the next test settles it.
  return error.code() == ErrorCode::timeout || error.code() == ErrorCode::capture;
}

bool is_dropped_by_exception() noexcept {
  if (dropped().exits_by_exception || PyErr_Occurred() != nullptr) return true;
  if (Py_IsInitialized() == 0) return false;  // The modules' variables are ending.
  // Without a frame, the interpreter itself is dropping a SystemExit and its traceback.
  PyFrameObject* const frame = PyEval_GetFrame();
  bool answer = true;
  if (frame != nullptr) {
    const nb::handle object = reinterpret_cast<PyObject*>(frame);
    detail::quietly([&] { answer = nb::cast<bool>(package().is_leaving_handler(object)); });
  }
  return answer;
}

std::uint64_t next_serial() noexcept { return ++dropped().serial; }

void drop_in_flight(const Comm& comm, RequestOrExchange work, Arrays arrays,
                    const DropOptions& options) {
  if (dropped().is_finalized) return discard(comm, std::move(work), std::move(arrays));
  const bool is_by_exception = is_dropped_by_exception();
  // Letting go of tensors calls Python, which would lose an exception that is on its way.
  const nb::error_scope passing_exception;
  AdoptedWork one{std::move(arrays), comm, std::move(work), !is_by_exception && !options.is_overdue,
                  options.is_failure_noted};
  if (is_by_exception && options.writes) {
    // Abandoning ends the communicator's collectives, which one more test may spare it.
    static_cast<void>(has_ended(one));
    return let_go(one);
  }
  if (auto* const request = std::get_if<Request>(&one.work)) detail::CommAccess::disown(*request);
  if (auto* const exchange = std::get_if<Exchange>(&one.work))
    detail::ExchangeAccess::disown(*exchange);
  const AdoptionKey key = options.receive ? AdoptionKey{identity(comm), *options.receive}
                                          : AdoptionKey{.receive = {.serial = next_serial()}};
  dropped().adopted.emplace(key, std::move(one));
}

bool deliver_earlier_receives(const Comm& comm, const Status& message, std::uint64_t serial,
                              const std::optional<WaitOptions>& wait) {
  Adopted& adopted = dropped().adopted;
  if (adopted.empty() || message.peer == no_peer || dropped().is_finalized) return true;
  const auto ends = [&](AdoptedWork& one) {
    return run_interruptibly([&] {
      return ends_in(one, [&](RequestOrExchange& work) {
        return wait_or_test(std::get<Request>(work), wait).has_value();
      });
    });
  };
  std::optional<detail::Waiter> for_other_thread;
  for (const int peer : {message.peer, any_source}) {
    for (const int tag : {message.tag, any_tag}) {
      const AdoptionKey first{identity(comm), {peer, tag, 0}};
      const AdoptionKey own{identity(comm), {peer, tag, serial}};
      for (auto next = adopted.lower_bound(first); next != adopted.end() && next->first < own;
           next = adopted.lower_bound(first)) {
        if (release_if(next, ends)) continue;
        if (!wait || dropped().is_finalized) return false;
        if (!for_other_thread)
          for_other_thread.emplace(detail::CommAccess::state(comm), "wait", wait->timeout);
        run_interruptibly([&] { for_other_thread->pause(); });
      }
    }
  }
  return true;
}

void note_dropped_failure(ErrorCode code, const std::string& message) {
  if (dropped().failures++ == 0) dropped().first_failure.emplace(code, message);
}

void raise_dropped_failure() {
  if (const auto error = take_failures(", though this call has done its own work"))
    throw Error(*error);
}

void discard(const Comm& comm, RequestOrExchange work, Arrays arrays) {
  {
    const nb::gil_scoped_release release;
    // What is queued on a stream goes on by itself.
    if (detail::CommAccess::state(comm).stream_library() == nullptr) abandon(work);
    work = {};
  }
  keep_for_abandoned_sends(comm, std::move(arrays));
}

void keep_for_abandoned_sends(const Comm& comm, Arrays arrays) {
  std::weak_ptr<const void> sends = detail::take_abandoned_sends();
  if (sends.expired()) return;
  dropped().abandoned.push_back(
      {std::move(arrays), std::move(sends), detail::CommAccess::state(comm).weak_from_this()});
}

void release_dropped_work() {
  if (dropped().is_finalized) return;
  release_ended_work();
  release_unread_arrays();
}

void finish_dropped_work_at_finalize() {
  if (dropped().has_finalize_hook) return;
  const nb::capsule hook(reinterpret_cast<void*>(&finish_at_finalize));
  if (!nb::cast<bool>(package().libraries.attr("at_mpi_finalize")(hook))) return;
  dropped().has_finalize_hook = true;
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(&note_uncaught_exception));
}

// No other Comm has a timeout of its own.
bool is_of_process_group(const Comm& comm) {
  return detail::CommAccess::state(comm).timeout().has_value();
}

void finish_work_of_groups(void (*finish_held_work)()) {
  note_uncaught_exception();
  DroppedWork& state = dropped();
  bool waits = !state.exits_by_exception;
  // Ctrl-C ends all the waits.
  if (waits) waits = detail::quietly(finish_held_work);
  // What is left of it stays for good, since a progress thread may still be at a late receive.
  Adopted& ending = state.ended_with_groups;
  for (auto next = state.adopted.begin(); next != state.adopted.end();) {
    const auto place = next++;
    const AdoptedWork& one = place->second;
    if (!one.is_in_use && one.comm && is_of_process_group(*one.comm))
      ending.insert(state.adopted.extract(place));
  }
  print_failures();
  run_interruptibly([&] { finish(ending, waits); });
  PyErr_Clear();  // Ctrl-C has ended the waits, and the process is ending in any case.
  for (auto& entry : ending) pass_on_failure(entry.second);
  print_failures();
}

void abort_at_finalize(const Comm& comm) {
  auto& comms = dropped().comms_with_threads;
  comms.remove_if([](const auto& known) { return known.expired(); });
  comms.push_back(detail::CommAccess::state(comm).weak_from_this());
}

}  // namespace dtpack::python
