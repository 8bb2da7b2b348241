#include <stdlib.h>

#include "c/check.h"
#include "c/suites.h"

int main(void) {
  test_types();
  test_inspection();
  test_moves();
  test_mistakes(malloc, free, NULL);
  test_boundary();
  return failed_checks() != 0;
}
