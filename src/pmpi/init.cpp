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
/// know to be right. Says whether this is another.
bool pass_all_to_other_release() {
#ifdef OPEN_MPI
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  PMPI_Get_library_version(text.data(), &length);
  const std::string_view version(text.data());
  if (!version.starts_with("Open MPI v") ||
      version.starts_with("Open MPI v" DTPACK_TEXT(OMPI_MAJOR_VERSION) "."))
    return false;
  std::fprintf(stderr,
               "dtpack: libdtpack_pmpi.so was built for %s, but this program uses %s, so it "
               "handles no call. Build dtpack with the program's MPI.\n",
               built_for, std::string(version.substr(0, version.find(','))).c_str());
  stop_enrolling();
  return true;
#else
  return false;
#endif
}

/// A program that loads MPI only indirectly, as Fortran and Python do, gets the interposer's in
/// place of its own. Only the launcher then shows the mistake, but it may also be meant.
void warn_of_other_launcher() {
  const auto has = [](const char* variable) { return std::getenv(variable) != nullptr; };
  const bool is_open_mpi = has("OMPI_COMM_WORLD_SIZE");
#ifdef OPEN_MPI
  const bool is_other =
      is_open_mpi ? has("PRTE_LAUNCHED") != (OMPI_MAJOR_VERSION >= 5) : has("HYDI_CONTROL_FD");
#else
  const bool is_other = is_open_mpi;
#endif
  if (!is_other) return;
  const char* const open_mpi = has("PRTE_LAUNCHED") ? "Open MPI 5" : "Open MPI 4";
  std::fprintf(stderr,
               "dtpack: libdtpack_pmpi.so was built for %s and has loaded that, but the job was "
               "started by the mpiexec of %s. Build dtpack with the program's MPI.\n",
               built_for, is_open_mpi ? open_mpi : "MPICH");
}

/// The calls of MPI_Init and MPI_Session_init that have succeeded, and have not been ended.
constinit std::atomic<int> live_starts = 0;

int initialize(auto mpi, auto... arguments) {
  [[maybe_unused]] static const bool is_checked = detail::quietly([] {
    require_one_mpi();
    if (!pass_all_to_other_release()) warn_of_other_launcher();
    static_cast<void>(settings());
  });
  const int code = mpi(arguments...);
  // Each session has a thread level of its own.
  if (code == MPI_SUCCESS) expect_one_thread(++live_starts == 1 && !mpi::may_have_other_threads());
  return code;
}

/// `end` ends the world or a session, in which this process has that rank.
int finalize(int rank, const auto& end) {
  const bool is_last = --live_starts <= 0;
  Orphans::abandon();
  // The program's own callbacks may still communicate in here.
  const int code = end();
  if (is_last) forget_all_datatypes();
  if (is_last && settings().stats) detail::quietly([&] { print_stats(rank); });
  return code;
}

int finalize_world(auto mpi) {
  if (!mpi::has_world()) return mpi();
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return finalize(rank, mpi);
}

#if DTPACK_HAS_MPI_4_CALLS

int initialize_session(auto mpi, auto... arguments) {
  const int code = initialize(mpi, arguments...);
  if (code == MPI_SUCCESS) mpi::begin_session_use();
  return code;
}

int finalize_session(auto mpi, MPI_Session* session) {
  if (session == nullptr || *session == MPI_SESSION_NULL) return mpi(session);
  int rank = 0;
  MPI_Group world = MPI_GROUP_NULL;
  if (settings().stats &&
      PMPI_Group_from_session_pset(*session, "mpi://WORLD", &world) == MPI_SUCCESS) {
    PMPI_Group_rank(world, &rank);
    PMPI_Group_free(&world);
  }
  return finalize(rank, [&] {
    mpi::end_session_use();
    return mpi(session);
  });
}

#endif

}  // namespace
}  // namespace dtpack::pmpi

DTPACK_INTERCEPT_ALWAYS(MPI_Init, 2, dtpack::pmpi::initialize)
DTPACK_INTERCEPT_ALWAYS(MPI_Init_thread, 4, dtpack::pmpi::initialize)
int MPI_Finalize() { return dtpack::pmpi::finalize_world(DTPACK_MPI(MPI_Finalize)); }
[[gnu::alias("MPI_Finalize")]] int PMPI_Finalize();
#if DTPACK_HAS_MPI_4_CALLS
DTPACK_INTERCEPT_ALWAYS(MPI_Session_init, 3, dtpack::pmpi::initialize_session)
DTPACK_INTERCEPT_ALWAYS(MPI_Session_finalize, 1, dtpack::pmpi::finalize_session)
#ifdef OPEN_MPI
// Open MPI 4 lacks these, and the interposer must load over it to say that it is the wrong one.
#pragma weak PMPI_Group_from_session_pset
#pragma weak ompi_mpi_instance_null
#endif
#endif
