#include "c/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { max_handles = 64 };

static int failures;
static dtpack_type* types[max_handles];
static dtpack_view* views[max_handles];
static int type_count;
static int view_count;

void check(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  ++failures;
  fprintf(stderr, "%s:%d: %s\n", file, line, condition);
}

void check_code(dtpack_error_code actual, dtpack_error_code expected, const char* phrase,
                const char* file, int line) {
  if (actual == expected && strstr(dtpack_last_error(), phrase) != NULL) return;
  ++failures;
  fprintf(stderr, "%s:%d: expected %d \"%s\", got %d \"%s\"\n", file, line, expected, phrase,
          actual, dtpack_last_error());
}

void run_test(void (*test)(void), const char* name) {
  const int before = failures;
  test();
  while (type_count > 0) dtpack_type_free(types[--type_count]);
  while (view_count > 0) dtpack_view_free(views[--view_count]);
  printf("[ %s ] C.%s\n", failures == before ? "      OK" : " FAILED ", name);
  fflush(stdout);
}

int failed_checks(void) { return failures; }

bool same_bytes(const void* actual, const void* expected, size_t size) {
  return memcmp(actual, expected, size) == 0;
}

bool take_text(char* text, const char* phrase) {
  const bool found = strstr(text, phrase) != NULL;
  if (!found) fprintf(stderr, "the text is: %s\n", text);
  free(text);
  return found;
}

const dtpack_type* type_of(const char* text) {
  if (type_count == max_handles) abort();
  OK(dtpack_type_parse(text, &types[type_count]));
  return types[type_count++];
}

const dtpack_view* view_of(void* data, const char* type, int64_t count) {
  if (view_count == max_handles) abort();
  OK(dtpack_view_create(data, type_of(type), count, NULL, &views[view_count]));
  return views[view_count++];
}
