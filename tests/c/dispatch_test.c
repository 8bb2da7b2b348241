// It runs on two ranks.
#include <stdio.h>

#include "c/check.h"
#include "c/suites.h"

static const dtpack_comm* comm;
static int rank;

static void rows_go_to_their_bins_and_come_back(void) {
  int32_t chosen[] = {3, 0, -1, 2};
  float data[] = {(float)(1 + rank), 20, 30, 40};
  float factors[] = {2, 0.5F, 9, -1};
  float space[5] = {0};
  float totals[4] = {0};
  const dtpack_view* bins = view_of(chosen, "int32", 4);
  const dtpack_view* rows = view_of(data, "float32", 4);
  const dtpack_view* weights = view_of(factors, "float32", 4);
  const dtpack_view* arrived = view_of(space, "float32", 5);
  const dtpack_view* sums = view_of(totals, "float32", 4);
  // [doc]
  dtpack_dispatch* dispatch = NULL;
  if (dtpack_dispatch_create(
          comm, bins, DTPACK_OPTIONS(dtpack_dispatch_options, .bins_per_rank = 2), &dispatch) ||
      dtpack_dispatch_forward(dispatch, rows, arrived, NULL) ||
      dtpack_dispatch_backward(dispatch, arrived, sums,
                               DTPACK_OPTIONS(dtpack_backward_options, .weights = weights))) {
    fprintf(stderr, "%s\n", dtpack_last_error());
  }
  // [/doc]
  const int64_t* counts = NULL;
  int64_t total = 0;
  OK(dtpack_dispatch_counts(dispatch, &counts));
  OK(dtpack_dispatch_rows(dispatch, &total));
  CHECK(counts != NULL && counts[0] == 2 && counts[1] == 2 * rank && total == 2 + 2 * rank);
  CHECK(same_bytes(space, rank == 0 ? (float[5]){20, 20} : (float[5]){40, 40, 1, 2}, sizeof space));
  CHECK(same_bytes(totals, (float[]){2 * data[0], 10, 0, -40}, sizeof totals));
  dtpack_dispatch_free(dispatch);
}

static void lists_travel_together_and_one_ranks_mistake_fails_all(void) {
  int32_t peer = 1 - rank;
  int32_t data[] = {1 + rank, 10 + rank, 0, 0};
  const dtpack_view* bins = view_of(&peer, "int32", 1);
  const dtpack_view* const* sent = VIEWS(view_of(data, "int32", 1), view_of(data + 1, "int32", 1));
  const dtpack_view* const* got =
      VIEWS(view_of(data + 2, "int32", 1), view_of(data + 3, "int32", 1));
  dtpack_dispatch* dispatch = NULL;
  REFUSED(INVALID_ARGUMENT, "dtpack_dispatch_create: bins is null",
          dtpack_dispatch_create(comm, rank == 1 ? NULL : bins, NULL, &dispatch));
  REFUSED(OUT_OF_RANGE, "row 0 of rank 1 has bin 2",
          dtpack_dispatch_create(comm, sent[0], NULL, &dispatch));
  CHECK(dispatch == NULL);
  OK(dtpack_dispatch_create(comm, bins, NULL, &dispatch));
  REFUSED(INVALID_ARGUMENT, "dtpack_dispatch_forward: in destinations[0]",
          dtpack_dispatch_forward(dispatch, sent[0], rank == 0 ? NULL : got[0], NULL));
  REFUSED(UNSUPPORTED, "reserved",
          dtpack_dispatch_backward(dispatch, got[0], sent[0],
                                   DTPACK_OPTIONS(dtpack_backward_options, .reserved = rank)));
  REFUSED(INVALID_ARGUMENT, "dispatch is null",
          dtpack_dispatch_forward(NULL, sent[0], got[0], NULL));
  CHECK_INTS(data, 1 + rank, 10 + rank, 0, 0);

  OK(dtpack_dispatch_forward_list(dispatch, 2, sent, got, NULL));
  OK(dtpack_dispatch_backward_list(dispatch, 2, got, sent, NULL));
  CHECK_INTS(data, 2 + 2 * rank, 20 + 2 * rank, 1 + peer, 10 + peer);
  dtpack_dispatch_free(dispatch);
  dtpack_dispatch_free(NULL);
}

void test_dispatch(const dtpack_comm* world) {
  comm = world;
  OK(dtpack_comm_rank(comm, &rank));
  RUN(rows_go_to_their_bins_and_come_back);
  RUN(lists_travel_together_and_one_ranks_mistake_fails_all);
}
