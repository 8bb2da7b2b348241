// It runs on two ranks.
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "c/check.h"
#include "c/collective_mistakes.h"
#include "c/suites.h"

static const dtpack_comm* comm;
static int rank;

/// Which of a collective's two forms `COLLECTIVE` calls.
static bool is_blocking;
static dtpack_request* started;

static dtpack_error_code wait_for_started(dtpack_error_code start) {
  OK(start);
  const dtpack_error_code code = dtpack_request_wait(started, NULL);
  dtpack_request_free(started);
  started = NULL;
  return code;
}

#define COLLECTIVE(name, ...)                     \
  (is_blocking ? dtpack_##name(comm, __VA_ARGS__) \
               : wait_for_started(dtpack_i##name(comm, __VA_ARGS__, &started)))
#define REDUCING(...) DTPACK_OPTIONS(dtpack_reduce_options, __VA_ARGS__)
#define ON_RANK(which, value, otherwise) (rank == (which) ? (value) : (otherwise))

static const dtpack_view* ints(int32_t* data, int64_t count) {
  return view_of(data, "int32", count);
}

static void broadcast_and_reductions_take_a_view_or_a_bucket(void) {
  int32_t data[] = {1 + rank, -1, 10 + rank, 100 + rank};
  const dtpack_view* spaced = view_of(data, "vector(2,1,2,int32)", 1);
  const dtpack_view* const* bucket = VIEWS(ints(data + 3, 1), spaced);
  OK(COLLECTIVE(reduce, spaced, 1, DTPACK_OP_SUM, NULL));
  rank == 0 ? CHECK_INTS(data, 1, -1, 10, 100) : CHECK_INTS(data, 3, -1, 21, 101);
  OK(COLLECTIVE(reduce_list, 2, bucket, 0, DTPACK_OP_SUM, NULL));
  rank == 0 ? CHECK_INTS(data, 4, -1, 31, 201) : CHECK_INTS(data, 3, -1, 21, 101);
  OK(COLLECTIVE(all_reduce, spaced, DTPACK_OP_MIN, REDUCING(.reproducible = 1)));
  CHECK_INTS(data, 3, -1, 21, ON_RANK(0, 201, 101));
  OK(COLLECTIVE(all_reduce_list, 2, bucket, DTPACK_OP_SUM, NULL));
  CHECK_INTS(data, 6, -1, 42, 302);

  data[0] = data[3] = rank;
  OK(COLLECTIVE(broadcast, spaced, 1, NULL));
  CHECK_INTS(data, 1, -1, 42, rank);
  OK(COLLECTIVE(broadcast_list, 2, bucket, 0, NULL));
  CHECK_INTS(data, 1, -1, 42, 0);
}

static void a_reduction_travels_in_its_wire_type(void) {
  // bfloat16 has 8 significant bits, so it rounds 257 to 256.
  float data = 257;
  OK(COLLECTIVE(all_reduce, view_of(&data, "float32", 1), DTPACK_OP_SUM,
                REDUCING(.wire_type = dtpack_basic_type(DTPACK_BFLOAT16))));
  CHECK(data == 512);
}

static void shards_may_have_sizes(void) {
  const dtpack_shards* uneven = &(dtpack_shards){.sizes = LIST(1, 2)};
  int32_t whole[] = {1, 2, 3};
  int32_t part[] = {0, 0};
  const dtpack_view* all = ints(whole, 3);
  const dtpack_view* own = ints(part, 1 + rank);
  OK(COLLECTIVE(reduce_scatter, all, own, DTPACK_OP_SUM, uneven, NULL));
  rank == 0 ? CHECK_INTS(part, 2, 0) : CHECK_INTS(part, 4, 6);
  OK(COLLECTIVE(gather, own, ON_RANK(1, all, NULL), 1, uneven, NULL));
  rank == 0 ? CHECK_INTS(whole, 1, 2, 3) : CHECK_INTS(whole, 2, 4, 6);
  OK(COLLECTIVE(scatter, ON_RANK(0, all, NULL), own, 0, uneven, NULL));
  rank == 0 ? CHECK_INTS(part, 1, 0) : CHECK_INTS(part, 2, 3);
  part[0] += 10;
  OK(COLLECTIVE(all_gather, own, all, uneven, NULL));
  CHECK_INTS(whole, 11, 12, 3);
}

static void all_to_all_cuts_each_side_along_its_own_dimension(void) {
  int32_t rows[] = {4 * rank, 4 * rank + 1, 4 * rank + 2, 4 * rank + 3};
  int32_t columns[4] = {0};
  dtpack_view* source = NULL;
  dtpack_view* destination = NULL;
  OK(dtpack_view_tensor(rows, INT32, 2, LIST(1, 4), LIST(4, 1), NULL, &source));
  OK(dtpack_view_tensor(columns, INT32, 2, LIST(2, 2), LIST(1, 2), NULL, &destination));
  OK(COLLECTIVE(all_to_all, source, destination, &(dtpack_shards){.dimension = 1}, NULL, NULL));
  CHECK_INTS(columns, 2 * rank, 4 + 2 * rank, 1 + 2 * rank, 5 + 2 * rank);
  OK(COLLECTIVE(all_to_all, ints(rows, 4), ints(rows, 4), NULL, NULL, NULL));
  CHECK_INTS(rows, 2 * rank, 1 + 2 * rank, 4 + 2 * rank, 5 + 2 * rank);
  dtpack_view_free(source);
  dtpack_view_free(destination);
}

static void a_list_has_a_view_for_each_rank(void) {
  int32_t pair[] = {20 + rank, 10 + rank};
  int32_t other[] = {0, 0};
  int32_t one = 0;
  // In the reverse of their order in memory.
  const dtpack_view* const* each = VIEWS(ints(pair + 1, 1), ints(pair, 1));
  const dtpack_view* own = ints(&one, 1);
  OK(COLLECTIVE(all_to_all_list, 2, each, VIEWS(ints(other + 1, 1), ints(other, 1)), NULL));
  CHECK_INTS(other, 11 + 10 * rank, 10 + 10 * rank);
  OK(COLLECTIVE(reduce_scatter_list, 2, each, own, DTPACK_OP_SUM, NULL));
  CHECK(one == 21 + 20 * rank);
  OK(COLLECTIVE(gather_list, own, 2, ON_RANK(0, each, NULL), 0, NULL));
  rank == 0 ? CHECK_INTS(pair, 41, 21) : CHECK_INTS(pair, 21, 11);
  OK(COLLECTIVE(scatter_list, 2, ON_RANK(1, each, NULL), own, 1, NULL));
  CHECK(one == 11 + 10 * rank);
  ++one;
  OK(COLLECTIVE(all_gather_list, own, 2, each, NULL));
  CHECK_INTS(pair, 22, 12);
}

static void one_ranks_mistake_fails_a_collective_on_all(void) {
  int32_t data[] = {1, 2, 3};
  const dtpack_view* one = ints(data, 1);
  const dtpack_view* two = ints(data + 1, 2);
  const dtpack_view* absent = ON_RANK(1, NULL, one);
  REFUSED(INVALID_ARGUMENT, "all_reduce: data is null",
          COLLECTIVE(all_reduce, absent, DTPACK_OP_SUM, NULL));
  CHECK(rank == 1 || strstr(dtpack_last_error(), "rank 1") != NULL);
  REFUSED(INVALID_ARGUMENT, "op is 99",
          COLLECTIVE(reduce, one, 0, ON_RANK(0, 99, DTPACK_OP_SUM), NULL));
  REFUSED(INVALID_ARGUMENT, "in bucket[1], the view is null",
          COLLECTIVE(broadcast_list, 2, VIEWS(two, absent), 0, NULL));
  REFUSED(OUT_OF_MEMORY, "a list is too long",
          COLLECTIVE(broadcast_list, ON_RANK(0, INT64_MAX, 1), &one, 0, NULL));
  REFUSED(INVALID_ARGUMENT, "destination is null", COLLECTIVE(gather, one, NULL, 1, NULL, NULL));
  REFUSED(INVALID_ARGUMENT, "sources is null", COLLECTIVE(scatter_list, 2, NULL, one, 0, NULL));
  REFUSED(INVALID_ARGUMENT, "source is null", COLLECTIVE(all_gather, absent, two, NULL, NULL));
  REFUSED(UNSUPPORTED, "reserved",
          COLLECTIVE(barrier, DTPACK_OPTIONS(dtpack_collective_options, .reserved = rank)));
  REFUSED(MISMATCH, "", COLLECTIVE(broadcast, ON_RANK(0, one, two), 0, NULL));
  CHECK_INTS(data, 1, 2, 3);
  OK(COLLECTIVE(all_reduce, two, DTPACK_OP_SUM, NULL));
  CHECK_INTS(data, 1, 4, 6);
}

static void a_null_result_fails_on_all(void) {
  dtpack_comm* half = NULL;
  REFUSED(INVALID_ARGUMENT, "dtpack_ibarrier: result is null",
          ON_RANK(0, dtpack_ibarrier(comm, NULL, NULL), dtpack_barrier(comm, NULL)));
  REFUSED(INVALID_ARGUMENT, "dtpack_comm_split: result is null",
          dtpack_comm_split(comm, 0, 0, ON_RANK(0, NULL, &half)));
  CHECK(half == NULL);
  REFUSED(INVALID_ARGUMENT, "comm is null", dtpack_barrier(NULL, NULL));
}

static void a_barrier_waits_for_the_other_rank(void) {
  dtpack_request* request = NULL;
  int done = -1;
  if (rank == 0) {
    OK(dtpack_ibarrier(comm, NULL, &request));
    OK(dtpack_request_test(request, &done, NULL));
    CHECK(done == 0);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  OK(ON_RANK(0, dtpack_request_wait(request, NULL), dtpack_barrier(comm, NULL)));
  dtpack_request_free(request);
}

static void a_split_comm_can_be_aborted_alone(void) {
  int32_t data = rank;
  int place = -1;
  int size = -1;
  dtpack_comm* alone = NULL;
  dtpack_comm* reversed = NULL;
  dtpack_request* request = NULL;
  OK(dtpack_comm_split(comm, rank, 0, &alone));
  OK(dtpack_comm_split(comm, 7, -rank, &reversed));
  OK(dtpack_comm_size(alone, &size));
  OK(dtpack_comm_rank(reversed, &place));
  CHECK(size == 1 && place == 1 - rank);
  OK(dtpack_broadcast(reversed, ints(&data, 1), 0, NULL));
  CHECK(data == 1);

  OK(dtpack_irecv(reversed, ints(&data, 1), rank, NULL, &request));
  OK(dtpack_comm_abort(reversed));
  REFUSED(ABORTED, "", dtpack_request_wait(request, NULL));
  REFUSED(ABORTED, "", dtpack_barrier(reversed, NULL));
  OK(dtpack_barrier(comm, NULL));
  dtpack_request_free(request);
  dtpack_comm_free(reversed);
  dtpack_comm_free(alone);
}

static void without_the_agreement_a_refusal_is_local_unless_checked(void) {
  int32_t data = 1 + rank;
  dtpack_comm* trusting = NULL;
  OK(dtpack_comm_from_mpi(MPI_COMM_WORLD, DTPACK_OPTIONS(dtpack_comm_options, .agree = &(int){0}),
                          &trusting));
  REFUSED(INVALID_ARGUMENT, "data is null",
          dtpack_all_reduce(trusting, ON_RANK(0, NULL, ints(&data, 1)), DTPACK_OP_SUM,
                            REDUCING(.checked = 1)));
  if (rank == 0)
    REFUSED(INVALID_ARGUMENT, "data is null", dtpack_broadcast(trusting, NULL, 0, NULL));
  OK(dtpack_all_reduce(trusting, ints(&data, 1), DTPACK_OP_SUM, NULL));
  CHECK(data == 3);
  dtpack_comm_free(trusting);
}

static void the_first_releases_options_give_the_safe_defaults(void) {
  int32_t data[2] = {0};
  dtpack_comm* made = NULL;
  // What follows those 16 bytes in an older program's memory is not an option.
  const dtpack_comm_options old = {.struct_size = 16, .agree = &(int){0}, .progress_thread = 1};
  OK(dtpack_comm_from_mpi(MPI_COMM_WORLD, &old, &made));
  REFUSED(MISMATCH, "", dtpack_broadcast(made, ints(data, 1 + rank), 0, NULL));
  dtpack_comm_free(made);
}

static void a_progress_thread_needs_mpi_thread_multiple(void) {
  dtpack_comm* made = NULL;
  REFUSED(UNSUPPORTED, "MPI_THREAD_MULTIPLE",
          dtpack_comm_from_mpi(MPI_COMM_WORLD,
                               DTPACK_OPTIONS(dtpack_comm_options, .progress_thread = 1), &made));
}

static void shared_memory_is_an_option_that_the_ranks_compare(void) {
  dtpack_comm* made = NULL;
  OK(dtpack_comm_from_mpi(MPI_COMM_WORLD,
                          DTPACK_OPTIONS(dtpack_comm_options, .shared_memory = &rank), &made));
  REFUSED(MISMATCH, "differ in the option shared_memory", dtpack_barrier(made, NULL));
  dtpack_comm_free(made);
}

static int gather_over_world(void* context, const void* own, void* all, size_t bytes) {
  (void)context;
  return MPI_Allgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void a_bootstrap_makes_a_comm_over_shared_memory(void) {
  const dtpack_bootstrap bootstrap = {sizeof bootstrap, NULL, rank, 2, gather_over_world};
  dtpack_comm* made = NULL;
  REFUSED(INVALID_ARGUMENT, "result is null",
          dtpack_comm_shared_memory(&bootstrap, NULL, ON_RANK(0, NULL, &made)));
  OK(dtpack_comm_shared_memory(&bootstrap, NULL, &made));
  int32_t data[] = {1 + rank, 10};
  OK(dtpack_all_reduce(made, ints(data, 2), DTPACK_OP_SUM, NULL));
  CHECK(data[0] == 3 && data[1] == 20);
  dtpack_comm_free(made);
}

static void copy_on_host(const void* from, void* to, size_t size) { memcpy(to, from, size); }

static void random_mistakes_give_the_right_result_or_an_error_on_all(void) {
  const struct test_memory on_host = {malloc, free, copy_on_host, false};
  check_collective_mistakes(comm, &on_host, 600);
}

void test_collectives(const dtpack_comm* world) {
  comm = world;
  OK(dtpack_comm_rank(comm, &rank));
  for (int form = 0; form < 2; ++form) {
    is_blocking = form == 0;
    RUN(broadcast_and_reductions_take_a_view_or_a_bucket);
    RUN(a_reduction_travels_in_its_wire_type);
    RUN(shards_may_have_sizes);
    RUN(all_to_all_cuts_each_side_along_its_own_dimension);
    RUN(a_list_has_a_view_for_each_rank);
    RUN(one_ranks_mistake_fails_a_collective_on_all);
  }
  RUN(random_mistakes_give_the_right_result_or_an_error_on_all);
  RUN(a_null_result_fails_on_all);
  RUN(a_barrier_waits_for_the_other_rank);
  RUN(a_split_comm_can_be_aborted_alone);
  RUN(without_the_agreement_a_refusal_is_local_unless_checked);
  RUN(the_first_releases_options_give_the_safe_defaults);
  RUN(a_progress_thread_needs_mpi_thread_multiple);
  RUN(shared_memory_is_an_option_that_the_ranks_compare);
  RUN(a_bootstrap_makes_a_comm_over_shared_memory);
}
