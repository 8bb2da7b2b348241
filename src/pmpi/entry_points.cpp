#include "pmpi/entry_points.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

namespace dtpack::pmpi {
namespace {

/// Some code of a loaded library or program.
struct Segment {
  std::uintptr_t begin = 0;
  std::uintptr_t size = 0;
  bool is_fortran = false;

  [[nodiscard]] bool holds(std::uintptr_t address) const { return address - begin < size; }
};

bool names_fortran_bindings(std::string_view path) {
  constexpr std::array libraries{"libmpi_mpifh", "libmpi_usempi", "libmpifort", "libmpichfort"};
  const std::string_view file = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(libraries, [&](const char* name) { return file.starts_with(name); });
}

/// Empty for code that no file holds.
Segment segment_at(std::uintptr_t address) {
  Segment found{.begin = address};
  const auto search = [](dl_phdr_info* object, std::size_t /*size*/, void* state) {
    Segment& sought = *static_cast<Segment*>(state);
    for (const auto& header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      const Segment segment{object->dlpi_addr + header.p_vaddr, header.p_memsz};
      if (header.p_type != PT_LOAD || !segment.holds(sought.begin)) continue;
      sought = {segment.begin, segment.size, names_fortran_bindings(object->dlpi_name)};
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(search, &found);
  return found;
}

/// The segments that have called a PMPI_ name. They are looked up then, since a program may load
/// Fortran code at any time.
struct Caller {
  Segment segment;
  std::atomic<bool> is_known = false;
};
constinit std::array<Caller, 64> callers;
constinit std::atomic<std::size_t> callers_taken = 0;

[[gnu::noinline]] bool is_new_caller_fortran(std::uintptr_t address) {
  const Segment segment = segment_at(address);
  const std::size_t place = segment.size > 0 ? callers_taken++ : callers.size();
  if (place < callers.size()) {
    callers[place].segment = segment;
    callers[place].is_known.store(true, std::memory_order_release);
  }
  if (std::uintptr_t none = 0;
      segment.is_fortran && first_bindings_begin.compare_exchange_strong(none, segment.begin))
    first_bindings_size = segment.size;
  return segment.is_fortran;
}

}  // namespace

void* find_next(const char* symbol) {
  if (void* const address = dlsym(RTLD_NEXT, symbol)) return address;
  std::fprintf(stderr, "dtpack: no library after libdtpack_pmpi.so defines %s\n", symbol);
  std::abort();
}

bool search_fortran_bindings(const void* address) {
  const auto code = reinterpret_cast<std::uintptr_t>(address);
  for (const Caller& caller : callers) {
    if (!caller.is_known.load(std::memory_order_acquire)) break;
    if (caller.segment.holds(code)) return caller.segment.is_fortran;
  }
  return is_new_caller_fortran(code);
}

}  // namespace dtpack::pmpi
