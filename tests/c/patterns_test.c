// redistribute and halo, on the two ranks of comm_test.c.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#include "c/check.h"
#include "c/suites.h"

#define PLAN(...) DTPACK_OPTIONS(dtpack_redistribute_options, __VA_ARGS__)
#define HALO(...) DTPACK_OPTIONS(dtpack_halo_options, __VA_ARGS__)
#define IN_A_ROW .grid_count = 1, .grid = LIST(2)

static const dtpack_comm* comm;
static int rank;
static int peer;

static dtpack_view* matrix(int32_t* data, int64_t rows, int64_t columns) {
  dtpack_view* view = NULL;
  OK(dtpack_view_tensor(data, INT32, 2, LIST(rows, columns), LIST(columns, 1), NULL, &view));
  return view;
}

static void rows_become_columns(void) {
  int32_t own[] = {10 * rank, 10 * rank + 1, 10 * rank + 2, 10 * rank + 3};
  int32_t other[] = {50 + rank, 60 + rank, 70 + rank, 80 + rank};
  int32_t first[4] = {0};
  int32_t second[4] = {0};
  dtpack_view* rows = matrix(own, 1, 4);
  dtpack_view* columns = matrix(first, 2, 2);
  // [doc]
  const dtpack_box held = {.view = rows, .dimensions = 2, .origin = (int64_t[]){rank, 0}};
  const dtpack_box wanted = {.view = columns, .dimensions = 2, .origin = (int64_t[]){0, 2 * rank}};
  dtpack_exchange* plan = NULL;
  if (dtpack_redistribute(comm, 1, &held, 1, &wanted, NULL, &plan) ||
      dtpack_exchange_run_planned(plan, NULL)) {
    fprintf(stderr, "%s\n", dtpack_last_error());
  }
  // [/doc]
  dtpack_view_free(rows);
  dtpack_view_free(columns);
  CHECK_INTS(first, 2 * rank, 2 * rank + 1, 10 + 2 * rank, 11 + 2 * rank);

  memset(first, 0, sizeof first);
  rows = matrix(other, 1, 4);
  columns = matrix(second, 2, 2);
  OK(dtpack_exchange_run_views(plan, 1, VIEWS(rows), 1, VIEWS(columns), NULL));
  CHECK_INTS(second, 50 + 20 * rank, 60 + 20 * rank, 51 + 20 * rank, 61 + 20 * rank);
  CHECK_INTS(first, 0, 0, 0, 0);
  OK(dtpack_exchange_start_planned(plan, NULL));
  OK(dtpack_exchange_wait(plan));
  CHECK_INTS(first, 2 * rank, 2 * rank + 1, 10 + 2 * rank, 11 + 2 * rank);
  dtpack_view_free(rows);
  dtpack_view_free(columns);
  dtpack_exchange_free(plan);
}

static void named_arrays_wrap_convert_and_add(void) {
  double a[] = {2 * rank + 0.5, 2 * rank + 1.5};
  int32_t b[] = {1 + rank, 10 + rank};
  float wrapped[] = {100, 100};
  int32_t sums[] = {0, 1000};
  const dtpack_box held[] = {{view_of(a, "float64", 2), 1, LIST(2 * rank), "a"},
                             {view_of(b, "int32", 2), 1, LIST(0), NULL}};
  const dtpack_box wanted[] = {{view_of(sums, "int32", 2), 1, LIST(0), ""},
                               {view_of(wrapped, "float32", 2), 1, LIST(3), "a"}};
  dtpack_exchange* plan = NULL;
  OK(dtpack_redistribute(
      comm, 2, held, 2, wanted,
      PLAN(.period_count = 1, .periods = LIST(4), .op = DTPACK_OP_SUM, .convert = 1), &plan));
  OK(dtpack_exchange_run_planned(plan, NULL));
  CHECK(wrapped[0] == 103.5F && wrapped[1] == 100.5F);
  CHECK_INTS(sums, 3, 1021);
  dtpack_exchange_free(plan);
}

static void a_rank_may_have_no_boxes(void) {
  int32_t data[] = {7 + rank, 9 + rank};
  const dtpack_box box = {view_of(data, "int32", 2), 1, LIST(5), NULL};
  dtpack_exchange* plan = NULL;
  OK(dtpack_redistribute(comm, peer, rank == 0 ? &box : NULL, rank, rank == 1 ? &box : NULL, NULL,
                         &plan));
  OK(dtpack_exchange_run_planned(plan, NULL));
  CHECK_INTS(data, 7, 9);
  dtpack_exchange_free(plan);
}

static void a_halo_runs_forwards_and_backwards(void) {
  const int own = 10 * rank;
  const int theirs = 10 * peer;
  int32_t u[] = {0, 0, own + 1, own + 2, 0, 0};
  int32_t v[] = {0, 0, own + 3, own + 4, 0, 0};
  const dtpack_view* const* others = VIEWS(view_of(v, "int32", 6));
  dtpack_exchange* forward = NULL;
  dtpack_exchange* backward = NULL;
  OK(dtpack_halo(comm, 1, VIEWS(view_of(u, "int32", 6)),
                 HALO(IN_A_ROW, .width_count = 1, .width = LIST(2), .periodic_count = 1,
                      .periodic = &(int){1}),
                 &forward));
  OK(dtpack_exchange_run_planned(forward, NULL));
  CHECK_INTS(u, theirs + 1, theirs + 2, own + 1, own + 2, theirs + 1, theirs + 2);
  OK(dtpack_exchange_start_views(forward, 1, others, 1, others, NULL));
  OK(dtpack_exchange_wait(forward));
  CHECK_INTS(v, theirs + 3, theirs + 4, own + 3, own + 4, theirs + 3, theirs + 4);
  OK(dtpack_exchange_reversed(forward, DTPACK_OP_SUM, &backward));
  OK(dtpack_exchange_run_planned(backward, NULL));
  CHECK_INTS(u + 2, 3 * (own + 1), 3 * (own + 2));
  dtpack_exchange_free(forward);
  dtpack_exchange_free(backward);
}

static void a_cartesian_communicator_gives_the_grid_and_its_walls(void) {
  MPI_Comm cartesian;
  dtpack_comm* ranks = NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 1}, (int[]){0, 1}, 0, &cartesian);
  OK(dtpack_comm_from_mpi(cartesian, NULL, &ranks));
  for (int corners = 0; corners < 2; ++corners) {
    int32_t u[9] = {[4] = 1 + rank};
    dtpack_view* field = matrix(u, 3, 3);
    dtpack_exchange* plan = NULL;
    OK(dtpack_halo(ranks, 1, VIEWS(field), corners ? NULL : HALO(.corners = &corners), &plan));
    OK(dtpack_exchange_run_planned(plan, NULL));
    CHECK_INTS(u + 6 * rank, 0, 0, 0);
    CHECK_INTS(u + 3, 1 + rank, 1 + rank, 1 + rank);
    CHECK_INTS(u + 6 * peer, corners * (1 + peer), 1 + peer, corners * (1 + peer));
    dtpack_exchange_free(plan);
    dtpack_view_free(field);
  }
  dtpack_comm_free(ranks);
  MPI_Comm_free(&cartesian);
}

static void an_exchange_converts_and_runs_in_one_call(void) {
  const double sent[] = {rank + 0.25, 3};
  float received[2] = {0};
  dtpack_exchange* exchange = NULL;
  const dtpack_region from = {peer, type_of("contiguous(2,float64)"), 0};
  const dtpack_region to = {peer, type_of("contiguous(2,float32)"), 0};
  REFUSED(MISMATCH, "", dtpack_exchange_create(comm, 1, &from, 1, &to, NULL, &exchange));
  OK(dtpack_exchange_create(comm, 1, &from, 1, &to,
                            DTPACK_OPTIONS(dtpack_exchange_options, .convert = 1), &exchange));
  REFUSED(INVALID_ARGUMENT, "", dtpack_exchange_run_planned(exchange, NULL));
  OK(dtpack_exchange_run(exchange, 1, (const void*[]){sent}, (void*[]){received}, NULL));
  CHECK(received[0] == (float)peer + 0.25F && received[1] == 3);
  dtpack_exchange_free(exchange);
}

static void one_ranks_mistake_fails_redistribute_on_all(void) {
  int32_t data[] = {1 + rank, 0};
  const dtpack_box held = {view_of(data, "int32", 1), 1, LIST(rank), "w"};
  const dtpack_box wanted = {view_of(data + 1, "int32", 1), 1, LIST(peer), "w"};
  const struct {
    dtpack_box wanted;
    dtpack_error_code code;
    const char* phrase;
  } mistakes[] = {
      {{NULL, 1, LIST(0), "w"}, DTPACK_ERROR_INVALID_ARGUMENT, "in wanted[0], the view is null"},
      {{wanted.view, 1, NULL, "w"}, DTPACK_ERROR_INVALID_ARGUMENT, "the origin is null"},
      {{wanted.view, 2, LIST(0, 0), "w"}, DTPACK_ERROR_INVALID_ARGUMENT, "origin"},
      {{wanted.view, 1, LIST(77), "w"}, DTPACK_ERROR_OUT_OF_RANGE, "77"},
      {{view_of(data + 1, "float32", 1), 1, LIST(0), "w"}, DTPACK_ERROR_MISMATCH, "float32"}};
  dtpack_exchange* plan = NULL;
  for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; ++i) {
    const dtpack_box* box = rank == 1 ? &mistakes[i].wanted : &wanted;
    check_code(dtpack_redistribute(comm, 1, &held, 1, box, NULL, &plan), mistakes[i].code,
               mistakes[i].phrase, __FILE__, __LINE__);
  }
  REFUSED(INVALID_ARGUMENT, "op is 99",
          dtpack_redistribute(comm, 1, &held, 1, &wanted, PLAN(.op = 99 * rank), &plan));
  REFUSED(INVALID_ARGUMENT, "periods is set, but period_count is 0",
          dtpack_redistribute(comm, 1, &held, 1, &wanted, PLAN(.periods = LIST(2)), &plan));
  REFUSED(INVALID_ARGUMENT, "max_scratch_bytes",
          dtpack_redistribute(comm, 1, &held, 1, &wanted, PLAN(.max_scratch_bytes = -rank), &plan));
  REFUSED(INVALID_ARGUMENT, "result is null",
          dtpack_redistribute(comm, 1, &held, 1, &wanted, NULL, rank == 0 ? NULL : &plan));
  CHECK(plan == NULL);

  OK(dtpack_redistribute(comm, 1, &held, 1, &wanted, NULL, &plan));
  CHECK(dtpack_exchange_run_views(plan, 1, VIEWS(rank == 0 ? NULL : held.view), 1,
                                  VIEWS(wanted.view), NULL) != DTPACK_SUCCESS);
  CHECK(strstr(dtpack_last_error(), rank == 0 ? "in held[0], the view is null" : "rank 0") != NULL);
  CHECK(data[1] == 0);
  OK(dtpack_exchange_run_planned(plan, NULL));
  CHECK(data[1] == 1 + peer);
  dtpack_exchange_free(plan);
}

static void one_ranks_mistake_fails_a_halo_on_all(void) {
  int32_t u[3] = {0};
  const dtpack_view* const* fields = VIEWS(view_of(u, "int32", 3));
  dtpack_exchange* plan = NULL;
  REFUSED(INVALID_ARGUMENT, "in fields[0], the view is null",
          dtpack_halo(comm, 1, VIEWS(rank == 0 ? NULL : fields[0]), HALO(IN_A_ROW), &plan));
  REFUSED(INVALID_ARGUMENT, "width is null",
          dtpack_halo(comm, 1, fields, HALO(IN_A_ROW, .width_count = rank), &plan));
  REFUSED(INVALID_ARGUMENT, "periodic is set, but periodic_count is 0",
          dtpack_halo(comm, 1, fields, HALO(IN_A_ROW, .periodic = &(int){1}), &plan));
  REFUSED(UNSUPPORTED, "reserved",
          dtpack_halo(comm, 1, fields, HALO(IN_A_ROW, .reserved = rank), &plan));
  REFUSED(INVALID_ARGUMENT, "grid", dtpack_halo(comm, 1, fields, NULL, &plan));
  REFUSED(INVALID_ARGUMENT, "comm is null", dtpack_halo(NULL, 1, fields, NULL, &plan));
  CHECK(plan == NULL);
}

void test_patterns(const dtpack_comm* world) {
  comm = world;
  OK(dtpack_comm_rank(comm, &rank));
  peer = 1 - rank;
  RUN(one_ranks_mistake_fails_redistribute_on_all);
  RUN(one_ranks_mistake_fails_a_halo_on_all);
  RUN(rows_become_columns);
  RUN(named_arrays_wrap_convert_and_add);
  RUN(a_rank_may_have_no_boxes);
  RUN(a_halo_runs_forwards_and_backwards);
  RUN(a_cartesian_communicator_gives_the_grid_and_its_walls);
  RUN(an_exchange_converts_and_runs_in_one_call);
}
