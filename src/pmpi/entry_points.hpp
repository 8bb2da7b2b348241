// How a program's call reaches the interposer, and how it goes on to MPI.
//
// C calls a function as MPI_X. MPI's Fortran bindings convert their arguments, and then call either
// that or PMPI_X. So the interposer defines both names, and needs no Fortran of its own.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "pmpi/parameters.hpp"

// Open MPI 5 has much of MPI 4, but calls itself 3.1. Before it, persistent collectives were MPIX_.
#if MPI_VERSION >= 4 || (defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5)
#define DTPACK_HAS_MPI_4_CALLS 1
#else
#define DTPACK_HAS_MPI_4_CALLS 0
#endif

namespace dtpack::pmpi {

/// One of MPI's own functions.
template <class... Parameters>
struct MpiFunction {
  int operator()(Parameters... arguments) const { return address(arguments...); }

  const char* name;
  int (*address)(Parameters...);
};

/// The definition of `symbol` that follows the interposer's. Without one, the process ends.
[[nodiscard]] void* find_next(const char* symbol);

template <std::size_t Size>
struct Symbol {
  consteval Symbol(const char (&literal)[Size]) { std::copy_n(literal, Size, text.begin()); }
  std::array<char, Size> text{};
};

template <Symbol symbol, class Function>
struct Next;

/// MPI's definition of a PMPI_ symbol, which is looked up at its first call.
template <Symbol symbol, class... Parameters>
struct Next<symbol, int(Parameters...)> {
  using Address = int (*)(Parameters...);

  static MpiFunction<Parameters...> get() {
    return {&symbol.text[1], address.load(std::memory_order_relaxed)};
  }
  static int find_and_call(Parameters... arguments) {
    address = reinterpret_cast<Address>(find_next(symbol.text.data()));
    return get()(arguments...);
  }

  static inline constinit std::atomic<Address> address = find_and_call;
};

[[nodiscard, gnu::cold]] bool search_fortran_bindings(const void* address);

/// The first code of the Fortran bindings that has called. Most programs have no other.
inline constinit std::atomic<std::uintptr_t> first_bindings_begin = 0;
inline constinit std::atomic<std::uintptr_t> first_bindings_size = 0;

/// Whether the code at `address` belongs to MPI's Fortran bindings.
[[nodiscard]] inline bool is_in_fortran_bindings(const void* address) {
  const std::uintptr_t size = first_bindings_size.load(std::memory_order_acquire);
  return reinterpret_cast<std::uintptr_t>(address) - first_bindings_begin < size ||
         search_fortran_bindings(address);
}

}  // namespace dtpack::pmpi

/// MPI's own `f`. Within the interposer, this is how to call a function that it defines.
#define DTPACK_MPI(f) ::dtpack::pmpi::Next<"P" #f, decltype(P##f)>::get()

// These define a function `f` of `n` parameters. It calls a handler, which is the last argument
// here, with MPI's own `f` and then its arguments.

/// PMPI_X still bypasses the interposer, unless Fortran calls it. So MPI's calls to itself are left
/// alone, and so are those of a profiler.
#define DTPACK_INTERCEPT(f, n, ...)                                                              \
  int f(DTPACK_PARAMETERS(f, n)) { return __VA_ARGS__(DTPACK_MPI(f), DTPACK_ARGUMENTS(n)); }     \
  int P##f(DTPACK_PARAMETERS(f, n)) {                                                            \
    const bool is_fortran = ::dtpack::pmpi::is_in_fortran_bindings(__builtin_return_address(0)); \
    return is_fortran ? f(DTPACK_ARGUMENTS(n)) : DTPACK_MPI(f)(DTPACK_ARGUMENTS(n));             \
  }

/// For a call that must never bypass it, since it uses or ends what the interposer keeps track of.
#define DTPACK_INTERCEPT_ALWAYS(f, n, ...)                                                   \
  int f(DTPACK_PARAMETERS(f, n)) { return __VA_ARGS__(DTPACK_MPI(f), DTPACK_ARGUMENTS(n)); } \
  [[gnu::alias(#f)]] int P##f(DTPACK_PARAMETERS(f, n));

/// DTPACK_INTERCEPT for `f`, and for its large-count form where MPI has those.
#if MPI_VERSION >= 4
#define DTPACK_INTERCEPT_COUNTED(f, n, ...) \
  DTPACK_INTERCEPT(f, n, __VA_ARGS__) DTPACK_INTERCEPT(f##_c, n, __VA_ARGS__)
#else
#define DTPACK_INTERCEPT_COUNTED DTPACK_INTERCEPT
#endif
