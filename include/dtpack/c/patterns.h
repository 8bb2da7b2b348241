// Exchanges that are planned from what each rank has and wants, not from who sends what.
//
// Both calls are collective. What one rank gets wrong fails on all, unless it is a null `comm`.
// The lists and view handles may be freed after the call, but the plan goes on using the memory.
#pragma once

#include "dtpack/c/comm.h"

#ifdef __cplusplus
extern "C" {
#endif

/// A part of a global array. The view's shape is the box's, and a type and count has one dimension.
typedef struct dtpack_box {
  const dtpack_view* view;
  int64_t dimensions;     ///< The length of `origin`.
  const int64_t* origin;  ///< The global index of the view's first element.
  const char* array;      ///< Which global array, if the plan has several; null is "".
} dtpack_box;

typedef struct dtpack_redistribute_options {
  size_t struct_size;
  /// Each dimension's global length where it wraps, and 0 where it does not. Without any, none
  /// does.
  int64_t period_count;
  const int64_t* periods;
  int64_t max_scratch_bytes;  ///< 0 is 64 MiB.
  dtpack_op op;               ///< Combines every holder's value into the destination.
  int32_t convert;            ///< Lets an array's boxes have different floating-point types.
  int32_t checked;
  int32_t reserved;  ///< Zero.
} dtpack_redistribute_options;

/// Plans the exchange that fills each rank's `wanted` boxes from the boxes that the ranks hold.
dtpack_error_code dtpack_redistribute(const dtpack_comm* comm, int64_t held_count,
                                      const dtpack_box* held, int64_t wanted_count,
                                      const dtpack_box* wanted,
                                      const dtpack_redistribute_options* options,
                                      dtpack_exchange** result);

typedef struct dtpack_halo_options {
  size_t struct_size;
  /// The number of ranks along each of the fields' leading dimensions, in row-major order. Without
  /// any, the communicator must be Cartesian.
  int64_t grid_count;
  const int64_t* grid;
  /// The ghost cells on each side: a value for each dimension of the grid, or one for all. Without
  /// any, it is 1.
  int64_t width_count;
  const int64_t* width;
  /// Likewise. Without any, a Cartesian communicator's periods count, and otherwise nothing wraps.
  int64_t periodic_count;
  const int* periodic;
  const int* corners;         ///< With 0, only the ghost cells across a face are filled; null is 1.
  int64_t max_scratch_bytes;  ///< 0 is 64 MiB.
  int32_t checked;
  int32_t reserved;  ///< Zero.
} dtpack_halo_options;

/// Plans the exchange that fills the ghost cells of `fields`, which include them.
dtpack_error_code dtpack_halo(const dtpack_comm* comm, int64_t count,
                              const dtpack_view* const* fields, const dtpack_halo_options* options,
                              dtpack_exchange** result);

#ifdef __cplusplus
}
#endif
