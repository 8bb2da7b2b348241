#include "bench/pmpi/mpi_calls.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

namespace dtpack::bench {
namespace {

void* found(void* result) {
  if (result != nullptr) return result;
  std::fprintf(stderr, "%s\n", dlerror());
  std::exit(1);
}

/// What the interposer lacks is found in MPI, on which it depends.
void* find_in_interposer(const char* symbol) {
  const char* const chosen = std::getenv("DTPACK_INTERPOSER");
  static void* const library =
      found(dlopen(chosen != nullptr ? chosen : DTPACK_INTERPOSER, RTLD_NOW | RTLD_LOCAL));
  return found(dlsym(library, symbol));
}

void* find_in_mpi(const char* symbol) { return found(dlsym(RTLD_DEFAULT, symbol)); }

}  // namespace

const MpiCalls& interposed_calls() {
  static const MpiCalls calls{"pmpi", find_in_interposer};
  return calls;
}

const MpiCalls& native_calls() {
  static const MpiCalls calls{"MPI", find_in_mpi};
  return calls;
}

}  // namespace dtpack::bench
