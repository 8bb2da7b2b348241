#include "pmpi/import.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <mutex>
#include <string_view>
#include <unordered_set>

#include "base/process_wide.hpp"
#include "device/runtime.hpp"
#include "dtpack/mpi.hpp"
#include "move/check.hpp"
#include "mpi/datatype/contents.hpp"

namespace dtpack::pmpi {
namespace {

using detail::Node;
using detail::node_of;

/// Whether no level is empty or has a negative extent. The MPIs contradict themselves on those.
bool is_unambiguous(const Type& type, std::unordered_set<const Node*>& seen) {
  const Node& node = node_of(type);
  if (!seen.insert(&node).second) return true;
  if (type.size() == 0 || type.extent() < 0) return false;
  if (node.array) return is_unambiguous(node.array->element, seen);
  return std::ranges::all_of(node.members,
                             [&](const Type& member) { return is_unambiguous(member, seen); });
}

Outcome examine(MPI_Datatype datatype, Import& import) {
  const Type& type = import.type = from_mpi(datatype);
  std::unordered_set<const Node*> seen;
  if (!is_unambiguous(type, seen)) return Outcome::ambiguous_type;
  // This compiles the plan, which must not fail once a message has been taken.
  import.profile = Profile(type);
  if (device::all_memory_is_host() && !settings().force) {
    for (int kind = 0; std::int64_t& count : import.max_passed_counts)
      count = max_count_without_gain(import.profile, static_cast<CallKind>(kind++));
  }
  static_cast<void>(detail::overlaps_itself(node_of(type)));
  // With a GPU, a base pointer away from the data must be looked at in each call.
  const bool mpi_reaches_all_memory =
      device_count() == 0 || (mpi_takes_device_memory() && type.true_lb() == 0);
  return import.profile.is_dense && mpi_reaches_all_memory && !settings().force ? Outcome::dense
                                                                                : Outcome::handled;
}

/// An outcome lasts as long as the datatype. So a failure that may pass is thrown where there is a
/// GPU, whose memory MPI may not take.
Outcome examine_or_leave_to_mpi(MPI_Datatype datatype, Import& import) {
  try {
    return examine(datatype, import);
  } catch (const Error& error) {
    const bool may_pass = error.code() == ErrorCode::mpi || error.code() == ErrorCode::cuda ||
                          error.code() == ErrorCode::out_of_memory;
    if (may_pass && device_count() > 0) throw;
    return outcome_of(error);
  } catch (const std::bad_alloc&) {
    if (device_count() > 0) throw;
    return Outcome::unsupported;
  }
}

constexpr std::int64_t max_recipe_length = 64;

/// Says whether the recipe is still short enough.
bool append_recipe(MPI_Datatype datatype, Recipe& recipe) {
  const std::int64_t arguments = mpi::count_arguments(datatype);
  if (arguments == 0) {
    recipe.insert(recipe.end(), {MPI_COMBINER_NAMED, std::int64_t{PMPI_Type_c2f(datatype)}});
    return true;
  }
  if (std::ssize(recipe) + arguments > max_recipe_length) return false;
  const mpi::Contents contents = mpi::contents_of(datatype);
  recipe.push_back(contents.combiner);
  recipe.insert(recipe.end(), contents.numbers.begin(), contents.numbers.end());
  return std::ranges::all_of(contents.datatypes,
                             [&](MPI_Datatype member) { return append_recipe(member, recipe); });
}

/// Each recipe has one place, and takes it from whichever had it before.
struct Histories {
  struct Place {
    Recipe recipe;
    History history;
  };

  std::mutex mutex;
  std::array<Place, 1024> places;
};

}  // namespace

std::shared_ptr<const Import> make_import(MPI_Datatype datatype) {
  auto import = std::make_shared<Import>();
  import->outcome = examine_or_leave_to_mpi(datatype, *import);
  return import;
}

Recipe recipe_of(MPI_Datatype datatype) {
  Recipe recipe;
  recipe.reserve(max_recipe_length);
  if (!append_recipe(datatype, recipe)) recipe.clear();
  return recipe;
}

History add_to_history(const Recipe& recipe, const History& more) {
  auto& [mutex, places] = detail::process_wide<Histories>();
  const std::string_view bytes(reinterpret_cast<const char*>(recipe.data()),
                               recipe.size() * sizeof(recipe[0]));
  auto& [known, history] = places[std::hash<std::string_view>()(bytes) % places.size()];
  History forgotten;  // Outlives the lock, since a type's end may call CUDA.
  const std::lock_guard lock(mutex);
  if (known != recipe) {
    std::swap(history, forgotten);
    known = recipe;
  }
  history.work += more.work;
  if (!history.import) history.import = more.import;
  return history;
}

}  // namespace dtpack::pmpi

/// The linker sends dtpack's own calls here. Importing and exporting would set the handlers of
/// the world and of self aside for a moment, which the program's other threads could notice.
extern "C" int __wrap_MPI_Comm_set_errhandler(MPI_Comm /*comm*/, MPI_Errhandler /*handler*/) {
  return MPI_SUCCESS;
}
