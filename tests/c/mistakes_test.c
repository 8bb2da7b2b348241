// Random slices and indices into one array, many of them mistaken. A move must give the result of
// reading all before writing any, or be refused for a real mistake and write nothing.
// DTPACK_TEST_SEED and DTPACK_TEST_MISTAKES choose other cases, and more.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "c/check.h"
#include "c/suites.h"

enum { max_count = 1100, max_views = 6, array_length = 3 * max_count * (max_views + 1) };

typedef struct part {
  dtpack_view* view;
  bool is_indexed;
  bool has_bad_index;
  int64_t places[max_count * max_views];  ///< -1 for a bad index.
  int64_t count;
} part;

static int32_t* array;  ///< Room for each view's indices follows it.
static dtpack_stream move_stream;
static uint64_t state;
static part parts[max_views + 1];

static int64_t between(int64_t low, int64_t high) {
  state = state * 6364136223846793005U + 1442695040888963407U;
  return low + (int64_t)((state >> 33) % (uint64_t)(high - low + 1));
}

static bool one_in(int64_t cases) { return between(1, cases) == 1; }

static void make_slice(part* made, int64_t first, int64_t count, int64_t step) {
  made->is_indexed = made->has_bad_index = false;
  made->count = count;
  for (int64_t i = 0; i < count; ++i) made->places[i] = first + i * step;
  OK(dtpack_view_tensor(array + first, INT32, 1, &count, &step, NULL, &made->view));
}

/// Each view has its own stretch of the array, unless it strays into that of another.
static void make_part(int number, int views, int64_t count) {
  part* const made = &parts[number];
  const int64_t stretch = one_in(views + 1) ? between(0, views) : number;
  const int64_t first = stretch * 3 * count + between(0, count - 1);
  if (one_in(2)) {
    make_slice(made, first, count, one_in(8 * views) ? 0 : between(1, 2));
    return;
  }
  make_slice(made, first, count, 2);
  int32_t* const indices = array + array_length + number * max_count;
  // A kernel may keep any of the elements with one index, so these differ.
  const int64_t rotation = between(0, count);
  for (int64_t i = 0; i < count; ++i) {
    indices[i] = (int32_t)((count - i + rotation) % count);
    made->places[i] = first + 2 * (int64_t)indices[i];
  }
  made->is_indexed = true;
  made->has_bad_index = one_in(8 * views);
  if (made->has_bad_index) {
    const int64_t slot = between(0, count - 1);
    indices[slot] = one_in(2) ? -1 : (int32_t)count;
    made->places[slot] = -1;
  }
  dtpack_view* const whole = made->view;
  dtpack_view* list = NULL;
  OK(dtpack_view_create(indices, INT32, count, NULL, &list));
  OK(dtpack_view_indexed(whole, list, 0, NULL, &made->view));
  dtpack_view_free(list);
  dtpack_view_free(whole);
}

static dtpack_error_code unpack_into(int views, const dtpack_move_options* options) {
  const dtpack_view* list[max_views];
  for (int i = 0; i < views; ++i) list[i] = parts[i + 1].view;
  if (one_in(2)) return dtpack_unpack_list(parts[0].view, views, list, options, NULL);
  dtpack_batch* batch = NULL;
  OK(dtpack_batch_create(views, list, &batch));
  const dtpack_error_code code = dtpack_unpack_batch(parts[0].view, batch, NULL, options, NULL);
  dtpack_batch_free(batch);
  return code;
}

/// Among the views without indices, of which the first is the source.
static bool views_overlap(int views) {
  static bool is_written[array_length];
  memset(is_written, 0, sizeof is_written);
  for (int number = views; number >= 0; --number) {
    for (int64_t i = 0; i < parts[number].count && !parts[number].is_indexed; ++i) {
      if (is_written[parts[number].places[i]]) return true;
      is_written[parts[number].places[i]] = number > 0;
    }
  }
  return false;
}

/// Element `i` of the array holds `i + 1` before the move.
static void apply(int views, dtpack_op op, int32_t* expected) {
  const int64_t* from = parts[0].places;
  for (int number = 1; number <= views; ++number) {
    for (int64_t i = 0; i < parts[number].count; ++i, ++from) {
      const int64_t to = parts[number].places[i];
      if (to >= 0) expected[to] = (int32_t)(*from + 1) + (op == DTPACK_OP_SUM ? expected[to] : 0);
    }
  }
}

/// Says whether the move was taken.
static bool try_one(void) {
  static int32_t expected[array_length];
  for (int32_t i = 0; i < array_length; ++i) array[i] = expected[i] = i + 1;
  const bool copies = one_in(2);
  const int views = copies ? 1 : (int)between(1, max_views);
  const int64_t count = one_in(4) ? between(1000, max_count) : between(1, 40);
  const dtpack_op op = one_in(2) ? DTPACK_OP_SUM : DTPACK_OP_REPLACE;
  if (copies) {
    make_part(0, views, count);
  } else {
    const int64_t last = array_length - views * count;
    make_slice(&parts[0], one_in(3) ? between(0, 2 * count * views) : last, views * count, 1);
  }
  bool has_bad_index = parts[0].has_bad_index;
  for (int number = 1; number <= views; ++number) {
    make_part(number, views, count);
    has_bad_index = has_bad_index || parts[number].has_bad_index;
  }
  const dtpack_move_options* const options =
      DTPACK_OPTIONS(dtpack_move_options, .stream = move_stream, .op = op);
  const dtpack_error_code code = copies
                                     ? dtpack_accumulate(parts[0].view, parts[1].view, op, options)
                                     : unpack_into(views, options);
  // The host refuses a bad index. A kernel passes over it, and reports it afterwards.
  const bool is_reported = code == DTPACK_SUCCESS && has_bad_index;
  CHECK(dtpack_synchronize(move_stream) ==
        (is_reported ? DTPACK_ERROR_OUT_OF_RANGE : DTPACK_SUCCESS));
  if (code == DTPACK_SUCCESS) {
    apply(views, op, expected);
  } else if (code == DTPACK_ERROR_OVERLAP) {
    CHECK(views_overlap(views));
  } else {
    CHECK(code == DTPACK_ERROR_OUT_OF_RANGE && has_bad_index && move_stream == NULL);
  }
  CHECK(same_bytes(array, expected, sizeof expected));
  for (int number = 0; number <= views; ++number) dtpack_view_free(parts[number].view);
  return code == DTPACK_SUCCESS;
}

static unsigned long setting(const char* name, unsigned long fallback) {
  const char* const text = getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text != NULL ? strtoul(text, NULL, 10) : fallback;
}

static void mistakes_are_right_or_refused(void) {
  const unsigned long usual_count = 500;
  const unsigned long first = setting("DTPACK_TEST_SEED", 0);
  const unsigned long count = setting("DTPACK_TEST_MISTAKES", usual_count);
  const int failures = failed_checks();
  unsigned long taken = 0;
  for (unsigned long seed = first; seed < first + count; ++seed) {
    state = seed * 0x9E3779B97F4A7C15U;
    taken += try_one() ? 1 : 0;
    if (failed_checks() == failures) continue;
    fprintf(stderr, "DTPACK_TEST_SEED=%lu\n", seed);
    return;
  }
  CHECK(count < usual_count || (taken > count / 8 && count - taken > count / 8));
}

void test_mistakes(void* (*allocate)(size_t), void (*release)(void*), dtpack_stream stream) {
  array = allocate((array_length + (max_views + 1) * max_count) * sizeof *array);
  move_stream = stream;
  RUN(mistakes_are_right_or_refused);
  release(array);
}
