// Communicators, point-to-point transfers and Exchange, over MPI or NCCL. Link `dtpack::mpi` or
// `dtpack::nccl`. Every `status` may be null.
#pragma once

#include "dtpack/c/move.h"

#ifdef __cplusplus
extern "C" {
#endif

/// A group of ranks. A communicator that it borrows must outlive it and all that is made from it.
typedef struct dtpack_comm dtpack_comm;

typedef struct dtpack_comm_options {
  size_t struct_size;
  const int* cuda_aware;  ///< Whether MPI may be given device memory; null asks it.
  /// Whether the ranks compare their arguments to each collective; null is yes. All ranks must set
  /// it alike.
  const int* agree;
  /// Starts a thread that moves host transfers on. It needs `MPI_THREAD_MULTIPLE`.
  int32_t progress_thread;
  int32_t reserved;  ///< Zero.
  /// Whether collectives and exchanges reach the ranks of this machine through shared memory; null
  /// is yes. All ranks must set it alike.
  const int* shared_memory;
} dtpack_comm_options;

/// What ranks need to find one another before they have a communicator. It is used only during the
/// call that is given it.
typedef struct dtpack_bootstrap {
  size_t struct_size;
  void* context;
  int32_t rank;
  int32_t size;
  /// Fills `all` with every rank's `own` bytes, in the order of the ranks. It returns 0 when they
  /// are there, and any other number if it has failed.
  int (*all_gather)(void* context, const void* own, void* all, size_t bytes_per_rank);
} dtpack_bootstrap;

/// A communicator of ranks on one machine, which needs no MPI. It is collective. The result has the
/// messages, collectives and exchanges of host data, but no wildcards.
dtpack_error_code dtpack_comm_shared_memory(const dtpack_bootstrap* bootstrap,
                                            const dtpack_comm_options* options,
                                            dtpack_comm** result);

struct ncclComm;

/// These are in `dtpack::nccl`, and take an `ncclComm_t`. For MPI, see dtpack/c/mpi.h.
dtpack_error_code dtpack_comm_from_nccl(struct ncclComm* communicator, dtpack_comm** result);
dtpack_error_code dtpack_comm_from_nccl_with(struct ncclComm* communicator,
                                             const dtpack_comm_options* options,
                                             dtpack_comm** result);

/// A new NCCL communicator over the same ranks, each on its current GPU. These are collective.
dtpack_error_code dtpack_comm_nccl(const dtpack_comm* bootstrap, dtpack_comm** result);
dtpack_error_code dtpack_comm_nccl_with(const dtpack_comm* bootstrap,
                                        const dtpack_comm_options* options, dtpack_comm** result);
dtpack_error_code dtpack_comm_nccl_from_bootstrap(const dtpack_bootstrap* bootstrap,
                                                  const dtpack_comm_options* options,
                                                  dtpack_comm** result);

/// A new communicator of the ranks that give the same `color`, which is not negative, in the order
/// of their keys. It is collective.
dtpack_error_code dtpack_comm_split(const dtpack_comm* comm, int color, int key,
                                    dtpack_comm** result);

/// Ends this rank's communicator, but not the job, from any thread. What is in flight on it, and
/// every later call, fails with DTPACK_ERROR_ABORTED. The handle must still be freed.
dtpack_error_code dtpack_comm_abort(const dtpack_comm* comm);
void dtpack_comm_free(dtpack_comm* comm);

dtpack_error_code dtpack_comm_rank(const dtpack_comm* comm, int* rank);
dtpack_error_code dtpack_comm_size(const dtpack_comm* comm, int* size);

/// In a build with MPI, these equal MPI_ANY_SOURCE, MPI_ANY_TAG and MPI_PROC_NULL.
extern const int dtpack_any_source;
extern const int dtpack_any_tag;
extern const int dtpack_no_peer;

/// How a view's data reaches MPI.
typedef int32_t dtpack_route;
enum { DTPACK_ROUTE_AUTOMATIC = 0, DTPACK_ROUTE_PACKED = 1, DTPACK_ROUTE_DATATYPE = 2 };

typedef struct dtpack_message_options {
  size_t struct_size;
  dtpack_stream stream;  ///< The transfer follows the work queued on this stream.
  int32_t tag;
  dtpack_route route;
  int32_t checked;
  int32_t reserved;  ///< Zero.
  /// Whether a receive takes a message that is shorter than its view; null is yes.
  const int* partial;
} dtpack_message_options;

/// What a completed transfer moved, or what a probe has found.
typedef struct dtpack_status {
  int32_t peer;
  int32_t tag;
  int64_t bytes;  ///< For a receive, what arrived; it may be less than the view holds.
} dtpack_status;

dtpack_error_code dtpack_send(const dtpack_comm* comm, const dtpack_view* source, int peer,
                              const dtpack_message_options* options);
dtpack_error_code dtpack_recv(const dtpack_comm* comm, const dtpack_view* destination, int peer,
                              const dtpack_message_options* options, dtpack_status* status);
dtpack_error_code dtpack_sendrecv(const dtpack_comm* comm, const dtpack_view* source, int to,
                                  const dtpack_view* destination, int from,
                                  const dtpack_message_options* options, dtpack_status* status);

/// A list is one message, which holds the views' elements in order.
dtpack_error_code dtpack_send_list(const dtpack_comm* comm, int64_t count,
                                   const dtpack_view* const* bucket, int peer,
                                   const dtpack_message_options* options);
dtpack_error_code dtpack_recv_list(const dtpack_comm* comm, int64_t count,
                                   const dtpack_view* const* bucket, int peer,
                                   const dtpack_message_options* options, dtpack_status* status);

/// Waits until a message from `peer` with `tag` has come, and describes it without taking it.
dtpack_error_code dtpack_probe(const dtpack_comm* comm, int peer, int tag, dtpack_status* status);
/// The same without waiting. It writes `status` only if it sets `*found`.
dtpack_error_code dtpack_iprobe(const dtpack_comm* comm, int peer, int tag, int* found,
                                dtpack_status* status);

/// A message or a collective in flight, for one thread at a time. It is freed even after it has
/// completed.
typedef struct dtpack_request dtpack_request;

dtpack_error_code dtpack_isend(const dtpack_comm* comm, const dtpack_view* source, int peer,
                               const dtpack_message_options* options, dtpack_request** result);
dtpack_error_code dtpack_irecv(const dtpack_comm* comm, const dtpack_view* destination, int peer,
                               const dtpack_message_options* options, dtpack_request** result);
dtpack_error_code dtpack_isend_list(const dtpack_comm* comm, int64_t count,
                                    const dtpack_view* const* bucket, int peer,
                                    const dtpack_message_options* options, dtpack_request** result);
dtpack_error_code dtpack_irecv_list(const dtpack_comm* comm, int64_t count,
                                    const dtpack_view* const* bucket, int peer,
                                    const dtpack_message_options* options, dtpack_request** result);

typedef struct dtpack_wait_options {
  size_t struct_size;
  /// After so many seconds the wait fails with DTPACK_ERROR_TIMEOUT, and what it waited for stays
  /// in flight. Null is no limit.
  const double* timeout;
  dtpack_stream stream;  ///< Over NCCL, a stream whose later work is to follow the transfer.
} dtpack_wait_options;

/// Asking again gives the same status or the same error, unless that was a timeout.
dtpack_error_code dtpack_request_wait(dtpack_request* request, dtpack_status* status);
dtpack_error_code dtpack_request_wait_with(dtpack_request* request,
                                           const dtpack_wait_options* options,
                                           dtpack_status* status);
/// Writes `status` only if it sets `*done`.
dtpack_error_code dtpack_request_test(dtpack_request* request, int* done, dtpack_status* status);
/// Ends a receive over MPI. It sets `*cancelled` unless the receive had met its message, which is
/// then delivered. Anything else that is in flight gives DTPACK_ERROR_UNSUPPORTED, and stays so.
dtpack_error_code dtpack_request_cancel(dtpack_request* request, int* cancelled);
/// Ends it first: a send or a collective is waited for, and a receive is cancelled or completed.
void dtpack_request_free(dtpack_request* request);

typedef struct dtpack_message {
  const dtpack_view* view;
  int32_t peer;
  const int* tag;  ///< Null for the group's.
} dtpack_message;

/// Makes several transfers that progress together, so that their order cannot deadlock.
/// Where `statuses` is not null, it gets one for each receive.
dtpack_error_code dtpack_group(const dtpack_comm* comm, int64_t send_count,
                               const dtpack_message* sends, int64_t receive_count,
                               const dtpack_message* receives,
                               const dtpack_message_options* options, dtpack_status* statuses);

/// Waits for `stream`. Unlike CUDA's own wait, it ends with an error if NCCL fails meanwhile.
dtpack_error_code dtpack_comm_synchronize(const dtpack_comm* comm, dtpack_stream stream);
/// How a send or receive would move `view`: its plan, its route, and any staging.
dtpack_error_code dtpack_comm_explain(const dtpack_comm* comm, const dtpack_view* view,
                                      const dtpack_message_options* options, char** text);

/// A pattern of transfers that is set up once and run many times, by one thread at a time.
typedef struct dtpack_exchange dtpack_exchange;

/// A part of a field that goes to a peer or comes from it.
typedef struct dtpack_region {
  int32_t peer;
  const dtpack_type* layout;
  int64_t offset_bytes;  ///< From the field's pointer to where displacements count from.
} dtpack_region;

typedef struct dtpack_exchange_options {
  size_t struct_size;
  int32_t fields;             ///< How many arrays each start moves; 0 is 1.
  dtpack_op op;               ///< Combines what arrives into the destination.
  int64_t max_scratch_bytes;  ///< 0 is 64 MiB.
  dtpack_memory memory;       ///< Where the fields will live.
  dtpack_route route;
  int32_t checked;
  int32_t reserved;   ///< Zero.
  int32_t convert;    ///< Lets the two ends of a stream have different floating-point types.
  int32_t reserved2;  ///< Zero.
} dtpack_exchange_options;

/// Both are collective. What one rank gets wrong fails on all, unless it is a null first argument.
dtpack_error_code dtpack_exchange_create(const dtpack_comm* comm, int64_t send_count,
                                         const dtpack_region* sends, int64_t receive_count,
                                         const dtpack_region* receives,
                                         const dtpack_exchange_options* options,
                                         dtpack_exchange** result);
dtpack_error_code dtpack_exchange_reversed(const dtpack_exchange* exchange, dtpack_op op,
                                           dtpack_exchange** result);
/// Finishes a run that is in flight.
void dtpack_exchange_free(dtpack_exchange* exchange);

typedef struct dtpack_start_options {
  size_t struct_size;
  dtpack_stream stream;  ///< The run follows the work queued on this stream.
} dtpack_start_options;

/// Takes a pointer for each field. With null `sources`, the data moves within the destinations.
/// If it refuses its arguments, it first tells the ranks that wait for it, whose wait then fails.
dtpack_error_code dtpack_exchange_start(dtpack_exchange* exchange, int64_t fields,
                                        const void* const* sources, void* const* destinations,
                                        const dtpack_start_options* options);
/// For one that a pattern has planned: begins to move the views that it was planned with.
dtpack_error_code dtpack_exchange_start_planned(dtpack_exchange* exchange,
                                                const dtpack_start_options* options);
/// The same with other views of those layouts, one for each box, for this run only. A halo's fields
/// are both `held` and `wanted`.
dtpack_error_code dtpack_exchange_start_views(dtpack_exchange* exchange, int64_t held_count,
                                              const dtpack_view* const* held, int64_t wanted_count,
                                              const dtpack_view* const* wanted,
                                              const dtpack_start_options* options);

/// Each of these starts the exchange, and then waits for it.
dtpack_error_code dtpack_exchange_run(dtpack_exchange* exchange, int64_t fields,
                                      const void* const* sources, void* const* destinations,
                                      const dtpack_start_options* options);
dtpack_error_code dtpack_exchange_run_planned(dtpack_exchange* exchange,
                                              const dtpack_start_options* options);
dtpack_error_code dtpack_exchange_run_views(dtpack_exchange* exchange, int64_t held_count,
                                            const dtpack_view* const* held, int64_t wanted_count,
                                            const dtpack_view* const* wanted,
                                            const dtpack_start_options* options);

dtpack_error_code dtpack_exchange_wait(dtpack_exchange* exchange);
dtpack_error_code dtpack_exchange_wait_with(dtpack_exchange* exchange,
                                            const dtpack_wait_options* options);
dtpack_error_code dtpack_exchange_test(dtpack_exchange* exchange, int* done);

#ifdef __cplusplus
}
#endif
