// Each collective has one function here, which serves its blocking, `i` and `_list` forms.
#include "dtpack/c/collectives.h"

#include <memory>
#include <optional>
#include <vector>

#include "c/comm.hpp"
#include "comm/refusal.hpp"

namespace dt = dtpack;
using namespace dtpack::c;

namespace {

/// One call of a collective's C function, which either waits or gives a request.
class CollectiveCall {
 public:
  explicit CollectiveCall(const dtpack_comm* comm, const char* function = __builtin_FUNCTION())
      : comm_(comm), function_(function) {}
  CollectiveCall(const dtpack_comm* comm, dtpack_request** result,
                 const char* function = __builtin_FUNCTION())
      : comm_(comm), result_(result), function_(function) {}

  /// `prepare(comm)` converts the arguments, and returns a function that starts the collective.
  /// If it throws, this rank still takes part, so that the others learn the cause.
  template <class Options, class Prepare>
  dtpack_error_code run(const char* name, const Options* options,
                        const Prepare& prepare) const noexcept {
    return guarded(
        [&] {
          const dt::Comm& ranks = value_of(comm_, "comm");
          std::unique_ptr<dtpack_request> handle;
          std::optional<decltype(prepare(ranks))> start;
          const std::exception_ptr cause = failure_of(function_, [&] {
            if (result_) handle = reserve(*result_);
            start.emplace(prepare(ranks));
          });
          dt::Request request =
              start ? (*start)()
                    : dt::detail::refuse_collective(ranks, name, cause, asks_for_checks(options));
          if (handle) {
            handle->value = std::move(request);
            **result_ = handle.release();
          } else {
            request.wait();
          }
        },
        function_);
  }

 private:
  static std::unique_ptr<dtpack_request> reserve(dtpack_request** result) {
    required(result, "result");
    return std::make_unique<dtpack_request>();
  }

  const dtpack_comm* comm_;
  std::optional<dtpack_request**> result_;  ///< Unset for a blocking call.
  const char* function_;
};

struct ViewList {
  std::int64_t count;
  const dtpack_view* const* views;
  const char* name;
};

dt::View data_of(const dtpack_view* view, const char* name) { return value_of(view, name); }

std::vector<dt::View> data_of(const ViewList& list, const char* /*name*/) {
  return views_of(list.views, list.count, list.name);
}

// These are for an argument that only the root's call reads. The other ranks pass an empty one.

dt::View root_data_of(bool is_root, const dtpack_view* view, const char* name) {
  if (is_root) return data_of(view, name);
  return dt::bytes(static_cast<void*>(nullptr), 0, {.memory = dt::Memory::host});
}

std::vector<dt::View> root_data_of(bool is_root, const ViewList& list, const char* name) {
  return is_root ? data_of(list, name) : std::vector<dt::View>();
}

dt::Shards shards_of(const dtpack_shards* shards, const dt::Comm& ranks) {
  if (shards == nullptr) return {};
  if (shards->sizes == nullptr) return {.dimension = shards->dimension};
  return {.dimension = shards->dimension, .sizes{shards->sizes, shards->sizes + ranks.size()}};
}

dt::CollectiveOptions options_of(const dtpack_collective_options* given) {
  return collective_options_of(given);
}

dt::ReduceOptions options_of(const dtpack_reduce_options* given) {
  const dtpack_reduce_options options = read_options(given, /*oldest_size=*/32);
  dt::ReduceOptions result{.stream = stream_of(options.stream),
                           .checked = options.checked != 0,
                           .reproducible = options.reproducible != 0};
  if (options.wire_type != nullptr) result.wire_type = options.wire_type->value;
  return result;
}

dtpack_error_code barrier(const CollectiveCall& call, const dtpack_collective_options* options) {
  return call.run("barrier", options, [&](const dt::Comm& ranks) {
    return [&ranks, how = options_of(options)] { return ranks.ibarrier(how); };
  });
}

template <class Data>
dtpack_error_code broadcast(const CollectiveCall& call, const Data& data, int root,
                            const dtpack_collective_options* options) {
  return call.run("broadcast", options, [&](const dt::Comm& ranks) {
    return [&ranks, views = data_of(data, "data"), root, how = options_of(options)] {
      return ranks.ibroadcast(views, root, how);
    };
  });
}

template <class Data>
dtpack_error_code all_reduce(const CollectiveCall& call, const Data& data, dtpack_op op,
                             const dtpack_reduce_options* options) {
  return call.run("all_reduce", options, [&](const dt::Comm& ranks) {
    return [&ranks, views = data_of(data, "data"), combine = op_of(op), how = options_of(options)] {
      return ranks.iall_reduce(views, combine, how);
    };
  });
}

template <class Data>
dtpack_error_code reduce(const CollectiveCall& call, const Data& data, int root, dtpack_op op,
                         const dtpack_reduce_options* options) {
  return call.run("reduce", options, [&](const dt::Comm& ranks) {
    return [&ranks, views = data_of(data, "data"), root, combine = op_of(op),
            how = options_of(options)] { return ranks.ireduce(views, root, combine, how); };
  });
}

// In those that follow, `shards` is empty for a list, which is already cut.

template <class Data, class... Shards>
dtpack_error_code reduce_scatter(const CollectiveCall& call, const Data& source,
                                 const dtpack_view* destination, dtpack_op op,
                                 const dtpack_reduce_options* options, Shards... shards) {
  return call.run("reduce_scatter", options, [&](const dt::Comm& ranks) {
    return [&ranks, from = data_of(source, "source"), into = data_of(destination, "destination"),
            combine = op_of(op), ... cut = shards_of(shards, ranks), how = options_of(options)] {
      return ranks.ireduce_scatter(from, into, combine, cut..., how);
    };
  });
}

template <class Data, class... Shards>
dtpack_error_code all_gather(const CollectiveCall& call, const dtpack_view* source,
                             const Data& destination, const dtpack_collective_options* options,
                             Shards... shards) {
  return call.run("all_gather", options, [&](const dt::Comm& ranks) {
    return [&ranks, from = data_of(source, "source"), into = data_of(destination, "destination"),
            ... cut = shards_of(shards, ranks),
            how = options_of(options)] { return ranks.iall_gather(from, into, cut..., how); };
  });
}

template <class Data, class... Shards>
dtpack_error_code gather(const CollectiveCall& call, const dtpack_view* source,
                         const Data& destination, int root,
                         const dtpack_collective_options* options, Shards... shards) {
  return call.run("gather", options, [&](const dt::Comm& ranks) {
    return [&ranks, from = data_of(source, "source"),
            into = root_data_of(ranks.rank() == root, destination, "destination"), root,
            ... cut = shards_of(shards, ranks),
            how = options_of(options)] { return ranks.igather(from, into, root, cut..., how); };
  });
}

template <class Data, class... Shards>
dtpack_error_code scatter(const CollectiveCall& call, const Data& source,
                          const dtpack_view* destination, int root,
                          const dtpack_collective_options* options, Shards... shards) {
  return call.run("scatter", options, [&](const dt::Comm& ranks) {
    return [&ranks, from = root_data_of(ranks.rank() == root, source, "source"),
            into = data_of(destination, "destination"), root, ... cut = shards_of(shards, ranks),
            how = options_of(options)] { return ranks.iscatter(from, into, root, cut..., how); };
  });
}

template <class Data, class... Shards>
dtpack_error_code all_to_all(const CollectiveCall& call, const Data& source,
                             const Data& destination, const dtpack_collective_options* options,
                             Shards... shards) {
  return call.run("all_to_all", options, [&](const dt::Comm& ranks) {
    return [&ranks, from = data_of(source, "source"), into = data_of(destination, "destination"),
            ... cut = shards_of(shards, ranks),
            how = options_of(options)] { return ranks.iall_to_all(from, into, cut..., how); };
  });
}

}  // namespace

dtpack_error_code dtpack_barrier(const dtpack_comm* comm,
                                 const dtpack_collective_options* options) {
  return barrier(CollectiveCall(comm), options);
}

dtpack_error_code dtpack_ibarrier(const dtpack_comm* comm, const dtpack_collective_options* options,
                                  dtpack_request** result) {
  return barrier(CollectiveCall(comm, result), options);
}

dtpack_error_code dtpack_broadcast(const dtpack_comm* comm, const dtpack_view* data, int root,
                                   const dtpack_collective_options* options) {
  return broadcast(CollectiveCall(comm), data, root, options);
}

dtpack_error_code dtpack_broadcast_list(const dtpack_comm* comm, int64_t count,
                                        const dtpack_view* const* bucket, int root,
                                        const dtpack_collective_options* options) {
  return broadcast(CollectiveCall(comm), ViewList{count, bucket, "bucket"}, root, options);
}

dtpack_error_code dtpack_ibroadcast(const dtpack_comm* comm, const dtpack_view* data, int root,
                                    const dtpack_collective_options* options,
                                    dtpack_request** result) {
  return broadcast(CollectiveCall(comm, result), data, root, options);
}

dtpack_error_code dtpack_ibroadcast_list(const dtpack_comm* comm, int64_t count,
                                         const dtpack_view* const* bucket, int root,
                                         const dtpack_collective_options* options,
                                         dtpack_request** result) {
  return broadcast(CollectiveCall(comm, result), ViewList{count, bucket, "bucket"}, root, options);
}

dtpack_error_code dtpack_all_reduce(const dtpack_comm* comm, const dtpack_view* data, dtpack_op op,
                                    const dtpack_reduce_options* options) {
  return all_reduce(CollectiveCall(comm), data, op, options);
}

dtpack_error_code dtpack_all_reduce_list(const dtpack_comm* comm, int64_t count,
                                         const dtpack_view* const* bucket, dtpack_op op,
                                         const dtpack_reduce_options* options) {
  return all_reduce(CollectiveCall(comm), ViewList{count, bucket, "bucket"}, op, options);
}

dtpack_error_code dtpack_iall_reduce(const dtpack_comm* comm, const dtpack_view* data, dtpack_op op,
                                     const dtpack_reduce_options* options,
                                     dtpack_request** result) {
  return all_reduce(CollectiveCall(comm, result), data, op, options);
}

dtpack_error_code dtpack_iall_reduce_list(const dtpack_comm* comm, int64_t count,
                                          const dtpack_view* const* bucket, dtpack_op op,
                                          const dtpack_reduce_options* options,
                                          dtpack_request** result) {
  return all_reduce(CollectiveCall(comm, result), ViewList{count, bucket, "bucket"}, op, options);
}

dtpack_error_code dtpack_reduce(const dtpack_comm* comm, const dtpack_view* data, int root,
                                dtpack_op op, const dtpack_reduce_options* options) {
  return reduce(CollectiveCall(comm), data, root, op, options);
}

dtpack_error_code dtpack_reduce_list(const dtpack_comm* comm, int64_t count,
                                     const dtpack_view* const* bucket, int root, dtpack_op op,
                                     const dtpack_reduce_options* options) {
  return reduce(CollectiveCall(comm), ViewList{count, bucket, "bucket"}, root, op, options);
}

dtpack_error_code dtpack_ireduce(const dtpack_comm* comm, const dtpack_view* data, int root,
                                 dtpack_op op, const dtpack_reduce_options* options,
                                 dtpack_request** result) {
  return reduce(CollectiveCall(comm, result), data, root, op, options);
}

dtpack_error_code dtpack_ireduce_list(const dtpack_comm* comm, int64_t count,
                                      const dtpack_view* const* bucket, int root, dtpack_op op,
                                      const dtpack_reduce_options* options,
                                      dtpack_request** result) {
  return reduce(CollectiveCall(comm, result), ViewList{count, bucket, "bucket"}, root, op, options);
}

dtpack_error_code dtpack_reduce_scatter(const dtpack_comm* comm, const dtpack_view* source,
                                        const dtpack_view* destination, dtpack_op op,
                                        const dtpack_shards* shards,
                                        const dtpack_reduce_options* options) {
  return reduce_scatter(CollectiveCall(comm), source, destination, op, options, shards);
}

dtpack_error_code dtpack_reduce_scatter_list(const dtpack_comm* comm, int64_t count,
                                             const dtpack_view* const* sources,
                                             const dtpack_view* destination, dtpack_op op,
                                             const dtpack_reduce_options* options) {
  return reduce_scatter(CollectiveCall(comm), ViewList{count, sources, "sources"}, destination, op,
                        options);
}

dtpack_error_code dtpack_ireduce_scatter(const dtpack_comm* comm, const dtpack_view* source,
                                         const dtpack_view* destination, dtpack_op op,
                                         const dtpack_shards* shards,
                                         const dtpack_reduce_options* options,
                                         dtpack_request** result) {
  return reduce_scatter(CollectiveCall(comm, result), source, destination, op, options, shards);
}

dtpack_error_code dtpack_ireduce_scatter_list(const dtpack_comm* comm, int64_t count,
                                              const dtpack_view* const* sources,
                                              const dtpack_view* destination, dtpack_op op,
                                              const dtpack_reduce_options* options,
                                              dtpack_request** result) {
  return reduce_scatter(CollectiveCall(comm, result), ViewList{count, sources, "sources"},
                        destination, op, options);
}

dtpack_error_code dtpack_all_gather(const dtpack_comm* comm, const dtpack_view* source,
                                    const dtpack_view* destination, const dtpack_shards* shards,
                                    const dtpack_collective_options* options) {
  return all_gather(CollectiveCall(comm), source, destination, options, shards);
}

dtpack_error_code dtpack_all_gather_list(const dtpack_comm* comm, const dtpack_view* source,
                                         int64_t count, const dtpack_view* const* destinations,
                                         const dtpack_collective_options* options) {
  return all_gather(CollectiveCall(comm), source, ViewList{count, destinations, "destinations"},
                    options);
}

dtpack_error_code dtpack_iall_gather(const dtpack_comm* comm, const dtpack_view* source,
                                     const dtpack_view* destination, const dtpack_shards* shards,
                                     const dtpack_collective_options* options,
                                     dtpack_request** result) {
  return all_gather(CollectiveCall(comm, result), source, destination, options, shards);
}

dtpack_error_code dtpack_iall_gather_list(const dtpack_comm* comm, const dtpack_view* source,
                                          int64_t count, const dtpack_view* const* destinations,
                                          const dtpack_collective_options* options,
                                          dtpack_request** result) {
  return all_gather(CollectiveCall(comm, result), source,
                    ViewList{count, destinations, "destinations"}, options);
}

dtpack_error_code dtpack_gather(const dtpack_comm* comm, const dtpack_view* source,
                                const dtpack_view* destination, int root,
                                const dtpack_shards* shards,
                                const dtpack_collective_options* options) {
  return gather(CollectiveCall(comm), source, destination, root, options, shards);
}

dtpack_error_code dtpack_gather_list(const dtpack_comm* comm, const dtpack_view* source,
                                     int64_t count, const dtpack_view* const* destinations,
                                     int root, const dtpack_collective_options* options) {
  return gather(CollectiveCall(comm), source, ViewList{count, destinations, "destinations"}, root,
                options);
}

dtpack_error_code dtpack_igather(const dtpack_comm* comm, const dtpack_view* source,
                                 const dtpack_view* destination, int root,
                                 const dtpack_shards* shards,
                                 const dtpack_collective_options* options,
                                 dtpack_request** result) {
  return gather(CollectiveCall(comm, result), source, destination, root, options, shards);
}

dtpack_error_code dtpack_igather_list(const dtpack_comm* comm, const dtpack_view* source,
                                      int64_t count, const dtpack_view* const* destinations,
                                      int root, const dtpack_collective_options* options,
                                      dtpack_request** result) {
  return gather(CollectiveCall(comm, result), source, ViewList{count, destinations, "destinations"},
                root, options);
}

dtpack_error_code dtpack_scatter(const dtpack_comm* comm, const dtpack_view* source,
                                 const dtpack_view* destination, int root,
                                 const dtpack_shards* shards,
                                 const dtpack_collective_options* options) {
  return scatter(CollectiveCall(comm), source, destination, root, options, shards);
}

dtpack_error_code dtpack_scatter_list(const dtpack_comm* comm, int64_t count,
                                      const dtpack_view* const* sources,
                                      const dtpack_view* destination, int root,
                                      const dtpack_collective_options* options) {
  return scatter(CollectiveCall(comm), ViewList{count, sources, "sources"}, destination, root,
                 options);
}

dtpack_error_code dtpack_iscatter(const dtpack_comm* comm, const dtpack_view* source,
                                  const dtpack_view* destination, int root,
                                  const dtpack_shards* shards,
                                  const dtpack_collective_options* options,
                                  dtpack_request** result) {
  return scatter(CollectiveCall(comm, result), source, destination, root, options, shards);
}

dtpack_error_code dtpack_iscatter_list(const dtpack_comm* comm, int64_t count,
                                       const dtpack_view* const* sources,
                                       const dtpack_view* destination, int root,
                                       const dtpack_collective_options* options,
                                       dtpack_request** result) {
  return scatter(CollectiveCall(comm, result), ViewList{count, sources, "sources"}, destination,
                 root, options);
}

dtpack_error_code dtpack_all_to_all(const dtpack_comm* comm, const dtpack_view* source,
                                    const dtpack_view* destination, const dtpack_shards* split,
                                    const dtpack_shards* concat,
                                    const dtpack_collective_options* options) {
  return all_to_all(CollectiveCall(comm), source, destination, options, split, concat);
}

dtpack_error_code dtpack_all_to_all_list(const dtpack_comm* comm, int64_t count,
                                         const dtpack_view* const* sources,
                                         const dtpack_view* const* destinations,
                                         const dtpack_collective_options* options) {
  return all_to_all(CollectiveCall(comm), ViewList{count, sources, "sources"},
                    ViewList{count, destinations, "destinations"}, options);
}

dtpack_error_code dtpack_iall_to_all(const dtpack_comm* comm, const dtpack_view* source,
                                     const dtpack_view* destination, const dtpack_shards* split,
                                     const dtpack_shards* concat,
                                     const dtpack_collective_options* options,
                                     dtpack_request** result) {
  return all_to_all(CollectiveCall(comm, result), source, destination, options, split, concat);
}

dtpack_error_code dtpack_iall_to_all_list(const dtpack_comm* comm, int64_t count,
                                          const dtpack_view* const* sources,
                                          const dtpack_view* const* destinations,
                                          const dtpack_collective_options* options,
                                          dtpack_request** result) {
  return all_to_all(CollectiveCall(comm, result), ViewList{count, sources, "sources"},
                    ViewList{count, destinations, "destinations"}, options);
}
