#include "python/csrc/request.hpp"

#include <nanobind/stl/optional.h>

#include <set>

#include "base/fail.hpp"
#include "base/process_wide.hpp"
#include "comm/comm_state.hpp"

namespace dtpack::python {
namespace {

using namespace nb::literals;

std::chrono::duration<double> to_duration(nb::handle timeout) {
  const nb::object number =
      nb::hasattr(timeout, "total_seconds") ? timeout.attr("total_seconds")() : nb::borrow(timeout);
  double seconds = 0;
  if (!nb::try_cast(number, seconds)) {
    const nb::str text =
        nb::str("wait: timeout must be seconds, a timedelta or None, not {!r}").format(timeout);
    PyErr_SetObject(PyExc_TypeError, text.ptr());
    throw nb::python_error();
  }
  if (!(seconds >= 0))
    detail::fail(ErrorCode::invalid_argument, "wait: timeout must be 0 or more, not ", seconds);
  return std::chrono::duration<double>(seconds);
}

/// Those of process groups. The GIL guards it.
struct HeldWork {
  std::set<Waitable*> all;
};

std::set<Waitable*>& held_work() { return detail::process_wide<HeldWork>().all; }

}  // namespace

Waitable::Waitable(const Communicator& comm, bool is_in_flight)
    : comm_(nb::find(comm)), is_in_flight_(is_in_flight) {
  if (!comm.is_nccl() && is_of_process_group(comm.unchecked())) held_work().insert(this);
}

Waitable::Waitable(Waitable&& other) noexcept
    : comm_(std::move(other.comm_)),
      stream_source_(std::move(other.stream_source_)),
      is_in_flight_(other.is_in_flight_),
      is_overdue_(other.is_overdue_) {
  if (auto entry = held_work().extract(&other)) {
    entry.value() = this;
    held_work().insert(std::move(entry));
  }
}

Waitable::~Waitable() { held_work().erase(this); }

void Waitable::finish_held_work_of_groups() {
  while (!held_work().empty()) {
    Waitable& one = *held_work().extract(held_work().begin()).value();
    if (!one.is_in_flight_ || one.is_overdue_ || one.is_in_use_) continue;
    try {
      one.finish_for_peers();
    } catch (const Error& error) {
      // Whoever has aborted a Comm knows that its work fails.
      if (!detail::CommAccess::state(one.communicator().unchecked()).is_aborted())
        note_dropped_failure(error.code(), error.what());
    }
  }
}

void PendingRequest::finish_for_peers() {
  if (kind_ != Kind::receive) wait(nb::none(), nb::none());
}

WaitOptions Waitable::to_wait_options(nb::handle timeout, nb::handle stream) const {
  WaitOptions options;
  if (!timeout.is_none()) options.timeout = to_duration(timeout);
  if (communicator().is_nccl()) options.stream = communicator().stream_for(stream, stream_source_);
  return options;
}

PendingRequest::PendingRequest(const Communicator& comm, const char* call, bool checked,
                               Refusal refusal)
    : Waitable(comm, true),
      request_(refusal.start(comm, call, checked)),
      refusal_(std::move(refusal)) {}

PendingRequest::~PendingRequest() {  // NOLINT(*-exception-escape)
  if (!comm_.is_valid() || is_complete_) return;
  const Comm& comm = communicator().unchecked();
  // The other ranks may not answer before this one exits, so the failure does not wait for them.
  if (is_in_flight_ && refusal_) note_dropped_failure(refusal_->code(), refusal_->message());
  // A stream needs nobody to drive it, and keeps the arrays itself.
  if (!is_in_flight_ || communicator().is_nccl()) {
    discard(comm, std::move(request_), std::move(arrays_));
    return;
  }
  drop_in_flight(comm, std::move(request_), std::move(arrays_),
                 {.writes = kind_ != Kind::send,
                  .is_overdue = is_overdue_,
                  .is_failure_noted = refusal_.has_value(),
                  .receive = receive_});
}

template <class Step>
void PendingRequest::advance_request(const Step& step) {
  if (failure_) std::rethrow_exception(failure_);
  try {
    is_complete_ = advance(request_, step);
  } catch (const Error& error) {
    if (is_in_flight_) throw;
    if (refusal_ && dynamic_cast<const Refusal::Cause*>(&error) != nullptr) refusal_->raise();
    mark_written(arrays_);
    failure_ = std::make_exception_ptr(with_arrays(error, arrays_));
  }
  if (failure_) {
    // The handler may want to resize an array and try again, while it still holds this request.
    discard(communicator().unchecked(), std::move(request_), std::exchange(arrays_, {}));
    std::rethrow_exception(failure_);
  }
  if (!is_complete_) return;
  const Arrays used = std::exchange(arrays_, {});
  if (!is_cancelled_) finish_transfer("wait", used);
}

std::optional<Status> PendingRequest::complete(const std::optional<WaitOptions>& options) {
  const ExclusiveUse use(is_in_use_, "Request");
  std::optional<Status> status;
  advance_request([&](Request& request) {
    status = wait_or_test(request, options);
    return status.has_value();
  });
  if (status && receive_ &&
      !deliver_earlier_receives(communicator().unchecked(), *status, receive_->serial, options))
    status.reset();
  if (status) communicator().end_call();
  return status;
}

Status PendingRequest::wait(nb::handle timeout, nb::handle stream) {
  return complete(to_wait_options(timeout, stream)).value_or(Status());
}

std::optional<Status> PendingRequest::test() { return complete(std::nullopt); }

bool PendingRequest::cancel() {
  const ExclusiveUse use(is_in_use_, "Request");
  advance_request([&](Request& request) {
    if (request.cancel()) is_cancelled_ = true;
    return true;
  });
  return is_cancelled_;
}

void bind_request(nb::module_& module) {
  nb::class_<Status>(module, "Status", "What a completed transfer moved, or what probe has found.")
      .def_ro("peer", &Status::peer)
      .def_ro("tag", &Status::tag)
      .def_ro("bytes", &Status::bytes, "What arrived; with `partial`, it may be less than fits.")
      .def("__repr__", [](const Status& self) {
        return nb::str("Status(peer={}, tag={}, bytes={})").format(self.peer, self.tag, self.bytes);
      });
  nb::class_<PendingRequest>(module, "Request",
                             "A message or a collective in flight, which keeps its tensors.")
      .def("wait", &PendingRequest::wait, "timeout"_a = nb::none(), "stream"_a = nb::none(),
           "Blocks until the tensors may be used again. A TimeoutError leaves it in flight.\n\n"
           "Over NCCL, `stream` or else the current one waits, and the host only with a timeout.")
      .def("test", &PendingRequest::test, "Gives the status if it is complete, and else None.")
      .def("cancel", &PendingRequest::cancel,
           "Withdraws a receive, except over NCCL, and says whether it could.\n\n"
           "One that has already met its message is completed instead.");
}

}  // namespace dtpack::python
