#include "c/collective_mistakes.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "c/check.h"

enum call { broadcast, all_reduce, reduce_scatter, all_gather, all_to_all, exchange, call_count };

enum mistake {
  no_mistake,
  other_call,
  other_root_or_op,
  other_type,
  other_size,
  bad_dimension,
  null_view,
  bad_index,
  near_views,  ///< It may turn out to be legal.
  mistake_count
};

/// Evenly spaced elements of the array. With indices, it takes them backwards.
struct line {
  int64_t first;
  int64_t count;
  int64_t stride;
  bool has_indices;
};

/// One rank's call. A broadcast and an all_reduce work on the source.
struct draw {
  enum call call;
  enum mistake mistake;
  int root;
  dtpack_op op;
  int64_t shard;
  struct line source;
  struct line destination;
  int64_t length;
};

static uint64_t state;

static int64_t below(int64_t bound) {
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (int64_t)((state >> 33U) % (uint64_t)bound);
}

static int64_t at(struct line line, int64_t i) {
  return line.first + (line.has_indices ? line.count - 1 - i : i) * line.stride;
}

static int32_t initial_value(int rank, int64_t place) {
  return (int32_t)((place * 7919 + (int64_t)rank * 104729) % 1000003);
}

static struct line draw_line(const struct draw* draw, int64_t first, bool is_cut) {
  struct line line = {first, draw->shard * (is_cut ? 2 : 1), 1 + below(2), false};
  line.has_indices = draw->call != exchange && (draw->mistake == bad_index || below(4) == 0);
  return line;
}

static void make_mistake(struct draw* draw, bool is_on_gpu) {
  const enum call call = draw->call;
  enum mistake mistake = below(4) == 0 ? near_views : (enum mistake)below(near_views);
  const bool is_possible[mistake_count] = {
      [other_call] = true,
      [other_root_or_op] = call <= reduce_scatter,
      [other_type] = true,
      [other_size] = true,
      [bad_dimension] = call >= reduce_scatter && call != exchange,
      [null_view] = call != exchange,
      [bad_index] = call != exchange,
      // Over NCCL no other rank hears of a refused start.
      [near_views] = call >= reduce_scatter && (call != exchange || !is_on_gpu)};
  if (!is_possible[mistake]) return;
  draw->mistake = mistake;
  if (mistake == other_call) draw->call = call == all_reduce ? broadcast : all_reduce;
  if (mistake == other_size) draw->shard = below(2) == 0 ? draw->shard + 1 : 1;
  if (mistake != other_root_or_op) return;
  draw->root = 1 - draw->root;
  draw->op = DTPACK_OP_MAX;
}

static void draw_job(struct draw draws[2], bool is_on_gpu) {
  // The sizes at which the algorithm or the number of chunks changes, in bytes.
  const int64_t thresholds[] = {64, 4 << 10, 16 << 10, 256 << 10, 512 << 10, 768 << 10};
  struct draw usual = {.op = DTPACK_OP_SUM};
  usual.call = (enum call)below(call_count);
  usual.root = (int)below(2);
  usual.shard = thresholds[below(below(8) == 0 ? 6 : 3)] / 4;
  usual.shard += below(3) - 1;
  draws[0] = draws[1] = usual;
  make_mistake(&draws[below(2)], is_on_gpu);
  for (struct draw* draw = draws; draw < draws + 2; ++draw) {
    draw->source = draw_line(draw, 0, draw->call == reduce_scatter || draw->call == all_to_all);
    const int64_t end = draw->source.count * draw->source.stride;
    draw->destination = draw_line(draw, draw->mistake == near_views ? below(3) : end,
                                  draw->call == all_gather || draw->call == all_to_all);
    draw->length = end + 2 + draw->destination.count * draw->destination.stride;
  }
}

/// Writes what `rank` receives, all of which is read first.
static void model_call(const struct draw draws[2], int rank, int32_t* array) {
  const struct draw* own = &draws[rank];
  const enum call call = own->call;
  const struct line written = call <= all_reduce ? own->source : own->destination;
  const int64_t start = call == reduce_scatter || call == all_to_all ? rank * own->shard : 0;
  for (int64_t i = 0; i < written.count; ++i) {
    const int64_t element = start + i % own->shard;
    const int32_t terms[] = {initial_value(0, at(draws[0].source, element)),
                             initial_value(1, at(draws[1].source, element))};
    const int64_t sender = call == broadcast  ? own->root
                           : call == exchange ? 1 - rank
                                              : i / own->shard;
    array[at(written, i)] =
        call == all_reduce || call == reduce_scatter ? terms[0] + terms[1] : terms[sender];
  }
}

struct held_view {
  dtpack_view* view;
  void* indices;
};

static struct held_view hold_view(const struct test_memory* memory, const struct draw* draw,
                                  struct line line, int32_t* array) {
  struct held_view held = {NULL, NULL};
  const dtpack_type* type =
      dtpack_basic_type(draw->mistake == other_type ? DTPACK_FLOAT32 : DTPACK_INT32);
  OK(dtpack_view_tensor(array + line.first, type, 1, &line.count, &line.stride, NULL, &held.view));
  if (!line.has_indices) return held;

  const size_t size = (size_t)line.count * sizeof(int32_t);
  int32_t* backwards = malloc(size);
  for (int64_t i = 0; i < line.count; ++i) backwards[i] = (int32_t)(line.count - 1 - i);
  if (draw->mistake == bad_index) backwards[line.count / 2] = (int32_t)line.count;
  held.indices = memory->allocate(size);
  memory->copy(backwards, held.indices, size);
  free(backwards);
  dtpack_view* whole = held.view;
  dtpack_view* indices = NULL;
  OK(dtpack_view_create(held.indices, INT32, line.count, NULL, &indices));
  OK(dtpack_view_indexed(whole, indices, 0, NULL, &held.view));
  dtpack_view_free(indices);
  dtpack_view_free(whole);
  return held;
}

static dtpack_error_code run_exchange(const dtpack_comm* comm, const struct draw* draw, int peer,
                                      const struct held_view views[2], int32_t* array) {
  dtpack_type* sent = NULL;
  dtpack_type* received = NULL;
  dtpack_exchange* made = NULL;
  OK(dtpack_view_type(views[0].view, &sent));
  OK(dtpack_view_type(views[1].view, &received));
  dtpack_error_code code = dtpack_exchange_create(
      comm, 1, &(dtpack_region){peer, sent, 0}, 1,
      &(dtpack_region){peer, received, 4 * draw->destination.first}, NULL, &made);
  if (code == DTPACK_SUCCESS) code = dtpack_exchange_start(made, 1, NULL, (void*[]){array}, NULL);
  if (code == DTPACK_SUCCESS) code = dtpack_exchange_wait(made);
  dtpack_exchange_free(made);
  dtpack_type_free(sent);
  dtpack_type_free(received);
  return code;
}

static dtpack_error_code run_collective(const dtpack_comm* comm, const struct draw* draw,
                                        const struct held_view views[2], bool checked) {
  const dtpack_view* source = draw->mistake == null_view ? NULL : views[0].view;
  const dtpack_view* destination = views[1].view;
  const dtpack_shards shards = {.dimension = draw->mistake == bad_dimension ? 1 : 0};
  const dtpack_collective_options* moving =
      DTPACK_OPTIONS(dtpack_collective_options, .checked = checked);
  const dtpack_reduce_options* reducing = DTPACK_OPTIONS(dtpack_reduce_options, .checked = checked);
  switch (draw->call) {
    case broadcast:
      return dtpack_broadcast(comm, source, draw->root, moving);
    case all_reduce:
      return dtpack_all_reduce(comm, source, draw->op, reducing);
    case reduce_scatter:
      return dtpack_reduce_scatter(comm, source, destination, draw->op, &shards, reducing);
    case all_gather:
      return dtpack_all_gather(comm, source, destination, &shards, moving);
    default:
      return dtpack_all_to_all(comm, source, destination, &shards, &shards, moving);
  }
}

/// Says whether the call was refused.
static bool check_job(const dtpack_comm* comm, const struct test_memory* memory, int rank) {
  struct draw draws[2];
  draw_job(draws, memory->is_on_gpu);
  const struct draw* own = &draws[rank];
  const size_t size = (size_t)own->length * sizeof(int32_t);
  int32_t* expected = malloc(size);
  int32_t* actual = malloc(size);
  int32_t* array = memory->allocate(size);
  for (int64_t i = 0; i < own->length; ++i) expected[i] = initial_value(rank, i);
  memory->copy(expected, array, size);

  const struct held_view views[] = {hold_view(memory, own, own->source, array),
                                    hold_view(memory, own, own->destination, array)};
  // Unless it is checked, a kernel reports a bad index only later, and NCCL a mismatch.
  const dtpack_error_code code = own->call == exchange
                                     ? run_exchange(comm, own, 1 - rank, views, array)
                                     : run_collective(comm, own, views, memory->is_on_gpu);
  const bool is_refused = code != DTPACK_SUCCESS;
  int codes[2];
  MPI_Allgather(&(int){(int)code}, 1, MPI_INT, codes, 1, MPI_INT, MPI_COMM_WORLD);
  CHECK(codes[0] == codes[1]);
  const enum mistake mistake = draws[draws[0].mistake == no_mistake].mistake;
  if (mistake == near_views) {
    CHECK(!is_refused || code == DTPACK_ERROR_OVERLAP);
  } else {
    CHECK(is_refused == (mistake != no_mistake));
  }
  if (!is_refused && (mistake == no_mistake || mistake == near_views))
    model_call(draws, rank, expected);
  memory->copy(array, actual, size);
  CHECK(same_bytes(actual, expected, size));

  for (int i = 0; i < 2; ++i) {
    dtpack_view_free(views[i].view);
    memory->release(views[i].indices);
  }
  memory->release(array);
  free(actual);
  free(expected);
  return is_refused;
}

static int number_from(const char* variable, int otherwise) {
  const char* text = getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return text != NULL ? (int)strtol(text, NULL, 10) : otherwise;
}

void check_collective_mistakes(const dtpack_comm* comm, const struct test_memory* memory,
                               int calls) {
  const int first = number_from("DTPACK_TEST_SEED", 0);
  const int count = number_from("DTPACK_TEST_MISTAKES", calls);
  int rank = 0;
  int refused = 0;
  OK(dtpack_comm_rank(comm, &rank));
  for (int seed = first; seed < first + count; ++seed) {
    const int failures = failed_checks();
    state = (uint64_t)seed * 0x9e3779b97f4a7c15U;
    refused += check_job(comm, memory, rank);
    if (failed_checks() > failures) fprintf(stderr, "DTPACK_TEST_SEED=%d\n", seed);
  }
  CHECK(count < 50 || (refused >= count / 4 && refused <= count - count / 4));
}
