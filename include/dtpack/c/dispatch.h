// Sending rows to places that are chosen at run time. Link `dtpack::mpi` or `dtpack::nccl`.
//
// A row is a slice along a view's first dimension. Making a dispatch, `forward` and `backward` are
// collective: as in collectives.h, what one rank gets wrong fails the call on all.
#pragma once

#include "dtpack/c/collectives.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dtpack_dispatch dtpack_dispatch;

typedef struct dtpack_dispatch_options {
  size_t struct_size;
  /// Bin `b` lives on rank `b / bins_per_rank`. It is the same on all ranks, and 0 stands for 1.
  int64_t bins_per_rank;
  dtpack_stream stream;  ///< Bins on a GPU are sorted after the work queued on this stream.
  int32_t checked;
  int32_t reserved;  ///< Zero.
} dtpack_dispatch_options;

typedef struct dtpack_backward_options {
  size_t struct_size;
  dtpack_stream stream;
  /// A floating-point factor for each entry of the bins, in their shape.
  const dtpack_view* weights;
  int32_t checked;
  int32_t reserved;  ///< Zero.
} dtpack_backward_options;

/// `bins` is `[n]` or `[n, k]` integers, which name the bins that each of n rows goes to. -1 sends
/// nothing. They are read now, and may then change.
dtpack_error_code dtpack_dispatch_create(const dtpack_comm* comm, const dtpack_view* bins,
                                         const dtpack_dispatch_options* options,
                                         dtpack_dispatch** result);
void dtpack_dispatch_free(dtpack_dispatch* dispatch);

/// How many rows arrive in each of this rank's `bins_per_rank` bins. The array is the handle's.
dtpack_error_code dtpack_dispatch_counts(const dtpack_dispatch* dispatch, const int64_t** counts);
/// Their sum.
dtpack_error_code dtpack_dispatch_rows(const dtpack_dispatch* dispatch, int64_t* rows);

/// Sends the n rows of `source` to their bins. The first rows of `destination` get those that
/// arrive, ordered by bin, then by source rank, then by row.
dtpack_error_code dtpack_dispatch_forward(const dtpack_dispatch* dispatch,
                                          const dtpack_view* source, const dtpack_view* destination,
                                          const dtpack_collective_options* options);
/// The same for `count` arrays, in the same messages.
dtpack_error_code dtpack_dispatch_forward_list(const dtpack_dispatch* dispatch, int64_t count,
                                               const dtpack_view* const* sources,
                                               const dtpack_view* const* destinations,
                                               const dtpack_collective_options* options);

/// Adds each row that has arrived, times its weight, from `source` to the row of `destination` that
/// it came from.
dtpack_error_code dtpack_dispatch_backward(const dtpack_dispatch* dispatch,
                                           const dtpack_view* source,
                                           const dtpack_view* destination,
                                           const dtpack_backward_options* options);
dtpack_error_code dtpack_dispatch_backward_list(const dtpack_dispatch* dispatch, int64_t count,
                                                const dtpack_view* const* sources,
                                                const dtpack_view* const* destinations,
                                                const dtpack_backward_options* options);

#ifdef __cplusplus
}
#endif
