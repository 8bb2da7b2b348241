#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "comm/message_length.hpp"
#include "dtpack/comm.hpp"
#include "move/staged_view.hpp"
#include "mpi/datatype/buffer.hpp"
#include "mpi/policy.hpp"

namespace dtpack::mpi {

enum class Direction : std::uint8_t { send, receive };

/// One message's views on their route to or from MPI, for Comm and the interposer alike: in place,
/// or staged. Making one refuses what cannot be done, and moves no data. It borrows the views.
///
/// It also keeps a receive from Open MPI's two faults. An overlong message runs past the end of a
/// contiguous buffer, and the CPU copies a rank's own host data even into device memory. So before
/// `wire()` is used, a receive either probes and calls `expect`, or calls `guard`.
class Payload {
 public:
  /// What MPI is told that a guarded buffer holds.
  enum class Capacity : std::uint8_t {
    one_more,  ///< The length then shows a truncation even where MPI reports none.
    exact,     ///< MPI reports the same truncations as for the view. Only for a staged one.
  };

  Payload(std::string_view call, Direction direction, Views views, const MessageOptions& options,
          bool cuda_aware);
  Payload(const Payload&) = delete;
  Payload& operator=(const Payload&) = delete;

  /// Whether a guard would take the data through the host, which a probe may spare it.
  [[nodiscard]] bool guard_needs_host() const {
    return policy.overruns_receive_buffers && is_on_device_;
  }
  /// Whether a receive that must be filled needs a probe, to write nothing of any other message.
  [[nodiscard]] bool must_measure_first() const { return !is_partial_ && !is_buffered(); }
  /// Whether a receive that may block should probe, rather than be guarded.
  [[nodiscard]] bool prefers_probe() const {
    const bool gains_single_copy = is_contiguous_ && size() >= policy.probe_min_bytes &&
                                   !(staged_ && avoids_single_copy(size()));
    return guard_needs_host() || gains_single_copy || must_measure_first();
  }
  /// Whether a message of that length may be delivered.
  [[nodiscard]] bool takes(std::int64_t bytes) const {
    return detail::takes_message(views_, size_, is_partial_, bytes);
  }
  /// Throws why it may not.
  [[noreturn]] void refuse(const Status& message) const {
    detail::refuse_message(call_, views_, size_, is_partial_, message);
  }
  /// Makes the wire safe for any message.
  void guard(Capacity capacity = Capacity::one_more);
  /// Makes it safe for a message that fits.
  void expect(bool is_from_own_rank) {
    if (policy.copies_to_itself_on_cpu && is_from_own_rank && is_on_device_) stage(Memory::pinned);
  }
  /// For a receive whose sender may be this rank itself.
  void admit_own_rank() {
    if (policy.hides_truncation_to_itself && !is_contiguous_ && is_in_place() &&
        size() < policy.datatype_min_bytes) {
      stage(Memory::host);
      is_contiguous_ = true;
    }
  }
  /// Whether staging this send has made a buffer that its own rank could not receive on a device.
  [[nodiscard]] bool is_unsafe_for_own_rank() const {
    return policy.copies_to_itself_on_cpu && cuda_aware_ && staged_ && !is_on_device_ &&
           size() > 1 && !device::all_memory_is_host();
  }
  /// Makes it safe for that.
  void send_to_own_rank() {
    if (is_unsafe_for_own_rank()) open_gap();
  }
  /// For a receive that outlasts its call: the caller may then change the run-time indices.
  void keep_indices();

  /// Makes the data ready for MPI to read.
  void before_send() const;
  /// Makes the memory ready for MPI to write.
  void before_receive() const;
  /// Puts the `bytes` that arrived in their place.
  void after_receive(std::int64_t bytes) const;
  /// Gives the staging buffer back, once the transfer is over.
  void release() {
    if (staged_) staged_->restage(staged_->memory());
  }

  void require_no_capture() const;

  [[nodiscard]] std::string_view call() const { return call_; }
  [[nodiscard]] Direction direction() const { return direction_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// Whether MPI works on the caller's own memory.
  [[nodiscard]] bool is_in_place() const { return !staged_ && copy_to_ == nullptr; }
  [[nodiscard]] bool has_stream() const { return placement_.has_stream(); }
  /// The GPU that must be current while MPI works on this, or -1.
  [[nodiscard]] int device() const { return placement_.gpu.value_or(-1); }
  [[nodiscard]] const MpiBuffer& wire() const { return wire_; }

 private:
  void place(Stream stream);
  void check_indices(bool checked) const;
  void stage(Memory memory);
  void open_gap();
  /// Whether a guarded receive reaches the views only through a buffer of dtpack's.
  [[nodiscard]] bool is_buffered() const {
    return staged_ ||
           (policy.overruns_receive_buffers && is_contiguous_ && size() <= small_message_bytes);
  }
  [[nodiscard]] bool kernel_moves() const { return staged_ && placement_.gpu; }

  std::string_view call_;
  Direction direction_;
  Views views_;
  std::int64_t size_ = 0;
  detail::Placement placement_;
  bool cuda_aware_;
  bool is_partial_;
  bool is_on_device_ = false;  ///< MPI gets a pointer to device memory.
  bool is_contiguous_ = true;
  bool has_gap_ = false;  ///< MPI has the last staged byte one place further on.
  std::optional<detail::StagedView> staged_;
  /// For a small host message, to which the pool would add a good part of its time.
  alignas(16) GuardedBytes<small_message_bytes> own_bytes_;
  void* copy_to_ = nullptr;  ///< A dense destination whose message arrives in those.
  MpiBuffer wire_;
};

}  // namespace dtpack::mpi
