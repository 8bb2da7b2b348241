// The start of MPI, where the interposer checks that it was built for this one, and the end.
#include <dlfcn.h>
#include <link.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/quietly.hpp"
#include "mpi/lifetime.hpp"
#include "pmpi/datatypes.hpp"
#include "pmpi/entry_points.hpp"
#include "pmpi/requests.hpp"

#define DTPACK_TEXT_OF(number) #number
#define DTPACK_TEXT(macro) DTPACK_TEXT_OF(macro)

namespace dtpack::pmpi {
namespace {

#if defined(OPEN_MPI)
constexpr const char* built_for = "Open MPI " DTPACK_TEXT(OMPI_MAJOR_VERSION);
#elif defined(MPICH_VERSION)
constexpr const char* built_for = "MPICH " MPICH_VERSION;
#else
constexpr const char* built_for = "another MPI";
#endif

/// The files of the process that are an MPI library.
std::set<std::string> loaded_mpis() {
  std::vector<const char*> files;
  const auto note = [](dl_phdr_info* object, std::size_t /*size*/, void* list) {
    const auto add = [&] { static_cast<decltype(files)*>(list)->push_back(object->dlpi_name); };
    return detail::quietly(add) ? 0 : 1;
  };
  dl_iterate_phdr(note, &files);
  std::set<std::string> mpis;
  for (const char* file : files) {
    void* const library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    Dl_info found{};
    if (dladdr(dlsym(library, "PMPI_Get_library_version"), &found) != 0)
      mpis.insert(found.dli_fname);
    dlclose(library);
  }
  return mpis;
}

/// The interposer loads the MPI that it was built for, so a program of another has two. Their
/// handles differ, and no call could even be passed on.
void require_one_mpi() {
  const std::set<std::string> mpis = loaded_mpis();
  if (mpis.size() < 2) return;
  std::fprintf(stderr,
               "dtpack: libdtpack_pmpi.so was built for %s, but this program uses another MPI; "
               "both %s and %s are loaded. Build dtpack with the program's MPI, or do not preload "
               "it.\n",
               built_for, mpis.begin()->c_str(), mpis.rbegin()->c_str());
  std::exit(EXIT_FAILURE);
}

/// Open MPI's releases share one library name and one ABI, but not their faults, which dtpack must
/// know to be right.
void pass_all_to_other_release() {
#ifdef OPEN_MPI
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  PMPI_Get_library_version(text.data(), &length);
  const std::string_view version(text.data());
  if (!version.starts_with("Open MPI v") ||
      version.starts_with("Open MPI v" DTPACK_TEXT(OMPI_MAJOR_VERSION) "."))
    return;
  std::fprintf(stderr,
               "dtpack: libdtpack_pmpi.so was built for %s, but this program uses %s, so it "
               "handles no call. Build dtpack with the program's MPI.\n",
               built_for, std::string(version.substr(0, version.find(','))).c_str());
  stop_enrolling();
#endif
}

int initialize(auto mpi, auto... arguments) {
  detail::quietly([] {
    require_one_mpi();
    pass_all_to_other_release();
  });
  static_cast<void>(settings());
  const int code = mpi(arguments...);
  // Each session has a thread level of its own.
  static std::atomic<int> starts = 0;
  expect_one_thread(++starts == 1 && !mpi::may_have_other_threads());
  return code;
}

}  // namespace
}  // namespace dtpack::pmpi

DTPACK_INTERCEPT_ALWAYS(MPI_Init, 2, dtpack::pmpi::initialize)
DTPACK_INTERCEPT_ALWAYS(MPI_Init_thread, 4, dtpack::pmpi::initialize)
#if DTPACK_HAS_MPI_4_CALLS
DTPACK_INTERCEPT_ALWAYS(MPI_Session_init, 3, dtpack::pmpi::initialize)
#endif

int MPI_Finalize() {
  using namespace dtpack::pmpi;
  if (!dtpack::mpi::is_running()) return DTPACK_MPI(MPI_Finalize)();
  Orphans::abandon();
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  // The program's own callbacks may still communicate in here.
  const int code = DTPACK_MPI(MPI_Finalize)();
  if (settings().stats) dtpack::detail::quietly([&] { print_stats(rank); });
  return code;
}
[[gnu::alias("MPI_Finalize")]] int PMPI_Finalize();
