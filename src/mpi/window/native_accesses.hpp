#pragma once

#include <mpi.h>

#include <cstdint>
#include <exception>
#include <list>
#include <memory>

#include "move/staged_view.hpp"
#include "mpi/datatype/buffer.hpp"
#include "mpi/window/access.hpp"

namespace dtpack::mpi {

/// An MPI window over host memory, and the accesses that go through it.
class NativeAccesses {
 public:
  /// It is collective. Null on all ranks if MPI cannot make the window, or would fail in it.
  [[nodiscard]] static std::unique_ptr<NativeAccesses> make(MPI_Comm communicator,
                                                            const View& memory);
  NativeAccesses() = default;
  NativeAccesses(const NativeAccesses&) = delete;
  NativeAccesses& operator=(const NativeAccesses&) = delete;
  ~NativeAccesses();

  /// Keeps an access of host data for `run` if MPI gets it right, and says whether it did. `remote`
  /// is its target, at the addresses of that rank, where the window starts at `remote_base`.
  bool try_add(const detail::Access& access, const View& remote, std::uintptr_t remote_base);
  /// It is collective, and carries out the accesses that have been added, in one epoch of MPI's.
  void run();
  void clear() noexcept { calls_.clear(); }
  /// Leaves MPI's window to `MPI_Finalize`, since freeing it would wait for the other ranks.
  void abandon() noexcept { window_ = MPI_WIN_NULL; }

 private:
  /// The arguments of one call of MPI.
  struct Call {
    /// It packs the local side where MPI cannot take that as it is.
    Call(const detail::Access& access, Basic its_word);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

    void start(MPI_Win window) const;

    detail::Access::Kind kind;
    int rank;
    View view;
    detail::StagedView local;
    Basic word;
    MPI_Op op = MPI_OP_NULL;
    MPI_Aint displacement = 0;
    MpiBuffer target{};
  };

  MPI_Win window_ = MPI_WIN_NULL;
  std::list<Call> calls_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace dtpack::mpi
