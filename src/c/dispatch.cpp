#include "dtpack/c/dispatch.h"

#include <memory>
#include <optional>
#include <vector>

#include "c/comm.hpp"
#include "comm/patterns/dispatch_routes.hpp"
#include "dtpack/dispatch.hpp"

namespace dt = dtpack;
using namespace dtpack::c;

struct dtpack_dispatch {
  dt::Comm comm;
  std::optional<dt::Dispatch> value{};  ///< Set once the handle is the caller's.
};

namespace {

dt::BackwardOptions backward_options_of(const dtpack_backward_options* given) {
  const dtpack_backward_options options = read_options(given, /*oldest_size=*/32);
  require_unset(options.reserved);
  return {.stream = stream_of(options.stream),
          .weights = options.weights != nullptr ? &options.weights->value : nullptr,
          .checked = options.checked != 0};
}

const dt::Dispatch& dispatch_of(const dtpack_dispatch* handle) {
  return value_of(handle, "dispatch").value();
}

template <class Options>
dtpack_error_code transfer_rows(const dtpack_dispatch* handle, std::int64_t count,
                                const dtpack_view* const* sources,
                                const dtpack_view* const* destinations, const Options* options,
                                const char* function = __builtin_FUNCTION()) {
  constexpr bool is_forward = std::is_same_v<Options, dtpack_collective_options>;
  return guarded(
      [&] {
        const dt::Dispatch& dispatch = dispatch_of(handle);
        std::vector<dt::View> from;
        std::vector<dt::View> into;
        std::conditional_t<is_forward, dt::CollectiveOptions, dt::BackwardOptions> how;
        const auto check = [&] {
          from = views_of(sources, count, "sources");
          into = views_of(destinations, count, "destinations");
          if constexpr (is_forward) {
            how = collective_options_of(options);
          } else {
            how = backward_options_of(options);
          }
        };
        check_for_all_ranks(handle->comm, is_forward ? "Dispatch.forward" : "Dispatch.backward",
                            function, check, asks_for_checks(options));
        if constexpr (is_forward) {
          dispatch.forward(from, into, how);
        } else {
          dispatch.backward(from, into, how);
        }
      },
      function);
}

}  // namespace

dtpack_error_code dtpack_dispatch_create(const dtpack_comm* comm, const dtpack_view* bins,
                                         const dtpack_dispatch_options* options,
                                         dtpack_dispatch** result) {
  return guarded([&] {
    const dt::Comm& ranks = value_of(comm, "comm");
    std::unique_ptr<dtpack_dispatch> handle;
    dt::DispatchOptions how;
    const auto check = [&] {
      required(result, "result");
      required(bins, "bins");
      const dtpack_dispatch_options given = read_options(options, /*oldest_size=*/32);
      require_unset(given.reserved);
      how = {.stream = stream_of(given.stream), .checked = given.checked != 0};
      if (given.bins_per_rank != 0) how.bins_per_rank = given.bins_per_rank;
      handle = std::make_unique<dtpack_dispatch>(dtpack_dispatch{ranks});
    };
    if (const std::exception_ptr cause = failure_of("dtpack_dispatch_create", check))
      dt::detail::refuse_dispatch(ranks, cause, asks_for_checks(options));
    handle->value.emplace(ranks, bins->value, how);
    *result = handle.release();
  });
}

void dtpack_dispatch_free(dtpack_dispatch* dispatch) { delete dispatch; }

dtpack_error_code dtpack_dispatch_counts(const dtpack_dispatch* dispatch, const int64_t** counts) {
  return produce(counts, "counts", [&] { return dispatch_of(dispatch).counts().data(); });
}

dtpack_error_code dtpack_dispatch_rows(const dtpack_dispatch* dispatch, int64_t* rows) {
  return produce(rows, "rows", [&] { return dispatch_of(dispatch).rows(); });
}

dtpack_error_code dtpack_dispatch_forward(const dtpack_dispatch* dispatch,
                                          const dtpack_view* source, const dtpack_view* destination,
                                          const dtpack_collective_options* options) {
  return transfer_rows(dispatch, 1, &source, &destination, options);
}

dtpack_error_code dtpack_dispatch_forward_list(const dtpack_dispatch* dispatch, int64_t count,
                                               const dtpack_view* const* sources,
                                               const dtpack_view* const* destinations,
                                               const dtpack_collective_options* options) {
  return transfer_rows(dispatch, count, sources, destinations, options);
}

dtpack_error_code dtpack_dispatch_backward(const dtpack_dispatch* dispatch,
                                           const dtpack_view* source,
                                           const dtpack_view* destination,
                                           const dtpack_backward_options* options) {
  return transfer_rows(dispatch, 1, &source, &destination, options);
}

dtpack_error_code dtpack_dispatch_backward_list(const dtpack_dispatch* dispatch, int64_t count,
                                                const dtpack_view* const* sources,
                                                const dtpack_view* const* destinations,
                                                const dtpack_backward_options* options) {
  return transfer_rows(dispatch, count, sources, destinations, options);
}
