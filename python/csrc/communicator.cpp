#include "python/csrc/communicator.hpp"

#include <nanobind/stl/optional.h>

#include "base/fail.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "comm/comm_state.hpp"
#include "python/csrc/in_flight.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/python_bootstrap.hpp"
#include "python/csrc/refusal.hpp"
#include "python/csrc/request.hpp"
#include "type/text/names.hpp"

namespace dtpack::python {
namespace {

using namespace nb::literals;
using detail::fail;

/// Calls a function of the module for MPI or for NCCL that makes a Comm.
Comm make_comm(nb::handle function, nb::handle ranks, const CommOptions& options) {
  const nb::object made = function(ranks, nb::capsule(&options));
  return *static_cast<const Comm*>(nb::cast<nb::capsule>(made).data());
}

Communicator make_mpi(nb::handle communicator, const CommOptions& options) {
  Communicator made(make_comm(package().libraries.attr("mpi_comm"), communicator, options),
                    nb::borrow(communicator));
  finish_dropped_work_at_finalize();
  return made;
}

/// `ranks` is a Comm or a Bootstrap. `refuse` tells the other ranks what this one cannot do, such
/// as load NCCL.
template <class Refuse>
Communicator make_nccl_over(const char* function, const nb::capsule& ranks, nb::handle agree,
                            nb::handle progress_thread, const Refuse& refuse) {
  CommOptions options;
  nb::object create;
  try {
    const CallArguments call("Comm.nccl", nb::none(), nb::none());
    options.agree = call.to_flag("agree", agree);
    options.progress_thread = call.to_flag("progress_thread", progress_thread);
    create = package().libraries.attr("nccl")().attr(function);
  } catch (const std::exception&) {
    refuse(Refusal::of_current_exception());
  }
  return {make_comm(create, ranks, options), nb::none()};
}

Communicator make_nccl(nb::handle bootstrap, nb::handle agree, nb::handle progress_thread) {
  const auto over = [&](const Communicator& comm) {
    return make_nccl_over(
        "create_over_comm", nb::capsule(&comm.get()), agree, progress_thread,
        [&](const Refusal& refusal) { refusal.raise_on_all_ranks(comm, "Comm::nccl", true); });
  };
  if (nb::isinstance<Communicator>(bootstrap))
    return over(nb::cast<const Communicator&>(bootstrap));
  if (nb::cast<bool>(package().libraries.attr("is_of_mpi4py")(bootstrap, "Comm")))
    return over(make_mpi(bootstrap, {}));
  PythonBootstrap ranks(bootstrap);
  return make_nccl_over("create_over_bootstrap", nb::capsule(static_cast<Bootstrap*>(&ranks)),
                        agree, progress_thread,
                        [&](const Refusal& refusal) { refusal.raise_on_all_ranks(ranks); });
}

Communicator borrow_nccl(std::uintptr_t handle, bool agree, bool progress_thread) {
  const nb::object borrow = package().libraries.attr("nccl")().attr("borrow");
  const CommOptions options{.agree = agree, .progress_thread = progress_thread};
  return {make_comm(borrow, nb::int_(handle), options), nb::none()};
}

void synchronize(const Communicator& self, nb::handle stream) {
  const Stream chosen = to_stream(stream);
  const Comm& comm = self.for_gpu().get();
  if (device_count() > 0) run_interruptibly([&] { comm.synchronize(chosen); });
  release_finished();
}

void abort_comm(const Communicator& self) {
  if (&self.for_gpu() != &self) abort_comm(self.for_gpu());
  const Comm& comm = self.get();
  {
    const nb::gil_scoped_release release;
    comm.abort();
  }
  if (!self.is_nccl()) release_dropped_work();
}

}  // namespace

Communicator::Communicator(Comm comm, nb::object mpi_comm)
    : comm_(std::make_unique<const Comm>(std::move(comm))), mpi_comm_(std::move(mpi_comm)) {
  if (!mpi_comm_.is_none()) mpi_handle_ = mpi_comm_.attr("handle");
  const detail::CommState& state = detail::CommAccess::state(*comm_);
  if (const detail::StreamLibrary* library = state.stream_library()) {
    nccl_gpu_ = library->gpu();
  } else if (state.options().progress_thread && !is_of_process_group(*comm_)) {
    abort_at_finalize(*comm_);
  }
}

Communicator::~Communicator() {
  if (!comm_) return;
  // Without a frame, the interpreter is exiting. Then, or in an exception, the peers are elsewhere.
  if (is_nccl() && (is_dropped_by_exception() || PyEval_GetFrame() == nullptr))
    detail::CommAccess::state(*comm_).backend().leave();
  const nb::gil_scoped_release release;
  comm_.reset();
}

const Comm& Communicator::get() const {
  static PyObject* const handle = PyUnicode_InternFromString("handle");
  if (mpi_comm_.is_none() || mpi_handle_.equal(mpi_comm_.attr(nb::handle(handle)))) return *comm_;
  fail(ErrorCode::invalid_argument, "the mpi4py communicator under this Comm has been freed");
}

const Communicator& Communicator::by_device_of(nb::handle first, nb::handle second,
                                               bool is_collective) const {
  const nb::object is_on_cpu = package().begins_on_cpu(first, second);
  if (is_on_cpu.is_none() && is_collective)
    detail::CommAccess::state(*comm_).backend().begin_collective("Comm").note_abandoned();
  return is_on_cpu.is(Py_True) ? *this : for_gpu();
}

const Communicator& Communicator::for_set_up(const char* call, nb::handle first,
                                             nb::handle second) const {
  if (!nccl_.is_valid()) return *this;
  const bool has_cpu = &for_arrays(first, second) == this;
  const bool any_has_cpu = run_interruptibly(
      [&] { return detail::on_any_rank(detail::CommAccess::state(*comm_), call, has_cpu); });
  return any_has_cpu ? *this : for_gpu();
}

Comm connect_nccl(Bootstrap& ranks, const CommOptions& options) {
  return make_comm(package().libraries.attr("nccl")().attr("create_over_bootstrap"),
                   nb::capsule(&ranks), options);
}

Stream Communicator::stream_for(nb::handle given, nb::handle array) const {
  if (!given.is_none() || !array.is_none()) return to_stream(given, array);
  return to_stream(package().current_stream(nccl_gpu_));
}

ExclusiveUse::ExclusiveUse(bool& is_in_use, const char* what) : is_in_use_(is_in_use) {
  if (std::exchange(is_in_use, true))
    fail(ErrorCode::invalid_argument, "another thread is using this ", what);
}

Route to_route(std::string_view text) {
  if (text == "automatic") return Route::automatic;
  const std::string wanted = detail::lower_case(text);
  if (wanted == "automatic") return Route::automatic;
  if (wanted == "packed") return Route::packed;
  if (wanted == "datatype") return Route::datatype;
  fail(ErrorCode::invalid_argument, "route is '", text,
       "'; it must be one of: automatic packed datatype");
}

void bind_comm(nb::module_& module) {
  bind_request(module);
  nb::class_<Communicator> comm(
      module, "Comm",
      "Sends, receives and reduces any views, over MPI, NCCL or a PyTorch process group.");
  const auto agree = "agree"_a = true;
  const auto progress_thread = "progress_thread"_a = false;
  comm.def(
          "__init__",
          [](Communicator* self, nb::handle communicator, std::optional<bool> cuda_aware,
             bool agrees, bool has_thread, bool shared_memory) {
            new (self) Communicator(
                make_mpi(communicator, {cuda_aware, agrees, has_thread, shared_memory}));
          },
          "communicator"_a, nb::kw_only(), "cuda_aware"_a = nb::none(), agree, progress_thread,
          "shared_memory"_a = true, "Borrows an mpi4py communicator.")
      .def_static("nccl", &make_nccl, "bootstrap"_a, nb::kw_only(), "agree"_a.none() = true,
                  "progress_thread"_a.none() = false,
                  "A new NCCL communicator over the same ranks, each on its current GPU.\n\n"
                  "`bootstrap` is a Comm, an mpi4py communicator, or any object with `rank`, "
                  "`size` and `all_gather(bytes) -> list[bytes]`.")
      .def_static("from_nccl", &borrow_nccl, "handle"_a, nb::kw_only(), agree, progress_thread,
                  "Borrows an ncclComm_t, given as an integer.")
      .def_prop_ro("rank", [](const Communicator& self) { return self.get().rank(); })
      .def_prop_ro("size", [](const Communicator& self) { return self.get().size(); })
      .def("abort", &abort_comm,
           "Ends this rank's Comm, but not the job. Its requests and later calls raise.")
      .def("synchronize", &synchronize, "stream"_a,
           "Waits for a stream, and raises if NCCL fails meanwhile.");
  bind_process_group(module, comm);
  bind_messages(comm);
  bind_collectives(comm);
}

}  // namespace dtpack::python
