// Without a GPU, the most that can be run: a call that reaches the NCCL layer, and is refused
// there.
#include <dtpack/dtpack.h>
#include <stdio.h>

int main(void) {
  dtpack_comm* comm = NULL;
  if (dtpack_comm_from_nccl(NULL, &comm) != DTPACK_ERROR_INVALID_ARGUMENT) return 1;
  puts(dtpack_last_error());
}
