// What is inside `count` repetitions of a type. A listing fills at most `capacity` items, from item
// `first` on, and `filled` gets their number, which is 0 at the end. Texts are for people to read.
#pragma once

#include "dtpack/c/view.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dtpack_typemap_entry {
  dtpack_basic basic;
  int64_t displacement;  ///< In bytes.
} dtpack_typemap_entry;

dtpack_error_code dtpack_typemap_entries(const dtpack_type* type, int64_t count, int64_t first,
                                         int64_t capacity, dtpack_typemap_entry* entries,
                                         int64_t* filled);
dtpack_error_code dtpack_typemap_to_string(const dtpack_type* type, int64_t count,
                                           int64_t max_entries, char** text);

/// One of the longest runs of one basic type.
typedef struct dtpack_signature_run {
  dtpack_basic basic;
  int64_t count;
} dtpack_signature_run;

/// It steps through the runs before `first`.
dtpack_error_code dtpack_signature_runs(const dtpack_type* type, int64_t count, int64_t first,
                                        int64_t capacity, dtpack_signature_run* runs,
                                        int64_t* filled);
/// The same for signatures that match as equal, in every process and every version of dtpack.
dtpack_error_code dtpack_signature_hash(const dtpack_type* type, int64_t count, uint64_t* hash);
dtpack_error_code dtpack_signature_to_string(const dtpack_type* type, int64_t count,
                                             int64_t max_runs, char** text);

/// The number of whole basic elements in the first `bytes` packed bytes of `type`, repeated.
dtpack_error_code dtpack_elements_in(const dtpack_type* type, int64_t bytes, int64_t* elements);

/// Where two signatures part ways. The send fits the receive if `sent` is DTPACK_NO_BASIC, and they
/// are equal if `received` is too.
typedef struct dtpack_match_result {
  int64_t common_elements;
  dtpack_basic sent;  ///< Each side's next element; DTPACK_NO_BASIC if the side ends there.
  dtpack_basic received;
} dtpack_match_result;

dtpack_error_code dtpack_match(const dtpack_type* sent, int64_t sent_count,
                               const dtpack_type* received, int64_t received_count,
                               dtpack_match_result* match);
dtpack_error_code dtpack_match_to_string(const dtpack_match_result* match, char** text);

/// A contiguous block.
typedef struct dtpack_iov_entry {
  int64_t offset;  ///< In bytes, from the buffer's address.
  int64_t length;
} dtpack_iov_entry;

/// The number of entries.
dtpack_error_code dtpack_iov_size(const dtpack_type* type, int64_t count, int64_t* size);
dtpack_error_code dtpack_iov_entries(const dtpack_type* type, int64_t count, int64_t first,
                                     int64_t capacity, dtpack_iov_entry* entries, int64_t* filled);
/// The packed byte at which an entry starts.
dtpack_error_code dtpack_iov_position_of(const dtpack_type* type, int64_t count, int64_t entry,
                                         int64_t* position);
/// Lists from the packed byte `*position` on, which may lie inside an entry, and advances that.
dtpack_error_code dtpack_iov_read(const dtpack_type* type, int64_t count, int64_t* position,
                                  int64_t capacity, dtpack_iov_entry* entries, int64_t* filled);

/// The type whose data is `entries`, in that order, each a whole number of `element`s.
dtpack_error_code dtpack_type_from_iov(int64_t count, const dtpack_iov_entry* entries,
                                       dtpack_basic element, dtpack_type** result);
/// The type of `length` packed bytes of `type` from `offset` on, at their own displacements.
dtpack_error_code dtpack_type_slice(const dtpack_type* type, int64_t offset, int64_t length,
                                    dtpack_type** result);

/// The plan, and the strategies that would move it.
dtpack_error_code dtpack_type_explain(const dtpack_type* type, int64_t count, char** text);
dtpack_error_code dtpack_view_explain(const dtpack_view* view, char** text);

#ifdef __cplusplus
}
#endif
