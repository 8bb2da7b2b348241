// It runs on two ranks.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "c/check.h"
#include "c/suites.h"

#define WITH(...) DTPACK_OPTIONS(dtpack_message_options, __VA_ARGS__)

static const char* const every_other = "vector(3,1,2,int32)";
static dtpack_comm* comm;
static int rank;
static int peer;

static void datatypes_convert_both_ways(void) {
  int32_t data[] = {1, 2, 3, 4, 5};
  int32_t packed[3] = {0};
  MPI_Datatype datatype;
  dtpack_type* type = NULL;
  dtpack_view* view = NULL;
  MPI_Type_vector(3, 1, 2, MPI_INT, &datatype);
  OK(dtpack_type_from_mpi(datatype, &type));
  MPI_Type_free(&datatype);
  OK(dtpack_view_create(data, type, 1, NULL, &view));
  OK(dtpack_pack(view, view_of(packed, "int32", 3), NULL, NULL));
  CHECK_INTS(packed, 1, 3, 5);
  dtpack_view_free(view);
  dtpack_type_free(type);

  OK(dtpack_type_to_mpi(type_of("indexed([1,2],[4,1],int32)"), &datatype));
  MPI_Sendrecv(data, 1, datatype, 0, 0, packed, 3, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  MPI_Type_free(&datatype);
  CHECK_INTS(packed, 5, 2, 3);
  REFUSED(INVALID_ARGUMENT, "MPI_DATATYPE_NULL", dtpack_type_from_mpi(MPI_DATATYPE_NULL, &type));
}

static void the_peer_may_be_plain_mpi(void) {
  int32_t data[] = {1, 2, 3, 4, 5};
  dtpack_status status;
  CHECK(dtpack_any_source == MPI_ANY_SOURCE && dtpack_any_tag == MPI_ANY_TAG &&
        dtpack_no_peer == MPI_PROC_NULL);
  if (rank == 0) {
    OK(dtpack_send(comm, view_of(data, every_other, 1), 1, WITH(.tag = 7)));
    OK(dtpack_recv(comm, view_of(data, every_other, 1), dtpack_any_source,
                   WITH(.tag = dtpack_any_tag), &status));
    CHECK(status.peer == 1 && status.tag == 8 && status.bytes == 8);
    CHECK_INTS(data, 3, 2, 5, 4, 5);
    REFUSED(TRUNCATED, "", dtpack_recv(comm, view_of(data, "int32", 1), 1, NULL, NULL));
  } else {
    MPI_Recv(data, 3, MPI_INT, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(data + 1, 2, MPI_INT, 0, 8, MPI_COMM_WORLD);
    MPI_Send(data, 2, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
}

static void requests_complete_by_test_or_wait(void) {
  int32_t out[] = {rank, 9, 2, 9, 3};
  int32_t in[3] = {0};
  dtpack_request* send = NULL;
  dtpack_request* receive = NULL;
  dtpack_status status = {0};
  int done = -1;
  OK(dtpack_irecv(comm, view_of(in, "int32", 3), peer, NULL, &receive));
  OK(dtpack_request_test(receive, &done, &status));
  CHECK(done == 0 && status.bytes == 0);
  MPI_Barrier(MPI_COMM_WORLD);
  REFUSED(INVALID_ARGUMENT, "result is null",
          dtpack_isend(comm, view_of(out, "int32", 3), peer, NULL, NULL));
  OK(dtpack_isend(comm, view_of(out, every_other, 1), peer, NULL, &send));
  OK(dtpack_request_wait(send, NULL));
  while (done == 0 && failed_checks() == 0) OK(dtpack_request_test(receive, &done, NULL));
  CHECK_INTS(in, peer, 2, 3);
  OK(dtpack_request_wait(receive, &status));
  CHECK(status.peer == peer && status.bytes == 12);
  dtpack_request_free(send);
  dtpack_request_free(receive);
}

static void a_receive_may_be_cancelled_or_must_be_filled(void) {
  const dtpack_view* const one = view_of(&peer, "int32", 1);
  int32_t in[] = {7, 7};
  dtpack_request* receive = NULL;
  int cancelled = 0;
  OK(dtpack_irecv(comm, view_of(in, "int32", 2), peer, NULL, &receive));
  OK(dtpack_request_cancel(receive, &cancelled));
  CHECK(cancelled == 1);
  dtpack_request_free(receive);
  MPI_Barrier(MPI_COMM_WORLD);
  REFUSED(MISMATCH, "the destination has 8",
          dtpack_sendrecv(comm, one, peer, view_of(in, "int32", 2), peer,
                          WITH(.partial = &(int){0}), NULL));
  CHECK_INTS(in, 7, 7);
  REFUSED(MISMATCH, "inside an element of int64",
          dtpack_sendrecv(comm, one, peer, view_of(in, "int64", 1), peer, NULL, NULL));
  OK(dtpack_sendrecv(comm, one, peer, view_of(in, "int32", 2), peer, NULL, NULL));
  CHECK_INTS(in, rank, 7);
}

static void transfers_progress_together(void) {
  int32_t data[] = {10 + rank, 20 + rank, 0, 0};
  dtpack_status statuses[2];
  const dtpack_message sends[] = {{view_of(data, "int32", 1), peer, NULL},
                                  {view_of(data + 1, "int32", 1), peer, &(int){5}}};
  const dtpack_message receives[] = {{view_of(data + 2, "int32", 1), peer, &(int){5}},
                                     {view_of(data + 3, "int32", 1), peer, NULL}};
  OK(dtpack_group(comm, 2, sends, 2, receives, WITH(.tag = 4), statuses));
  CHECK_INTS(data + 2, 20 + peer, 10 + peer);
  CHECK(statuses[0].tag == 5 && statuses[1].tag == 4);
  OK(dtpack_sendrecv(comm, sends[0].view, peer, sends[1].view, peer, NULL, statuses));
  CHECK(data[1] == 10 + peer && statuses[0].bytes == 4);
  OK(dtpack_comm_synchronize(comm, NULL));
}

static void a_list_is_one_message_whose_size_a_probe_gives(void) {
  int32_t out[] = {rank, 9, 2, 9, 3, 4};
  int32_t in[4] = {0};
  const dtpack_view* const* sources =
      VIEWS(view_of(out, every_other, 1), view_of(out + 5, "int32", 1));
  const dtpack_view* const* destinations =
      VIEWS(view_of(in + 3, "int32", 1), view_of(in, "int32", 3));
  dtpack_request* request = NULL;
  dtpack_status status = {0};
  int found = -1;
  OK(dtpack_iprobe(comm, peer, 6, &found, &status));
  CHECK(found == 0 && status.bytes == 0);
  MPI_Barrier(MPI_COMM_WORLD);
  OK(dtpack_isend_list(comm, 2, sources, peer, WITH(.tag = 6), &request));
  OK(dtpack_probe(comm, dtpack_any_source, dtpack_any_tag, &status));
  CHECK(status.peer == peer && status.tag == 6 && status.bytes == 16);
  status.bytes = 0;
  OK(dtpack_iprobe(comm, peer, 6, &found, &status));
  CHECK(found == 1 && status.bytes == 16);
  OK(dtpack_recv_list(comm, 2, destinations, peer, WITH(.tag = 6), &status));
  CHECK_INTS(in, 2, 3, 4, peer);
  dtpack_request_free(request);

  out[5] = 5;
  OK(dtpack_irecv_list(comm, 2, destinations, peer, NULL, &request));
  OK(dtpack_send_list(comm, 2, sources, peer, NULL));
  OK(dtpack_request_wait(request, &status));
  CHECK(in[2] == 5 && status.bytes == 16);
  dtpack_request_free(request);
  REFUSED(INVALID_ARGUMENT, "in bucket[1], the view is null",
          dtpack_send_list(comm, 2, VIEWS(sources[0], NULL), peer, NULL));
}

static void a_timeout_leaves_the_transfer_in_flight(void) {
  int32_t data[] = {10 + rank, 0};
  const dtpack_wait_options* briefly =
      DTPACK_OPTIONS(dtpack_wait_options, .timeout = &(double){0.001});
  const dtpack_wait_options* patiently =
      DTPACK_OPTIONS(dtpack_wait_options, .timeout = &(double){300});
  dtpack_request* request = NULL;
  dtpack_status status = {0};
  OK(dtpack_irecv(comm, view_of(data + 1, "int32", 1), peer, NULL, &request));
  REFUSED(TIMEOUT, "", dtpack_request_wait_with(request, briefly, &status));
  MPI_Barrier(MPI_COMM_WORLD);
  OK(dtpack_send(comm, view_of(data, "int32", 1), peer, NULL));
  OK(dtpack_request_wait_with(request, patiently, &status));
  CHECK(data[1] == 10 + peer && status.bytes == 4);
  dtpack_request_free(request);

  dtpack_exchange* exchange = NULL;
  data[1] = 0;
  OK(dtpack_exchange_create(comm, 1, &(dtpack_region){peer, INT32, 0}, 1,
                            &(dtpack_region){peer, INT32, 4}, NULL, &exchange));
  if (rank == 0) {
    OK(dtpack_exchange_start(exchange, 1, NULL, (void*[]){data}, NULL));
    REFUSED(TIMEOUT, "", dtpack_exchange_wait_with(exchange, briefly));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) OK(dtpack_exchange_start(exchange, 1, NULL, (void*[]){data}, NULL));
  OK(dtpack_exchange_wait_with(exchange, patiently));
  CHECK(data[1] == 10 + peer);
  dtpack_exchange_free(exchange);
}

static void the_route_and_cuda_awareness_can_be_told(void) {
  int32_t data[5] = {0};
  char* text = NULL;
  const dtpack_view* backwards = view_of(data + 4, "vector(3,1,-2,int32)", 1);
  REFUSED(UNSUPPORTED, "negative",
          dtpack_send(comm, backwards, peer, WITH(.route = DTPACK_ROUTE_DATATYPE)));
  REFUSED(INVALID_ARGUMENT, "route is 3", dtpack_send(comm, backwards, peer, WITH(.route = 3)));
  REFUSED(UNSUPPORTED, "reserved", dtpack_send(comm, backwards, peer, WITH(.reserved = 1)));

  dtpack_view* on_gpu = NULL;
  OK(dtpack_view_create(data, type_of(every_other), 1,
                        DTPACK_OPTIONS(dtpack_view_options, .memory = DTPACK_MEMORY_DEVICE),
                        &on_gpu));
  int running_mpi_is = -1;
  OK(dtpack_mpi_is_cuda_aware(&running_mpi_is));
  OK(dtpack_comm_explain(comm, on_gpu, NULL, &text));
  CHECK(take_text(text, running_mpi_is ? "device memory" : "pinned memory"));
  dtpack_comm* told = NULL;
  OK(dtpack_comm_from_mpi(
      MPI_COMM_WORLD, DTPACK_OPTIONS(dtpack_comm_options, .cuda_aware = &(int){!running_mpi_is}),
      &told));
  OK(dtpack_comm_explain(told, on_gpu, NULL, &text));
  CHECK(take_text(text, running_mpi_is ? "pinned memory" : "device memory"));
  dtpack_comm_free(told);
  dtpack_view_free(on_gpu);
}

typedef struct {
  bool is_exhausted;
  int blocks;
  int releases;
} Pool;

static void* allocate(void* context, size_t bytes, dtpack_memory memory) {
  Pool* pool = context;
  CHECK(memory == DTPACK_MEMORY_HOST);
  if (pool->is_exhausted) return NULL;
  ++pool->blocks;
  return malloc(bytes);
}

static void deallocate(void* context, void* block, size_t bytes, dtpack_memory memory) {
  CHECK(bytes > 0 && memory == DTPACK_MEMORY_HOST);
  --((Pool*)context)->blocks;
  free(block);
}

static void release(void* context) { ++((Pool*)context)->releases; }

static void staging_comes_from_the_allocator(void) {
  static int32_t data[1 << 16];
  const dtpack_view* view = view_of(data, "vector(32768,1,2,int32)", 1);
  const dtpack_message_options* staged = WITH(.route = DTPACK_ROUTE_PACKED);
  Pool pool = {.is_exhausted = true};
  OK(dtpack_set_allocator(
      &(dtpack_allocator){sizeof(dtpack_allocator), &pool, allocate, deallocate, release}));
  REFUSED(OUT_OF_MEMORY, "could not allocate", dtpack_send(comm, view, peer, staged));
  pool.is_exhausted = false;
  OK(dtpack_sendrecv(comm, view, peer, view, peer, staged, NULL));
  CHECK(pool.blocks > 0);
  OK(dtpack_release_cached_memory());
  CHECK(pool.blocks == 0 && pool.releases == 0);
  OK(dtpack_set_allocator(NULL));
  CHECK(pool.releases == 1);
}

static void an_exchange_runs_forwards_and_backwards(void) {
  int32_t a[] = {10 + rank, 20 + rank, 0, 0};
  int32_t b[] = {30 + rank, 40 + rank, 0, 0};
  int32_t c[4] = {0};
  const dtpack_region owned = {peer, type_of("vector(2,1,-1,int32)"), 4};
  const dtpack_region ghosts = {peer, type_of("contiguous(2,int32)"), 8};
  dtpack_exchange* forward = NULL;
  dtpack_exchange* backward = NULL;
  OK(dtpack_exchange_create(comm, 1, &owned, 1, &ghosts,
                            DTPACK_OPTIONS(dtpack_exchange_options, .fields = 2), &forward));
  OK(dtpack_exchange_start(forward, 2, NULL, (void*[]){a, b}, NULL));
  OK(dtpack_exchange_wait(forward));
  CHECK_INTS(b, 30 + rank, 40 + rank, 40 + peer, 30 + peer);
  REFUSED(INVALID_ARGUMENT, "", dtpack_exchange_start(forward, 1, NULL, (void*[]){a}, NULL));

  OK(dtpack_exchange_reversed(forward, DTPACK_OP_SUM, &backward));
  dtpack_exchange_free(forward);
  OK(dtpack_exchange_start(backward, 2, (const void*[]){a, b}, (void*[]){a, c}, NULL));
  int done = 0;
  while (done == 0 && failed_checks() == 0) OK(dtpack_exchange_test(backward, &done));
  CHECK_INTS(a, 2 * (10 + rank), 2 * (20 + rank));
  CHECK_INTS(c, 30 + rank, 40 + rank, 0, 0);
  dtpack_exchange_free(backward);
}

static void one_ranks_mistake_fails_an_exchange_on_all(void) {
  const dtpack_region good = {peer, INT32, 0};
  const dtpack_region bad = {peer, rank == 0 ? NULL : INT32, 0};
  const dtpack_exchange_options* tight =
      DTPACK_OPTIONS(dtpack_exchange_options, .max_scratch_bytes = rank);
  dtpack_exchange* exchange = NULL;
  dtpack_exchange* reversed = NULL;
  REFUSED(INVALID_ARGUMENT, "in sends[0], the layout is null",
          dtpack_exchange_create(comm, 1, &bad, 1, &good, NULL, &exchange));
  REFUSED(INVALID_ARGUMENT, "max_scratch_bytes is 1",
          dtpack_exchange_create(comm, 1, &good, 1, &good, tight, &exchange));
  OK(dtpack_exchange_create(comm, 1, &good, 1, &good, NULL, &exchange));
  REFUSED(INVALID_ARGUMENT, "op is 99",
          dtpack_exchange_reversed(exchange, rank == 1 ? 99 : DTPACK_OP_REPLACE, &reversed));
  CHECK(reversed == NULL);
  dtpack_exchange_free(exchange);
}

static void one_ranks_refused_start_fails_the_run_on_all(void) {
  int32_t data[] = {10 + rank, 0};
  dtpack_exchange* exchange = NULL;
  OK(dtpack_exchange_create(comm, 1, &(dtpack_region){peer, INT32, 0}, 1,
                            &(dtpack_region){peer, INT32, 4}, NULL, &exchange));
  // The first run has an agreement, which later ones do without.
  for (int run = 0; run < 2; ++run) {
    data[1] = 0;
    if (rank == 0) {
      REFUSED(INVALID_ARGUMENT, "dtpack_exchange_start: destinations is null",
              dtpack_exchange_start(exchange, 1, NULL, NULL, NULL));
    } else {
      OK(dtpack_exchange_start(exchange, 1, NULL, (void*[]){data}, NULL));
      CHECK(dtpack_exchange_wait(exchange) != DTPACK_SUCCESS);
      CHECK(strstr(dtpack_last_error(), "rank 0") != NULL);
    }
    CHECK(data[1] == 0);
    OK(dtpack_exchange_start(exchange, 1, NULL, (void*[]){data}, NULL));
    OK(dtpack_exchange_wait(exchange));
    CHECK(data[1] == 10 + peer);
  }
  dtpack_exchange_free(exchange);
}

int main(int argc, char** argv) {
  int size = 0;
  REFUSED(MPI, "", dtpack_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm));
  MPI_Init(&argc, &argv);
  OK(dtpack_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm));
  OK(dtpack_comm_rank(comm, &rank));
  OK(dtpack_comm_size(comm, &size));
  peer = 1 - rank;
  RUN(datatypes_convert_both_ways);
  RUN(the_peer_may_be_plain_mpi);
  RUN(requests_complete_by_test_or_wait);
  RUN(a_receive_may_be_cancelled_or_must_be_filled);
  RUN(transfers_progress_together);
  RUN(a_list_is_one_message_whose_size_a_probe_gives);
  RUN(a_timeout_leaves_the_transfer_in_flight);
  RUN(the_route_and_cuda_awareness_can_be_told);
  RUN(staging_comes_from_the_allocator);
  RUN(an_exchange_runs_forwards_and_backwards);
  RUN(one_ranks_mistake_fails_an_exchange_on_all);
  RUN(one_ranks_refused_start_fails_the_run_on_all);
  test_patterns(comm);
  test_dispatch(comm);
  test_collectives(comm);
  dtpack_comm_free(comm);
  MPI_Finalize();
  if (failed_checks() == 0) printf("rank %d of %d passed\n", rank, size);
  return failed_checks() != 0;
}
