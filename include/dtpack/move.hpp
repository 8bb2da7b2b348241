// A move runs on the GPU if either side is device or managed memory, or if either is pinned and a
// stream is given. It is then queued on the stream, and the memory must stay alive until the stream
// has passed it; the views and their types may go at once. Otherwise it runs on the calling thread.
// A refused move writes nothing.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "dtpack/list.hpp"
#include "dtpack/memory.hpp"
#include "dtpack/op.hpp"
#include "dtpack/view.hpp"

namespace dtpack {

class Executor;

/// A part of a move's packed bytes. It may split an element, except with an op or a conversion.
struct ByteRange {
  static constexpr std::int64_t to_end = std::numeric_limits<std::int64_t>::max();

  std::int64_t offset = 0;
  std::int64_t length = to_end;
};

struct MoveOptions {
  Stream stream{};
  /// Moves only these bytes. A packed buffer then holds just them, from its start. In `copy` and
  /// `accumulate` they are bytes of the source.
  ByteRange window{};
  /// For `unpack`: combines the packed elements into the destination.
  Op op = Op::replace;
  /// For `pack` and `unpack`: the packed buffer holds this floating-point type, converted.
  std::optional<Type> wire_type{};
  /// For `copy` and `accumulate`: the two sides may have different floating-point types.
  bool convert = false;
  /// Applies the op atomically to each element, so the destination may overlap itself.
  bool atomic = false;
  /// Tests the promises `disjoint` and `unique`, and indices on a GPU, for which the host waits.
  /// `DTPACK_CHECK=1` turns this on for every call.
  bool checked = false;
  /// The most threads that a large host move is split over. A small one stays on the caller's.
  int threads = 1;
  /// Where those threads come from. Null is dtpack's own pool.
  Executor* executor = nullptr;
  /// Promises that no destination shares bytes with itself, another or the source. That saves the
  /// tests, and the scratch through which a move within one array by run-time indices would pass.
  bool disjoint = false;
  /// For a sum by `accumulate` into run-time indices: a floating-point factor for each index.
  const View* weights = nullptr;
};

namespace detail {
/// A constant, since filling in the defaults at each call would be a third of a small move's time.
inline constexpr MoveOptions no_options{};
}  // namespace detail

/// Writes the data of `source`, in typemap order, to the start of the dense view `packed`.
/// @returns the number of bytes written.
std::int64_t pack(const View& source, const View& packed,
                  const MoveOptions& options = detail::no_options);

/// The reverse of `pack`. It writes only the bytes of the destination's typemap.
/// @returns the number of bytes read.
std::int64_t unpack(const View& packed, const View& destination,
                    const MoveOptions& options = detail::no_options);

using Views = List<View>;

/// Moves several views together; their packed bytes follow one another without padding.
std::int64_t pack(Views sources, const View& packed,
                  const MoveOptions& options = detail::no_options);
std::int64_t unpack(const View& packed, Views destinations,
                    const MoveOptions& options = detail::no_options);

/// Moves each element of `source` to the same place in the typemap of `destination`.
/// Their signatures must be equal.
void copy(const View& source, const View& destination,
          const MoveOptions& options = detail::no_options);

/// Combines each element of `origin` into the one at the same place in the typemap of `target`.
void accumulate(const View& origin, const View& target, Op op,
                const MoveOptions& options = detail::no_options);

/// Does the work of a first use now: compiles the plan, tests a writable view for overlap and,
/// unless the view is in pageable memory, uploads its tables and loads the kernels. Later moves of
/// views of that type on that device never synchronise, and can be captured in a CUDA graph.
void prepare(const View& view);

/// Waits for the work on a stream of the current GPU.
/// @throws Error `out_of_range` if a kernel has met a run-time index out of range, and had no
/// `status` to report it in. The next move on that GPU does the same.
void synchronize(Stream stream = {});

}  // namespace dtpack
