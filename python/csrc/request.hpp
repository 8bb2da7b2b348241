#pragma once

#include <optional>

#include "python/csrc/communicator.hpp"
#include "python/csrc/refusal.hpp"

namespace dtpack::python {

/// What Python's `Request` and `Exchange` share: work that may be in flight, and the calls that
/// move it on.
class Waitable {
 public:
  [[nodiscard]] const Communicator& communicator() const {
    return *nb::inst_ptr<Communicator>(comm_);
  }

  /// For the exit: waits for the work of process groups that Python still holds, which it drops too
  /// late for that. As with dropped work, it leaves out what is overdue.
  static void finish_held_work_of_groups();

  Waitable(const Waitable&) = delete;
  Waitable& operator=(const Waitable&) = delete;
  virtual ~Waitable();

 protected:
  Waitable(const Communicator& comm, bool is_in_flight);
  Waitable(Waitable&& other) noexcept;

  /// Waits for it, if other ranks may be waiting for it too.
  virtual void finish_for_peers() = 0;

  [[nodiscard]] WaitOptions to_wait_options(nb::handle timeout, nb::handle stream) const;

  /// Runs `step` without the GIL. It waits for `work` or tests it, and says whether that is
  /// complete. The caller has `ExclusiveUse`.
  template <class Work, class Step>
  bool advance(Work& work, const Step& step) {
    const Communicator& comm = communicator();
    if (is_in_flight_) static_cast<void>(comm.get());
    try {
      is_in_flight_ = !run_interruptibly([&] {
        const device::DeviceGuard guard(comm.nccl_gpu());
        return step(work);
      });
    } catch (const nb::python_error&) {
      is_overdue_ = true;
      throw;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::timeout) is_overdue_ = true;
      if (!may_be_in_flight(work, error)) is_in_flight_ = false;
      throw;
    }
    if (!comm.is_nccl()) release_dropped_work();
    return !is_in_flight_;
  }

  nb::object comm_;                        ///< Null once this has been moved from.
  nb::object stream_source_ = nb::none();  ///< An array, for its framework's current stream.
  bool is_in_flight_;
  bool is_overdue_ = false;
  bool is_in_use_ = false;
};

/// Python's `Request`. It keeps its arrays for as long as the transfer may use them.
class PendingRequest : public Waitable {
 public:
  enum class Kind : std::uint8_t { send, receive, collective };

  /// Starts the transfer with `post`, which takes the Comm and gives a Request.
  template <class Post>
  PendingRequest(const Communicator& comm, CallArguments& call, Kind kind, const Post& post,
                 std::optional<PostedReceive> receive = std::nullopt)
      : Waitable(comm, true), receive_(receive), kind_(kind) {
    if (comm.is_nccl() && call.is_on_gpu())
      stream_source_ = nb::borrow(call.arrays().front().owner());
    comm.start(call, [&](const Comm& library_comm) { request_ = post(library_comm); });
    arrays_ = call.take_arrays();
  }
  /// Takes this rank's place in a collective whose arguments it has refused.
  PendingRequest(const Communicator& comm, const char* call, bool checked, Refusal refusal);
  PendingRequest(PendingRequest&&) = default;
  ~PendingRequest() override;  // NOLINT(*-exception-escape): only for lack of memory

  Status wait(nb::handle timeout, nb::handle stream);
  std::optional<Status> test();
  bool cancel();

 private:
  void finish_for_peers() override;
  /// Calls `advance`, and sees to the arrays if the request has ended.
  template <class Step>
  void advance_request(const Step& step);
  /// Without options it only tests.
  std::optional<Status> complete(const std::optional<WaitOptions>& options);

  Arrays arrays_;
  Request request_;
  std::optional<Refusal> refusal_;
  std::exception_ptr failure_;  ///< If set, it takes the place of the request and its arrays.
  std::optional<PostedReceive> receive_;
  Kind kind_ = Kind::collective;
  bool is_complete_ = false;  ///< One that has failed is neither this nor in flight.
  bool is_cancelled_ = false;
};

void bind_request(nb::module_& module);

}  // namespace dtpack::python
