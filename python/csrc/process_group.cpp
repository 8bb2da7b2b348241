// `Comm.from_torch`. What it needs of PyTorch is in `_process_group.py`.
#include <nanobind/stl/vector.h>

#include <memory>
#include <vector>

#include "base/quietly.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "comm/comm_state.hpp"
#include "comm/links/backend.hpp"
#include "python/csrc/communicator.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/python_bootstrap.hpp"
#include "python/csrc/request.hpp"

namespace dtpack::python {
namespace {

using namespace nb::literals;

constexpr const char* from_torch_call = "Comm.from_torch";

/// The links over one process group's messages. Python's `GlooTransport` owns it, and closes it
/// before it lets go.
class GroupLinks final : private detail::Transport {
 public:
  GroupLinks(nb::handle owner, int rank)
      : owner_(owner),
        links_(std::make_shared<detail::TransportLinks>(static_cast<Transport*>(this), rank)) {}
  GroupLinks(const GroupLinks&) = delete;
  GroupLinks& operator=(const GroupLinks&) = delete;
  ~GroupLinks() override { maker_.leak_if_forked(links_); }

  [[nodiscard]] const std::shared_ptr<detail::TransportLinks>& links() const { return links_; }

 private:
  void send(int peer, std::span<const std::byte> message) override {
    transfer("send", peer, const_cast<std::byte*>(message.data()), message.size());
  }
  void receive(int peer, std::span<std::byte> buffer) override {
    transfer("receive", peer, buffer.data(), buffer.size());
  }
  void interrupt() override {
    const nb::gil_scoped_acquire acquire;
    without_raising(owner_, [&] { owner_.attr("interrupt")(); });
  }

  // Python's exception must not leave the scope of the GIL.
  void transfer(const char* method, int peer, std::byte* data, std::size_t bytes) {
    const nb::gil_scoped_acquire acquire;
    try {
      owner_.attr(method)(peer, nb::steal(PyMemoryView_FromMemory(reinterpret_cast<char*>(data),
                                                                  Py_ssize_t(bytes), PyBUF_WRITE)));
    } catch (const nb::python_error& error) {
      throw Error(ErrorCode::aborted, nb::str(error.value()).c_str());
    }
  }

  nb::handle owner_;
  std::shared_ptr<detail::TransportLinks> links_;
  detail::MakingProcess maker_;
};

int raise_given_up(void* cause) {
  const std::unique_ptr<Error> error(static_cast<Error*>(cause));
  try {
    nb::cpp_function([&] { throw Error(*error); })();
  } catch (nb::python_error& raised) {
    raised.restore();
  }
  return -1;
}

/// The main thread may be waiting for the stream outside dtpack, and would then go on with results
/// that never came. So it gets the error as soon as it is back in Python.
void raise_on_main_thread(const Error& cause) noexcept {
  detail::quietly([&] {
    auto error = std::make_unique<Error>(cause);
    if (Py_IsInitialized() != 0 && Py_AddPendingCall(raise_given_up, error.get()) == 0)
      static_cast<void>(error.release());
  });
}

Comm connect_hosts(PythonBootstrap& ranks, nb::handle group, const CommOptions& options) {
  const nb::tuple transport(group.attr("connect")());
  const detail::LinkOptions links{.call = from_torch_call,
                                  .transport = nb::cast<const GroupLinks&>(transport[0]).links(),
                                  .members = nb::cast<std::vector<int>>(transport[1]),
                                  .shared_memory = options.shared_memory,
                                  .has_channels = true};
  return run_interruptibly(
      [&] { return detail::CommAccess::make(detail::make_link_backend(ranks, links), options); });
}

Communicator from_torch(nb::handle given, nb::handle nccl, nb::handle agree,
                        nb::handle progress_thread, nb::handle shared_memory) {
  const nb::object group = nb::module_::import_("dtpack._process_group").attr("GroupRanks")(given);
  PythonBootstrap ranks(group);
  CommOptions options;
  nb::object gpu;
  try {
    const CallArguments call(from_torch_call, nb::none(), nb::none());
    options.agree = call.to_flag("agree", agree);
    options.progress_thread = call.to_flag("progress_thread", progress_thread);
    options.shared_memory = call.to_flag("shared_memory", shared_memory);
    if (!nccl.is_none()) static_cast<void>(call.to_flag("nccl", nccl));
    gpu = group.attr("choose_gpu")(nccl);
  } catch (const std::exception&) {
    Refusal::of_current_exception().raise_on_all_ranks(ranks);
  }
  // Here this rank hears of another's refusal.
  detail::throw_on_all_ranks(ranks, [] {});
  group.attr("compare_gpus")(gpu);

  const detail::DefaultTimeout timeout{
      std::chrono::duration<double>(nb::cast<double>(group.attr("timeout"))), raise_on_main_thread};
  const auto wrap = [&](const Comm& comm) {
    detail::CommAccess::state(comm).set_timeout(timeout);
    return Communicator(comm, nb::none());
  };
  Communicator made = wrap(connect_hosts(ranks, group, options));
  if (!gpu.is_none()) {
    const device::DeviceGuard guard(nb::cast<int>(gpu));
    made.add_nccl(nb::cast(wrap(connect_nccl(ranks, options))));
  }
  return made;
}

}  // namespace

void bind_process_group(nb::module_& module, nb::class_<Communicator>& comm) {
  nb::class_<GroupLinks>(module, "GroupLinks")
      .def(nb::init<nb::handle, int>())
      .def(
          "close", [](const GroupLinks& self) { self.links()->close(); },
          nb::call_guard<nb::gil_scoped_release>());
  module.def("finish_work_of_groups",
             [] { finish_work_of_groups(Waitable::finish_held_work_of_groups); });
  comm.def_static(
      "from_torch", &from_torch, "group"_a = nb::none(), nb::kw_only(), "nccl"_a = nb::none(),
      "agree"_a.none() = true, "progress_thread"_a.none() = true, "shared_memory"_a.none() = true,
      "A Comm of the ranks of a PyTorch process group, which all make this call.\n\n"
      "`group` is a ProcessGroup, a DeviceMesh, (mesh, dimension), or None for the default group. "
      "CUDA tensors go over NCCL if the group has that backend, unless `nccl` says otherwise.");
}

}  // namespace dtpack::python
