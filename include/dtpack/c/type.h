// Types. The constructors have MPI's argument order; strides and displacements count extents of the
// element type, except where a name says bytes.
#pragma once

#include "dtpack/c/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/// An immutable typemap, which threads may share. It needs no commit.
typedef struct dtpack_type dtpack_type;

typedef int32_t dtpack_basic;
enum {
  DTPACK_NO_BASIC = -1,  ///< What a query gives where there is no basic type to name.
  DTPACK_BOOLEAN = 0,
  DTPACK_BYTE,
  DTPACK_CHARACTER,
  DTPACK_WCHAR,
  DTPACK_INT8,
  DTPACK_INT16,
  DTPACK_INT32,
  DTPACK_INT64,
  DTPACK_UINT8,
  DTPACK_UINT16,
  DTPACK_UINT32,
  DTPACK_UINT64,
  DTPACK_C_LONG,
  DTPACK_C_ULONG,
  DTPACK_FLOAT8_E4M3,
  DTPACK_FLOAT8_E5M2,
  DTPACK_FLOAT16,
  DTPACK_BFLOAT16,
  DTPACK_FLOAT32,
  DTPACK_FLOAT64,
  DTPACK_LONG_DOUBLE,
  DTPACK_COMPLEX32,
  DTPACK_COMPLEX64,
  DTPACK_COMPLEX128,
  DTPACK_COMPLEX_LONG_DOUBLE,
  DTPACK_INT128,
  DTPACK_FLOAT128,
  DTPACK_COMPLEX256,
  DTPACK_LOGICAL16,
  DTPACK_LOGICAL32,
  DTPACK_LOGICAL64,
  DTPACK_LOGICAL128,
  DTPACK_SHORT_INT,
  DTPACK_TWO_INT,
  DTPACK_LONG_INT,
  DTPACK_FLOAT_INT,
  DTPACK_DOUBLE_INT,
  DTPACK_LONG_DOUBLE_INT,
  DTPACK_TWO_FLOAT,
  DTPACK_TWO_DOUBLE
};

/// The handle of a basic type, which need not be freed. Null if there is no such type.
const dtpack_type* dtpack_basic_type(dtpack_basic basic);
/// Its name in the text form, such as "float32". Null if there is no such type.
const char* dtpack_basic_name(dtpack_basic basic);

typedef int32_t dtpack_order;
enum { DTPACK_ORDER_C = 0, DTPACK_ORDER_FORTRAN = 1 };

typedef int32_t dtpack_distribution;
enum {
  DTPACK_DISTRIBUTION_NONE = 0,
  DTPACK_DISTRIBUTION_BLOCK = 1,
  DTPACK_DISTRIBUTION_CYCLIC = 2
};

/// In darray's block sizes: an even share for a block distribution, and 1 for a cyclic one.
enum { DTPACK_DEFAULT_BLOCK = -1 };

dtpack_error_code dtpack_type_contiguous(int64_t count, const dtpack_type* element,
                                         dtpack_type** result);
dtpack_error_code dtpack_type_vector(int64_t count, int64_t block_length, int64_t stride,
                                     const dtpack_type* element, dtpack_type** result);
dtpack_error_code dtpack_type_hvector(int64_t count, int64_t block_length, int64_t stride_bytes,
                                      const dtpack_type* element, dtpack_type** result);
dtpack_error_code dtpack_type_indexed(int64_t count, const int64_t* lengths,
                                      const int64_t* displacements, const dtpack_type* element,
                                      dtpack_type** result);
dtpack_error_code dtpack_type_hindexed(int64_t count, const int64_t* lengths,
                                       const int64_t* displacements_bytes,
                                       const dtpack_type* element, dtpack_type** result);
dtpack_error_code dtpack_type_indexed_block(int64_t count, int64_t block_length,
                                            const int64_t* displacements,
                                            const dtpack_type* element, dtpack_type** result);
dtpack_error_code dtpack_type_hindexed_block(int64_t count, int64_t block_length,
                                             const int64_t* displacements_bytes,
                                             const dtpack_type* element, dtpack_type** result);
dtpack_error_code dtpack_type_structure(int64_t count, const int64_t* lengths,
                                        const int64_t* displacements_bytes,
                                        const dtpack_type* const* members, dtpack_type** result);
dtpack_error_code dtpack_type_subarray(int64_t dimensions, const int64_t* sizes,
                                       const int64_t* subsizes, const int64_t* starts,
                                       dtpack_order order, const dtpack_type* element,
                                       dtpack_type** result);
dtpack_error_code dtpack_type_darray(int64_t processes, int64_t rank, int64_t dimensions,
                                     const int64_t* sizes, const dtpack_distribution* distributions,
                                     const int64_t* block_sizes, const int64_t* process_grid,
                                     dtpack_order order, const dtpack_type* element,
                                     dtpack_type** result);
dtpack_error_code dtpack_type_resized(const dtpack_type* element, int64_t lb, int64_t extent,
                                      dtpack_type** result);
dtpack_error_code dtpack_type_dup(const dtpack_type* element, dtpack_type** result);

/// Reads the text form, such as "vector(3,2,-4,int32)".
dtpack_error_code dtpack_type_parse(const char* text, dtpack_type** result);

void dtpack_type_free(dtpack_type* type);

/// The text form. Like every text that comes through a `char**`, it is the caller's to `free`.
dtpack_error_code dtpack_type_to_string(const dtpack_type* type, char** text);

/// Bytes of data, which is also the packed size.
dtpack_error_code dtpack_type_size(const dtpack_type* type, int64_t* size);
dtpack_error_code dtpack_type_extent(const dtpack_type* type, int64_t* lb, int64_t* extent);
dtpack_error_code dtpack_type_true_extent(const dtpack_type* type, int64_t* true_lb,
                                          int64_t* true_extent);
/// The number of basic elements. A value-index pair counts as two.
dtpack_error_code dtpack_type_elements(const dtpack_type* type, int64_t* elements);
/// The basic type of all the data; DTPACK_NO_BASIC if the type mixes them or has no data.
dtpack_error_code dtpack_type_basic(const dtpack_type* type, dtpack_basic* basic);

#ifdef __cplusplus
}
#endif
