#include "stats.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { max_functions = 128 };

typedef struct {
  char function[64];
  long expected;
  long handled;
} Tally;

static Tally tallies[max_functions];

static Tally* tally_of(const char* function) {
  for (Tally* tally = tallies; tally < tallies + max_functions; ++tally) {
    if (tally->function[0] == '\0')
      snprintf(tally->function, sizeof tally->function, "%s", function);
    if (strcmp(tally->function, function) == 0) return tally;
  }
  abort();
}

void expect_handled(const char* function) { ++tally_of(function)->expected; }

static long number_after(const char* key, const char* line) {
  const char* found = strstr(line, key);
  return found ? strtol(found + strlen(key), NULL, 10) : 0;
}

// Which of MPI_X, MPI_X_c and MPIX_X a binding calls is its own affair, so they share a tally.
static void read_function_line(const char* line) {
  char function[64];
  if (sscanf(line, "dtpack: call=%*[MPIX]_%63s", function) != 1) return;
  char* suffix = strrchr(function, '_');
  if (suffix && strcmp(suffix, "_c") == 0) *suffix = '\0';
  tally_of(function)->handled += number_after(" handled_calls=", line);
}

static FILE* standard_error_of(void (*function)(void)) {
  FILE* file = tmpfile();
  const int original = dup(STDERR_FILENO);
  if (!file || original < 0 || dup2(fileno(file), STDERR_FILENO) < 0) abort();
  function();
  if (dup2(original, STDERR_FILENO) < 0 || fseek(file, 0, SEEK_SET) != 0) abort();
  close(original);
  return file;
}

static bool agree(const char* what, long handled, long expected) {
  if (handled != expected) fprintf(stderr, "%s: %ld handled, not %ld\n", what, handled, expected);
  return handled == expected;
}

static bool is_set(const char* variable) {
  const char* value = getenv(variable);
  return value && strcmp(value, "1") == 0;
}

bool finalize_and_check_stats(void (*finalize)(void)) {
  if (!is_set("DTPACK_STATS") || !is_set("DTPACK_FORCE")) {
    finalize();
    return true;
  }

  FILE* lines = standard_error_of(finalize);
  long handled = 0;
  for (char line[1024]; fgets(line, sizeof line, lines);) {
    fputs(line, stderr);
    handled += number_after("dtpack: handled=", line);
    read_function_line(line);
  }
  fclose(lines);

  bool passed = true;
  long expected = 0;
  for (const Tally* tally = tallies; tally < tallies + max_functions; ++tally) {
    passed = agree(tally->function, tally->handled, tally->expected) && passed;
    expected += tally->expected;
  }
  return agree("All calls", handled, expected) && passed;
}
