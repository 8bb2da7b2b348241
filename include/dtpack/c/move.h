// The moves. One on a GPU returns when it is queued, and its handles may be freed at once.
// Where `bytes` is not null, it gets the number of packed bytes that were written or read.
#pragma once

#include "dtpack/c/view.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t dtpack_op;
enum {
  DTPACK_OP_REPLACE = 0,
  DTPACK_OP_NO_OP,
  DTPACK_OP_SUM,
  DTPACK_OP_PROD,
  DTPACK_OP_MIN,
  DTPACK_OP_MAX,
  DTPACK_OP_LAND,
  DTPACK_OP_LOR,
  DTPACK_OP_LXOR,
  DTPACK_OP_BAND,
  DTPACK_OP_BOR,
  DTPACK_OP_BXOR,
  DTPACK_OP_MINLOC,
  DTPACK_OP_MAXLOC,
  DTPACK_OP_AVG  ///< Only for reductions across ranks.
};

/// Such as "sum". Null if there is no such op.
const char* dtpack_op_name(dtpack_op op);

/// A part of a move's packed bytes.
typedef struct dtpack_byte_range {
  int64_t offset;
  int64_t length;  ///< Or DTPACK_TO_END.
} dtpack_byte_range;
#define DTPACK_TO_END INT64_MAX

/// The caller's threads, on which a large host move runs in parts.
typedef struct dtpack_executor {
  size_t struct_size;
  void* context;
  /// Calls `part(task, i)` once for each `i` from 0 to `parts` - 1, on any threads and in any
  /// order, and returns when all the calls have. No part waits for another.
  void (*run)(void* context, int parts, void (*part)(void* task, int index), void* task);
} dtpack_executor;

typedef struct dtpack_move_options {
  size_t struct_size;
  dtpack_stream stream;
  const dtpack_byte_range* window;  ///< Moves only these; a packed buffer then holds just them.
  const dtpack_type* wire_type;     ///< The floating-point type that the packed buffer holds.
  dtpack_op op;                     ///< For unpack: combines the elements into the destination.
  int32_t convert;   ///< For copy and accumulate: the floating-point types may differ.
  int32_t atomic;    ///< Applies the op atomically, so the destination may overlap itself.
  int32_t checked;   ///< Tests the promises, and indices on a GPU.
  int32_t threads;   ///< The most threads that a large host move is split over; 0 is 1.
  int32_t reserved;  ///< Zero.
  const dtpack_executor* executor;  ///< Where those threads come from; null is dtpack's own.
  const dtpack_view* weights;       ///< For a sum into run-time indices: a factor for each index.
  int32_t disjoint;   ///< Promises that no destination shares bytes with itself or the source.
  int32_t reserved2;  ///< Zero.
} dtpack_move_options;

dtpack_error_code dtpack_pack(const dtpack_view* source, const dtpack_view* packed,
                              const dtpack_move_options* options, int64_t* bytes);
dtpack_error_code dtpack_unpack(const dtpack_view* packed, const dtpack_view* destination,
                                const dtpack_move_options* options, int64_t* bytes);

dtpack_error_code dtpack_copy(const dtpack_view* source, const dtpack_view* destination,
                              const dtpack_move_options* options);
dtpack_error_code dtpack_accumulate(const dtpack_view* origin, const dtpack_view* target,
                                    dtpack_op op, const dtpack_move_options* options);

/// Does the work of a first use now, so that later moves can be captured in a CUDA graph.
dtpack_error_code dtpack_prepare(const dtpack_view* view);

/// Waits for a stream, and reports any run-time index that a kernel has found out of range.
dtpack_error_code dtpack_synchronize(dtpack_stream stream);

/// Moves several views together; their packed bytes follow one another without padding.
dtpack_error_code dtpack_pack_list(int64_t count, const dtpack_view* const* sources,
                                   const dtpack_view* packed, const dtpack_move_options* options,
                                   int64_t* bytes);
dtpack_error_code dtpack_unpack_list(const dtpack_view* packed, int64_t count,
                                     const dtpack_view* const* destinations,
                                     const dtpack_move_options* options, int64_t* bytes);

/// Such a list, prepared once. It is immutable.
typedef struct dtpack_batch dtpack_batch;

dtpack_error_code dtpack_batch_create(int64_t count, const dtpack_view* const* views,
                                      dtpack_batch** result);
void dtpack_batch_free(dtpack_batch* batch);
dtpack_error_code dtpack_batch_size(const dtpack_batch* batch, int64_t* size);

/// They take a base pointer for each layout, or null for the views' own.
dtpack_error_code dtpack_pack_batch(const dtpack_batch* batch, const void* const* sources,
                                    const dtpack_view* packed, const dtpack_move_options* options,
                                    int64_t* bytes);
dtpack_error_code dtpack_unpack_batch(const dtpack_view* packed, const dtpack_batch* batch,
                                      void* const* destinations, const dtpack_move_options* options,
                                      int64_t* bytes);

/// MPI's portable representation.
dtpack_error_code dtpack_external32_size(const dtpack_type* type, int64_t count, int64_t* size);
dtpack_error_code dtpack_pack_external32(const dtpack_view* source, const dtpack_view* packed,
                                         const dtpack_move_options* options, int64_t* bytes);
dtpack_error_code dtpack_unpack_external32(const dtpack_view* packed,
                                           const dtpack_view* destination,
                                           const dtpack_move_options* options, int64_t* bytes);

#ifdef __cplusplus
}
#endif
