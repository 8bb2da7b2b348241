// Whether dtpack takes a buffer, and where its moves then run.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <new>
#include <optional>
#include <span>

#include "dtpack/view.hpp"
#include "move/placement.hpp"
#include "pmpi/datatypes.hpp"
#include "pmpi/failures.hpp"

namespace dtpack::pmpi {

/// The three arguments by which MPI calls name data.
struct Buffer {
  Buffer(const void* start, std::int64_t repetitions, MPI_Datatype type)
      : address(const_cast<void*>(start)), count(repetitions), datatype(type) {}

  void* address;
  std::int64_t count;
  MPI_Datatype datatype;
};

enum class Access : std::uint8_t { read, write };

/// `handled` unless the arguments alone show that the buffer is for MPI.
[[nodiscard]] inline Outcome screen(const Buffer& buffer, const Import& import, MPI_Comm comm) {
  if (import.outcome != Outcome::handled) return import.outcome;
  if (buffer.count < 0 || buffer.address == MPI_IN_PLACE || comm == MPI_COMM_NULL) {
    return Outcome::erroneous;
  }
  return buffer.count == 0 ? Outcome::no_data : Outcome::handled;
}

/// Whether staging a buffer in host memory would take longer than MPI's engine takes for all of
/// it.
[[nodiscard]] inline bool is_too_short(std::int64_t count, const Import& import) {
  // Staging costs about as much as MPI spends on so many blocks.
  constexpr std::int64_t min_blocks = 64;
  constexpr std::int64_t min_bytes = 4096;
  return count > 0 && count < min_blocks && import.nest.bytes < min_bytes &&
         count * import.blocks < min_blocks && count * import.nest.bytes < min_bytes &&
         !settings().force;
}

/// Whether MPI would crash on one of these, since it is on a GPU and MPI is not CUDA-aware.
[[nodiscard]] bool is_beyond_mpi(std::span<const Buffer> buffers);

/// The outcome of `work` on `buffers`. If it throws, MPI gets the call, unless that would crash.
template <class Work>
[[nodiscard]] Outcome attempt(std::span<const Buffer> buffers, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (outcome_of(error) != Outcome::erroneous && is_beyond_mpi(buffers)) throw;
    return outcome_of(error);
  } catch (const std::bad_alloc&) {
    if (is_beyond_mpi(buffers)) throw;
    return Outcome::unsupported;
  }
}

/// A buffer that is to be sent or received.
class Choice {
 public:
  Choice(const Buffer& buffer, Access access, MPI_Comm comm);

  [[nodiscard]] Outcome outcome() const { return outcome_; }
  /// Null unless dtpack can move the buffer. It may be able to where that would gain nothing.
  [[nodiscard]] const View* view() const { return view_ ? &*view_ : nullptr; }

 private:
  std::optional<View> view_;
  Outcome outcome_;
};

/// A program gives MPI no stream. This one follows the default stream, as programs that do not
/// synchronise before a call expect, and does not wait for the work that they overlap on others.
[[nodiscard]] Stream own_stream();

/// Where a view's moves run: on the CPU, or on its GPU in the order of `own_stream`.
[[nodiscard]] detail::Placement placement_of(const View& view);

/// Whether a CUDA-aware MPI takes the memory at `address` for a device's. It looks no further.
[[nodiscard]] bool looks_like_device(const void* address);

/// Whether `peer` names this process in `comm`.
[[nodiscard]] bool is_own_rank(int peer, MPI_Comm comm);

}  // namespace dtpack::pmpi
