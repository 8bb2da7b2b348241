// Whether dtpack takes a buffer, and where its moves then run.
#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <new>
#include <optional>
#include <span>

#include "device/runtime.hpp"
#include "dtpack/view.hpp"
#include "move/placement.hpp"
#include "pmpi/datatypes.hpp"
#include "pmpi/failures.hpp"

namespace dtpack::pmpi {

/// `handled` unless the arguments alone show that the buffer is for MPI.
[[nodiscard]] inline Outcome screen(const Buffer& buffer, const Import& import, MPI_Comm comm) {
  if (import.outcome == Outcome::new_type && buffer.count == 0) return Outcome::no_data;
  if (import.outcome != Outcome::handled) return import.outcome;
  if (buffer.count < 0 || buffer.address == MPI_IN_PLACE || comm == MPI_COMM_NULL) {
    return Outcome::erroneous;
  }
  return buffer.count == 0 ? Outcome::no_data : Outcome::handled;
}

/// Whether MPI would crash on one of these, since it is on a GPU and MPI is not CUDA-aware.
[[nodiscard]] bool is_beyond_mpi(std::span<const Buffer> buffers);

/// The outcome of `work`. If it throws, MPI gets the call, unless that would crash on one of the
/// buffers that `list_buffers` returns.
[[nodiscard]] Outcome attempt(const auto& list_buffers, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (outcome_of(error) != Outcome::erroneous && is_beyond_mpi(list_buffers())) throw;
    return outcome_of(error);
  } catch (const std::bad_alloc&) {
    if (device_count() > 0 && is_beyond_mpi(list_buffers())) throw;
    return Outcome::unsupported;
  }
}

[[nodiscard]] Outcome attempt(const Buffer& buffer, const auto& work) {
  return attempt([&] { return std::array{buffer}; }, work);
}

/// Whether dtpack takes a buffer that is to be sent or received.
class Choice {
 public:
  Choice(const Buffer& buffer, const Import& import, const Use& use, MPI_Comm comm)
      : outcome_(screen(buffer, import, comm)) {
    if (outcome_ == Outcome::handled) outcome_ = weigh(buffer, import, use);
  }

  [[nodiscard]] Outcome outcome() const { return outcome_; }
  [[nodiscard]] bool is_handled() const { return outcome_ == Outcome::handled; }
  /// For a buffer that is handled.
  [[nodiscard]] const View& view() const { return *view_; }

 private:
  Outcome weigh(const Buffer& buffer, const Import& import, const Use& use);

  std::optional<View> view_;
  Outcome outcome_;
};

/// A program gives MPI no stream. This one follows the default stream, as programs that do not
/// synchronise before a call expect, and does not wait for the work that they overlap on others.
[[nodiscard]] Stream own_stream();

/// Where a view's moves run: on the CPU, or on its GPU in the order of `own_stream`.
[[nodiscard]] detail::Placement placement_of(const View& view);

[[nodiscard]] bool is_on_device(const void* address);

/// Whether a CUDA-aware MPI takes the memory at `address` for a device's. It looks no further.
[[nodiscard]] bool looks_like_device(const void* address);

/// Whether `peer` names this process in `comm`.
[[nodiscard]] bool is_own_rank(int peer, MPI_Comm comm);

}  // namespace dtpack::pmpi
