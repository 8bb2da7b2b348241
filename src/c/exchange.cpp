#include "dtpack/exchange.hpp"

#include <vector>

#include "c/comm.hpp"
#include "comm/refusal.hpp"

namespace dt = dtpack;
using namespace dtpack::c;

namespace {

dt::ExchangeOptions options_of(const dtpack_exchange_options* given) {
  const dtpack_exchange_options options = read_options(given, /*oldest_size=*/40);
  require_unset(options.reserved);
  require_unset(options.reserved2);
  dt::ExchangeOptions result{.op = op_of(options.op),
                             .memory = memory_of(options.memory),
                             .route = route_of(options.route),
                             .checked = options.checked != 0,
                             .convert = options.convert != 0};
  if (options.fields != 0) result.fields = options.fields;
  if (options.max_scratch_bytes != 0) result.max_scratch_bytes = options.max_scratch_bytes;
  return result;
}

dt::Region region_of(const dtpack_region& region) {
  return {region.peer, value_of(region.layout, "the layout"), region.offset_bytes};
}

/// Calls `start` or `run` of the exchange, as `waits` says.
template <class... Arguments>
void launch(dt::Exchange& exchange, bool waits, const Arguments&... arguments) {
  if (waits) return exchange.run(arguments...);
  exchange.start(arguments...);
}

/// Reads the options, after `check` has read the other arguments. If either fails, the ranks that
/// wait for this one are told.
template <class Check>
dt::StartOptions checked_start(dt::Exchange& exchange, const dtpack_start_options* options,
                               const char* function, const Check& check) {
  dt::StartOptions how;
  const std::exception_ptr cause = failure_of(function, [&] {
    check();
    how.stream = stream_of(read_options(options, /*oldest_size=*/16).stream);
  });
  if (cause) dt::detail::ExchangeAccess::refuse_start(exchange, cause);
  return how;
}

dtpack_error_code launch_at_pointers(dtpack_exchange* exchange, bool waits, int64_t fields,
                                     const void* const* sources, void* const* destinations,
                                     const dtpack_start_options* options,
                                     const char* function = __builtin_FUNCTION()) {
  const auto body = [&] {
    dt::Exchange& pattern = value_of(exchange, "exchange");
    dt::List<void*> into;
    const dt::StartOptions how = checked_start(
        pattern, options, function, [&] { into = list_of(destinations, fields, "destinations"); });
    if (sources == nullptr) return launch(pattern, waits, into, how);
    launch(pattern, waits, dt::List<const void*>(sources, into.size()), into, how);
  };
  return guarded(body, function);
}

dtpack_error_code launch_as_planned(dtpack_exchange* exchange, bool waits,
                                    const dtpack_start_options* options,
                                    const char* function = __builtin_FUNCTION()) {
  const auto body = [&] {
    dt::Exchange& pattern = value_of(exchange, "exchange");
    launch(pattern, waits, checked_start(pattern, options, function, [] {}));
  };
  return guarded(body, function);
}

dtpack_error_code launch_on_views(dtpack_exchange* exchange, bool waits, int64_t held_count,
                                  const dtpack_view* const* held, int64_t wanted_count,
                                  const dtpack_view* const* wanted,
                                  const dtpack_start_options* options,
                                  const char* function = __builtin_FUNCTION()) {
  const auto body = [&] {
    dt::Exchange& pattern = value_of(exchange, "exchange");
    std::vector<dt::View> sources;
    std::vector<dt::View> destinations;
    const dt::StartOptions how = checked_start(pattern, options, function, [&] {
      sources = views_of(held, held_count, "held");
      destinations = views_of(wanted, wanted_count, "wanted");
    });
    launch(pattern, waits, dt::Views(sources), dt::Views(destinations), how);
  };
  return guarded(body, function);
}

}  // namespace

dtpack_error_code dtpack_exchange_create(const dtpack_comm* comm, int64_t send_count,
                                         const dtpack_region* sends, int64_t receive_count,
                                         const dtpack_region* receives,
                                         const dtpack_exchange_options* options,
                                         dtpack_exchange** result) {
  return guarded([&] {
    const dt::Comm& ranks = value_of(comm, "comm");
    std::vector<dt::Region> outgoing;
    std::vector<dt::Region> incoming;
    dt::ExchangeOptions how;
    check_for_all_ranks(ranks, "Exchange", "dtpack_exchange_create", [&] {
      required(result, "result");
      outgoing = converted(sends, send_count, "sends", region_of);
      incoming = converted(receives, receive_count, "receives", region_of);
      how = options_of(options);
    });
    *result = new dtpack_exchange{dt::Exchange(ranks, outgoing, incoming, how), ranks};
  });
}

dtpack_error_code dtpack_exchange_reversed(const dtpack_exchange* exchange, dtpack_op op,
                                           dtpack_exchange** result) {
  return guarded([&] {
    const auto& [forward, ranks] = required(exchange, "exchange");
    dt::Op combine{};
    check_for_all_ranks(ranks, "Exchange", "dtpack_exchange_reversed", [&] {
      required(result, "result");
      combine = op_of(op);
    });
    *result = new dtpack_exchange{forward.reversed(combine), ranks};
  });
}

void dtpack_exchange_free(dtpack_exchange* exchange) { delete exchange; }

dtpack_error_code dtpack_exchange_start(dtpack_exchange* exchange, int64_t fields,
                                        const void* const* sources, void* const* destinations,
                                        const dtpack_start_options* options) {
  return launch_at_pointers(exchange, /*waits=*/false, fields, sources, destinations, options);
}

dtpack_error_code dtpack_exchange_run(dtpack_exchange* exchange, int64_t fields,
                                      const void* const* sources, void* const* destinations,
                                      const dtpack_start_options* options) {
  return launch_at_pointers(exchange, /*waits=*/true, fields, sources, destinations, options);
}

dtpack_error_code dtpack_exchange_start_planned(dtpack_exchange* exchange,
                                                const dtpack_start_options* options) {
  return launch_as_planned(exchange, /*waits=*/false, options);
}

dtpack_error_code dtpack_exchange_run_planned(dtpack_exchange* exchange,
                                              const dtpack_start_options* options) {
  return launch_as_planned(exchange, /*waits=*/true, options);
}

dtpack_error_code dtpack_exchange_start_views(dtpack_exchange* exchange, int64_t held_count,
                                              const dtpack_view* const* held, int64_t wanted_count,
                                              const dtpack_view* const* wanted,
                                              const dtpack_start_options* options) {
  return launch_on_views(exchange, /*waits=*/false, held_count, held, wanted_count, wanted,
                         options);
}

dtpack_error_code dtpack_exchange_run_views(dtpack_exchange* exchange, int64_t held_count,
                                            const dtpack_view* const* held, int64_t wanted_count,
                                            const dtpack_view* const* wanted,
                                            const dtpack_start_options* options) {
  return launch_on_views(exchange, /*waits=*/true, held_count, held, wanted_count, wanted, options);
}

dtpack_error_code dtpack_exchange_wait(dtpack_exchange* exchange) {
  return guarded([&] { value_of(exchange, "exchange").wait(); });
}

dtpack_error_code dtpack_exchange_wait_with(dtpack_exchange* exchange,
                                            const dtpack_wait_options* options) {
  return guarded([&] { value_of(exchange, "exchange").wait(wait_options_of(options)); });
}

dtpack_error_code dtpack_exchange_test(dtpack_exchange* exchange, int* done) {
  return produce(done, "done", [&] { return value_of(exchange, "exchange").test(); });
}
