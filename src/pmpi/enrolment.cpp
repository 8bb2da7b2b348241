#include "pmpi/enrolment.hpp"

#include <algorithm>
#include <utility>

#include "base/quietly.hpp"
#include "mpi/datatype/contents.hpp"
#include "pmpi/failures.hpp"
#include "pmpi/staging.hpp"

namespace dtpack::pmpi {
namespace {

bool begins_on_device(const Buffer& buffer) {
  MPI_Count first = 0;
  MPI_Count length = 0;
  require_success(PMPI_Type_get_true_extent_x(buffer.datatype, &first, &length));
  return buffer.count > 0 && is_on_device(moved(buffer.address, first));
}

}  // namespace

[[gnu::noinline]] void Enrolment::end() {
  import_.store(nullptr, std::memory_order_relaxed);
  owner_.reset();
}

[[gnu::noinline]] void Enrolment::use(const Buffer& buffer) {
  // MPI may not take a device's memory at all, and is very slow at its gaps if it does.
  if (settings().force || (!device::all_memory_is_host() && begins_on_device(buffer))) {
    import_now(buffer.datatype);
    return;
  }
  if (device::all_memory_is_host()) may_skip_checks_.store(true, std::memory_order_relaxed);
  const std::int64_t before = work_.load(std::memory_order_relaxed);
  const std::int64_t enough = work_to_import_unkept / std::max<std::int64_t>(size_, 1) + 1;
  add(std::clamp<std::int64_t>(buffer.count, 0, enough));
  // If this fails, MPI takes the call, and a later one tries again.
  detail::quietly([&] {
    if (is_worth_importing(buffer.datatype, before)) import_now(buffer.datatype);
  });
}

bool Enrolment::is_worth_importing(MPI_Datatype datatype, std::int64_t work_before) {
  const std::int64_t work = work_.load(std::memory_order_relaxed);
  if (work >= work_to_import && uses_.load(std::memory_order_relaxed) >= uses_of_a_kept_type)
    return true;
  if (work_before >= work_to_read_recipe || work < work_to_read_recipe) return false;
  const Recipe recipe = recipe_of(datatype);
  if (recipe.empty()) return false;
  History history = add_to_history(recipe, {.work = work});
  if (!history.import) return history.work >= work_to_import_unkept;
  keep(std::move(history.import));
  return false;
}

[[gnu::noinline]] const Import& Enrolment::import_now(MPI_Datatype datatype) {
  // Committing checks neither, since most types never get here.
  if (!mpi::is_running() || !mpi::is_derived(datatype))
    return keep(std::make_shared<const Import>(Import{Outcome::predefined}));
  const Recipe recipe = recipe_of(datatype);
  if (recipe.empty()) return keep(make_import(datatype));
  History history = add_to_history(recipe, {});
  if (!history.import) {
    history.import = make_import(datatype);
    // That may be for lack of memory, which passes.
    if (history.import->outcome != Outcome::unsupported)
      add_to_history(recipe, {.import = history.import});
  }
  return keep(std::move(history.import));
}

const Import& Enrolment::keep(std::shared_ptr<const Import> import) {
  const Import* other = nullptr;
  if (!import_.compare_exchange_strong(other, import.get())) return *other;
  return *(owner_ = std::move(import));
}

}  // namespace dtpack::pmpi
