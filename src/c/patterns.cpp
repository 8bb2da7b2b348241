#include "dtpack/c/patterns.h"

#include <string>
#include <vector>

#include "c/comm.hpp"
#include "dtpack/patterns.hpp"

namespace dt = dtpack;
using namespace dtpack::c;

namespace {

template <class Value, class Given>
std::vector<Value> vector_of(const Given* values, std::int64_t count, const char* name) {
  const std::span<const Given> list = list_of(values, count, name);
  return {list.begin(), list.end()};
}

/// An option's list. One that lacks its count is refused, since ignoring it would move other data.
template <class Value, class Given>
std::vector<Value> counted(const Given* values, std::int64_t count, const char* name,
                           const char* counter) {
  if (values != nullptr && count == 0)
    refuse(std::string(name) + " is set, but " + counter + " is 0");
  return vector_of<Value>(values, count, name);
}

dt::Box box_of(const dtpack_box& box) {
  return {value_of(box.view, "the view"),
          vector_of<std::int64_t>(box.origin, box.dimensions, "the origin"),
          box.array != nullptr ? box.array : ""};
}

dt::RedistributeOptions options_of(const dtpack_redistribute_options* given) {
  const dtpack_redistribute_options options = read_options(given, /*oldest_size=*/48);
  require_unset(options.reserved);
  dt::RedistributeOptions result{
      .op = op_of(options.op),
      .periods =
          counted<std::int64_t>(options.periods, options.period_count, "periods", "period_count"),
      .convert = options.convert != 0,
      .checked = options.checked != 0};
  if (options.max_scratch_bytes != 0) result.max_scratch_bytes = options.max_scratch_bytes;
  return result;
}

dt::HaloOptions options_of(const dtpack_halo_options* given) {
  const dtpack_halo_options options = read_options(given, /*oldest_size=*/80);
  require_unset(options.reserved);
  dt::HaloOptions result{
      .grid = counted<std::int64_t>(options.grid, options.grid_count, "grid", "grid_count"),
      .width = counted<std::int64_t>(options.width, options.width_count, "width", "width_count"),
      .periodic =
          counted<bool>(options.periodic, options.periodic_count, "periodic", "periodic_count"),
      .corners = options.corners == nullptr || *options.corners != 0,
      .checked = options.checked != 0};
  if (result.width.empty()) result.width = dt::HaloOptions().width;
  if (options.max_scratch_bytes != 0) result.max_scratch_bytes = options.max_scratch_bytes;
  return result;
}

}  // namespace

dtpack_error_code dtpack_redistribute(const dtpack_comm* comm, int64_t held_count,
                                      const dtpack_box* held, int64_t wanted_count,
                                      const dtpack_box* wanted,
                                      const dtpack_redistribute_options* options,
                                      dtpack_exchange** result) {
  return guarded([&] {
    const dt::Comm& ranks = value_of(comm, "comm");
    std::vector<dt::Box> sources;
    std::vector<dt::Box> destinations;
    dt::RedistributeOptions how;
    check_for_all_ranks(ranks, "redistribute", "dtpack_redistribute", [&] {
      required(result, "result");
      sources = converted(held, held_count, "held", box_of);
      destinations = converted(wanted, wanted_count, "wanted", box_of);
      how = options_of(options);
    });
    *result = new dtpack_exchange{dt::redistribute(ranks, sources, destinations, how), ranks};
  });
}

dtpack_error_code dtpack_halo(const dtpack_comm* comm, int64_t count,
                              const dtpack_view* const* fields, const dtpack_halo_options* options,
                              dtpack_exchange** result) {
  return guarded([&] {
    const dt::Comm& ranks = value_of(comm, "comm");
    std::vector<dt::View> views;
    dt::HaloOptions how;
    check_for_all_ranks(ranks, "halo", "dtpack_halo", [&] {
      required(result, "result");
      views = views_of(fields, count, "fields");
      how = options_of(options);
    });
    *result = new dtpack_exchange{dt::halo(ranks, views, how), ranks};
  });
}
