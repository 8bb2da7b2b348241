#pragma once

#include <cstdint>
#include <memory>

#include "dtpack/comm.hpp"
#include "dtpack/list.hpp"
#include "dtpack/op.hpp"
#include "dtpack/type.hpp"

namespace dtpack {

namespace detail {
struct ExchangeAccess;
}  // namespace detail

/// A part of a field that goes to a peer or comes from it. One with `no_peer` is left out.
struct Region {
  int peer;
  Type layout;
  std::int64_t offset_bytes = 0;  ///< From the field's pointer to where displacements count from.
};

struct ExchangeOptions {
  /// How many arrays of this layout each `start` moves. It is the same on all ranks.
  int fields = 1;
  /// Combines what arrives into the destination, in a fixed order. Its regions may then overlap.
  Op op = Op::replace;
  /// Where the fields will live. Telling lets set-up choose the best chunks, and upload tables.
  Memory memory = Memory::detect;
  /// The most scratch memory that this rank uses, whatever the payload.
  std::int64_t max_scratch_bytes = std::int64_t{64} << 20;
  /// `Route::datatype` is the direct mode: host data goes in place, and no scratch is taken.
  Route route = Route::automatic;
  /// Asks CUDA whether the fields are where `memory` says. `DTPACK_CHECK=1` turns this on too.
  bool checked = false;
  /// Lets the two ends of a stream have different floating-point types, one each. The narrower one
  /// travels. It is the same on all ranks.
  bool convert = false;
};

struct StartOptions {
  /// For device, managed and pinned fields: the run follows the work queued on this stream.
  Stream stream{};
};

/// A pattern of transfers that is set up once and run many times, such as a halo or a transpose.
///
/// The regions for one peer are one stream of elements, in the order given. So the two sides need
/// agree only on that stream's signature, and may cut it differently. `redistribute` and `halo`,
/// in patterns.hpp, work the regions out.
class Exchange {
 public:
  /// It is collective. What any rank gets wrong is thrown on all of them.
  Exchange(const Comm& comm, List<Region> sends, List<Region> receives,
           const ExchangeOptions& options = {});
  Exchange(Exchange&& other) noexcept;
  Exchange& operator=(Exchange&& other) noexcept;
  /// Finishes a run that is in flight, whose errors are then lost. An exception abandons the run.
  ~Exchange();

  /// The exchange that sends what this one receives, and combines it into what this one sends:
  /// with `Op::sum`, ghost cells are added to their owners. It is collective.
  [[nodiscard]] Exchange reversed(Op op = Op::replace) const;

  /// Begins to move the fields, with a pointer for each.
  /// Over MPI, the data moves on inside dtpack's waiting calls, or on the Comm's progress thread.
  /// If it refuses its arguments, it first tells the ranks that wait for it, whose `wait` throws.
  void start(List<const void*> sources, List<void*> destinations, const StartOptions& options = {});
  /// The same within each field, as for a halo.
  void start(List<void*> fields, const StartOptions& options = {});

  // For one that a pattern has planned. These are templates only so that `{}` means no pointers.

  /// Begins to move the views that it was planned with.
  template <class = void>
  void start(const StartOptions& options = {}) {
    start_as_planned(options);
  }
  /// The same with other views of those layouts, one for each box, for this run only.
  template <class = void>
  void start(Views held, Views wanted, const StartOptions& options = {}) {
    start_with(held, wanted, options);
  }
  /// The same for a halo's fields.
  template <class = void>
  void start(Views fields, const StartOptions& options = {}) {
    start_with(fields, fields, options);
  }

  // `start`, and then `wait`. The templates leave `{}` as a second argument to mean an empty list.

  void run(const StartOptions& options = {});
  void run(List<const void*> sources, List<void*> destinations, const StartOptions& options = {});
  void run(Views held, Views wanted, const StartOptions& options = {});
  template <class = void>
  void run(List<void*> fields, const StartOptions& options = {}) {
    run(List<const void*>(fields.data(), fields.size()), fields, options);
  }
  template <class = void>
  void run(Views fields, const StartOptions& options = {}) {
    run(fields, fields, options);
  }

  /// Ends the run, as `Request::wait` does.
  void wait(const WaitOptions& options = {});
  /// Does the work that needs no waiting for a peer, and says whether the run is complete.
  [[nodiscard]] bool test();

 private:
  friend struct detail::ExchangeAccess;
  class State;

  explicit Exchange(std::unique_ptr<State> state) noexcept;
  void start_as_planned(const StartOptions& options);
  void start_with(Views held, Views wanted, const StartOptions& options);

  std::unique_ptr<State> state_;
};

}  // namespace dtpack
