#pragma once

#include <memory>
#include <string_view>

#include "dtpack/comm.hpp"
#include "python/csrc/call_arguments.hpp"
#include "python/csrc/dropped_work.hpp"
#include "python/csrc/waiting.hpp"

namespace dtpack::python {

/// Python's `Comm`. One from a process group may have a second for arrays on a GPU, over NCCL, so a
/// call begins by asking for the one that suits its arrays.
class Communicator {
 public:
  /// `mpi_comm` is the mpi4py communicator that it borrows, or None.
  Communicator(Comm comm, nb::object mpi_comm);
  Communicator(Communicator&&) = default;
  ~Communicator();

  void add_nccl(nb::object communicator) { nccl_ = std::move(communicator); }
  [[nodiscard]] const Communicator& for_gpu() const {
    return nccl_.is_valid() ? *nb::inst_ptr<Communicator>(nccl_) : *this;
  }
  /// By the first array in the arguments. A call without any takes NCCL, where a refusal does not
  /// wait for the other ranks.
  [[nodiscard]] const Communicator& for_arrays(nb::handle first,
                                               nb::handle second = nb::none()) const {
    return nccl_.is_valid() ? by_device_of(first, second, false) : *this;
  }
  /// The same for a collective. Without an array it is refused, and cannot tell the other ranks if
  /// their arrays are on the CPU. So later collectives there are refused too.
  [[nodiscard]] const Communicator& for_collective(nb::handle first,
                                                   nb::handle second = nb::none()) const {
    return nccl_.is_valid() ? by_device_of(first, second, true) : *this;
  }
  /// The same for a set-up, in which a rank may have no arrays. It is collective, and takes NCCL
  /// unless some rank's are on the CPU. `call` is a literal.
  [[nodiscard]] const Communicator& for_set_up(const char* call, nb::handle first,
                                               nb::handle second = nb::none()) const;

  /// Refuses once mpi4py has freed the communicator, where MPI might crash.
  [[nodiscard]] const Comm& get() const;
  /// For a destructor, which cannot refuse.
  [[nodiscard]] const Comm& unchecked() const { return *comm_; }
  [[nodiscard]] bool is_nccl() const { return nccl_gpu_ >= 0; }
  [[nodiscard]] int nccl_gpu() const { return nccl_gpu_; }
  /// Over NCCL: `given`, or else the current stream of the framework of `array` or, without an
  /// array, of the framework that is in use.
  [[nodiscard]] Stream stream_for(nb::handle given, nb::handle array) const;

  /// Runs `work` with the Comm, and keeps the call's arrays for as long as that uses them. Those of
  /// a transfer that goes on over MPI stay in `call`.
  template <class Work>
  void start(CallArguments& call, const Work& work) const {
    const Comm& comm = get();
    call.mark_written();
    try {
      call.describing_errors([&] {
        run_interruptibly([&] {
          const device::DeviceGuard guard(call.gpu());
          work(comm);
        });
      });
    } catch (...) {
      keep_for_abandoned_sends(comm, call.take_arrays());
      throw;
    }
    is_nccl() ? call.keep_until_stream_passes() : release_dropped_work();
  }
  /// The same for a call that gives its caller nothing to hold, and so may end by raising the
  /// failure of dropped work.
  template <class Work>
  void run(CallArguments& call, const Work& work) const {
    start(call, work);
    end_call();
  }
  void end_call() const {
    if (!is_nccl()) raise_dropped_failure();
  }

 private:
  [[nodiscard]] const Communicator& by_device_of(nb::handle first, nb::handle second,
                                                 bool is_collective) const;

  std::unique_ptr<const Comm> comm_;
  nb::object nccl_;
  nb::object mpi_comm_;
  nb::object mpi_handle_;
  int nccl_gpu_ = -1;
};

/// Refuses a second thread's use of an object while the first has released the GIL.
class ExclusiveUse {
 public:
  ExclusiveUse(bool& is_in_use, const char* what);
  ExclusiveUse(const ExclusiveUse&) = delete;
  ExclusiveUse& operator=(const ExclusiveUse&) = delete;
  ~ExclusiveUse() { is_in_use_ = false; }

 private:
  bool& is_in_use_;
};

/// It is collective, and for ranks that have all loaded NCCL.
[[nodiscard]] Comm connect_nccl(Bootstrap& ranks, const CommOptions& options);

Route to_route(std::string_view text);

/// Borrows a list of `(tensor, peer)` or `(tensor, peer, tag)`.
std::vector<Message> borrow_messages(CallArguments& call, const char* name, nb::handle list,
                                     BorrowMode access);

void bind_process_group(nb::module_& module, nb::class_<Communicator>& comm);
void bind_messages(nb::class_<Communicator>& comm);
void bind_collectives(nb::class_<Communicator>& comm);

}  // namespace dtpack::python
