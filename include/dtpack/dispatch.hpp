#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "dtpack/comm.hpp"

namespace dtpack {

namespace detail {
struct DispatchAccess;
}

struct DispatchOptions {
  /// Bin `b` lives on rank `b / bins_per_rank`. It is the same on all ranks.
  std::int64_t bins_per_rank = 1;
  /// For bins on a GPU: they are sorted after the work that is queued on this stream.
  Stream stream{};
  bool checked = false;
};

struct BackwardOptions {
  Stream stream{};
  /// A floating-point factor for each entry of the bins, in their shape.
  const View* weights = nullptr;
  bool checked = false;
};

/// Sends rows to places that are chosen at run time: particles to their new owners, or tokens to
/// experts. A row is a slice along a view's first dimension. Every call is collective, and what
/// any rank gets wrong is thrown on all of them.
class Dispatch {
 public:
  /// `bins` is `[n]` or `[n, k]` integers, which name the bins that each of n rows goes to. -1
  /// sends nothing. They are read now, and may then change.
  Dispatch(const Comm& comm, const View& bins, const DispatchOptions& options = {});
  Dispatch(Dispatch&& other) noexcept;
  Dispatch& operator=(Dispatch&& other) noexcept;
  ~Dispatch();

  /// How many rows arrive in each of this rank's bins.
  [[nodiscard]] std::span<const std::int64_t> counts() const;
  /// Their sum.
  [[nodiscard]] std::int64_t rows() const;

  /// Sends the n rows of `source` to their bins. The first `rows()` rows of `destination` get those
  /// that arrive, ordered by bin, then by source rank, then by row.
  void forward(const View& source, const View& destination,
               const CollectiveOptions& options = {}) const;
  /// The same for several arrays, in the same messages.
  void forward(Views sources, Views destinations, const CollectiveOptions& options = {}) const;

  /// Adds each of the first `rows()` rows of `source`, times its weight, to the row of
  /// `destination` that it came from.
  void backward(const View& source, const View& destination,
                const BackwardOptions& options = {}) const;
  void backward(Views sources, Views destinations, const BackwardOptions& options = {}) const;

 private:
  friend struct detail::DispatchAccess;
  class State;
  explicit Dispatch(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace dtpack
