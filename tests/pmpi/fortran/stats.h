// Compares what the interposer says that it has handled with what the tests expect of it.
#ifndef DTPACK_TESTS_PMPI_FORTRAN_STATS_H
#define DTPACK_TESTS_PMPI_FORTRAN_STATS_H

#include <stdbool.h>

// Notes one more call to `function`, named as in "Isend", that the interposer must handle.
void expect_handled(const char* function);

// Calls `finalize`, and tells whether the lines that it printed count exactly the expected calls.
// Unless DTPACK_STATS and DTPACK_FORCE are both 1, there is nothing to compare and it gives true.
bool finalize_and_check_stats(void (*finalize)(void));

#endif
