// Comm's collective calls. Each runs a plan, and differs from its non-blocking form only in
// waiting.
#include <algorithm>
#include <numeric>

#include "base/require.hpp"
#include "comm/collectives/direct_reduction.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "comm/collectives/plans.hpp"

namespace dtpack {
namespace {

using detail::Collective;
using detail::CommState;
using detail::Sharded;

enum class Mode : std::uint8_t { blocking, async };

template <class Options, class Plan>
Request run(CommState& comm, Mode mode, std::string_view call, const Options& options,
            const Plan& plan) {
  return Collective::run(comm, call, {options.stream, options.checked, mode == Mode::async}, plan);
}

void done(const Request& /*complete*/) {}

Views one(const View& view) { return {&view, 1}; }

Request run_barrier(CommState& comm, Mode mode, const CollectiveOptions& options) {
  const detail::CallOptions how{.stream = options.stream,
                                .checked = options.checked,
                                .is_async = mode == Mode::async,
                                .always_agrees = comm.stream_library() == nullptr};
  return Collective::run(comm, "barrier", how,
                         [&](Collective& call) { plan_barrier(call, options.stream); });
}

Request run_broadcast(CommState& comm, Mode mode, Views bucket, int root,
                      const CollectiveOptions& options) {
  return run(comm, mode, "broadcast", options,
             [&](Collective& call) { plan_broadcast(call, bucket, root); });
}

Request run_reduce(CommState& comm, Mode mode, Views bucket, std::optional<int> root, Op op,
                   const ReduceOptions& options) {
  const std::string_view name = root ? "reduce" : "all_reduce";
  if (mode == Mode::blocking && bucket.size() == 1 &&
      try_direct_reduction(comm, name, bucket[0], root, op, options))
    return {};
  return run(comm, mode, name, options,
             [&](Collective& call) { plan_reduce(call, bucket, root, op, options); });
}

Request run_reduce_scatter(CommState& comm, Mode mode, const Sharded& source,
                           const View& destination, Op op, const ReduceOptions& options) {
  return run(comm, mode, "reduce_scatter", options, [&](Collective& call) {
    plan_reduce_scatter(call, source, destination, op, options);
  });
}

Request run_all_gather(CommState& comm, Mode mode, const View& source, const Sharded& destination,
                       const CollectiveOptions& options) {
  return run(comm, mode, "all_gather", options,
             [&](Collective& call) { plan_all_gather(call, source, destination); });
}

Request run_gather(CommState& comm, Mode mode, const View& source, const Sharded& destination,
                   int root, const CollectiveOptions& options) {
  return run(comm, mode, "gather", options,
             [&](Collective& call) { plan_gather(call, source, destination, root); });
}

Request run_scatter(CommState& comm, Mode mode, const Sharded& source, const View& destination,
                    int root, const CollectiveOptions& options) {
  return run(comm, mode, "scatter", options,
             [&](Collective& call) { plan_scatter(call, source, destination, root); });
}

Request run_all_to_all(CommState& comm, Mode mode, const Sharded& source,
                       const Sharded& destination, const CollectiveOptions& options) {
  return run(comm, mode, "all_to_all", options,
             [&](Collective& call) { plan_all_to_all(call, source, destination); });
}

}  // namespace

void Comm::barrier(const CollectiveOptions& options) const {
  done(run_barrier(*state_, Mode::blocking, options));
  // A barrier that only the stream waited at would order nothing that the host does.
  const detail::StreamLibrary* const library = state_->stream_library();
  if (library == nullptr) return;
  const device::DeviceGuard guard(library->gpu());
  if (!device::is_capturing(options.stream)) wait_for_stream(*state_, "barrier", options.stream);
}

Request Comm::ibarrier(const CollectiveOptions& options) const {
  return run_barrier(*state_, Mode::async, options);
}

void Comm::broadcast(const View& data, int root, const CollectiveOptions& options) const {
  done(run_broadcast(*state_, Mode::blocking, one(data), root, options));
}
Request Comm::ibroadcast(const View& data, int root, const CollectiveOptions& options) const {
  return run_broadcast(*state_, Mode::async, one(data), root, options);
}

void Comm::broadcast(Views bucket, int root, const CollectiveOptions& options) const {
  done(run_broadcast(*state_, Mode::blocking, bucket, root, options));
}
Request Comm::ibroadcast(Views bucket, int root, const CollectiveOptions& options) const {
  return run_broadcast(*state_, Mode::async, bucket, root, options);
}

void Comm::all_reduce(const View& data, Op op, const ReduceOptions& options) const {
  done(run_reduce(*state_, Mode::blocking, one(data), std::nullopt, op, options));
}
Request Comm::iall_reduce(const View& data, Op op, const ReduceOptions& options) const {
  return run_reduce(*state_, Mode::async, one(data), std::nullopt, op, options);
}

void Comm::all_reduce(Views bucket, Op op, const ReduceOptions& options) const {
  done(run_reduce(*state_, Mode::blocking, bucket, std::nullopt, op, options));
}
Request Comm::iall_reduce(Views bucket, Op op, const ReduceOptions& options) const {
  return run_reduce(*state_, Mode::async, bucket, std::nullopt, op, options);
}

void Comm::reduce(const View& data, int root, Op op, const ReduceOptions& options) const {
  done(run_reduce(*state_, Mode::blocking, one(data), root, op, options));
}
Request Comm::ireduce(const View& data, int root, Op op, const ReduceOptions& options) const {
  return run_reduce(*state_, Mode::async, one(data), root, op, options);
}

void Comm::reduce(Views bucket, int root, Op op, const ReduceOptions& options) const {
  done(run_reduce(*state_, Mode::blocking, bucket, root, op, options));
}
Request Comm::ireduce(Views bucket, int root, Op op, const ReduceOptions& options) const {
  return run_reduce(*state_, Mode::async, bucket, root, op, options);
}

void Comm::reduce_scatter(const View& source, const View& destination, Op op, const Shards& shards,
                          const ReduceOptions& options) const {
  done(run_reduce_scatter(*state_, Mode::blocking, {one(source), &shards}, destination, op,
                          options));
}
Request Comm::ireduce_scatter(const View& source, const View& destination, Op op,
                              const Shards& shards, const ReduceOptions& options) const {
  return run_reduce_scatter(*state_, Mode::async, {one(source), &shards}, destination, op, options);
}

void Comm::reduce_scatter(Views sources, const View& destination, Op op,
                          const ReduceOptions& options) const {
  done(run_reduce_scatter(*state_, Mode::blocking, {sources}, destination, op, options));
}
Request Comm::ireduce_scatter(Views sources, const View& destination, Op op,
                              const ReduceOptions& options) const {
  return run_reduce_scatter(*state_, Mode::async, {sources}, destination, op, options);
}

void Comm::all_gather(const View& source, const View& destination, const Shards& shards,
                      const CollectiveOptions& options) const {
  done(run_all_gather(*state_, Mode::blocking, source, {one(destination), &shards}, options));
}
Request Comm::iall_gather(const View& source, const View& destination, const Shards& shards,
                          const CollectiveOptions& options) const {
  return run_all_gather(*state_, Mode::async, source, {one(destination), &shards}, options);
}

void Comm::all_gather(const View& source, Views destinations,
                      const CollectiveOptions& options) const {
  done(run_all_gather(*state_, Mode::blocking, source, {destinations}, options));
}
Request Comm::iall_gather(const View& source, Views destinations,
                          const CollectiveOptions& options) const {
  return run_all_gather(*state_, Mode::async, source, {destinations}, options);
}

void Comm::gather(const View& source, const View& destination, int root, const Shards& shards,
                  const CollectiveOptions& options) const {
  done(run_gather(*state_, Mode::blocking, source, {one(destination), &shards}, root, options));
}
Request Comm::igather(const View& source, const View& destination, int root, const Shards& shards,
                      const CollectiveOptions& options) const {
  return run_gather(*state_, Mode::async, source, {one(destination), &shards}, root, options);
}

void Comm::gather(const View& source, Views destinations, int root,
                  const CollectiveOptions& options) const {
  done(run_gather(*state_, Mode::blocking, source, {destinations}, root, options));
}
Request Comm::igather(const View& source, Views destinations, int root,
                      const CollectiveOptions& options) const {
  return run_gather(*state_, Mode::async, source, {destinations}, root, options);
}

void Comm::scatter(const View& source, const View& destination, int root, const Shards& shards,
                   const CollectiveOptions& options) const {
  done(run_scatter(*state_, Mode::blocking, {one(source), &shards}, destination, root, options));
}
Request Comm::iscatter(const View& source, const View& destination, int root, const Shards& shards,
                       const CollectiveOptions& options) const {
  return run_scatter(*state_, Mode::async, {one(source), &shards}, destination, root, options);
}

void Comm::scatter(Views sources, const View& destination, int root,
                   const CollectiveOptions& options) const {
  done(run_scatter(*state_, Mode::blocking, {sources}, destination, root, options));
}
Request Comm::iscatter(Views sources, const View& destination, int root,
                       const CollectiveOptions& options) const {
  return run_scatter(*state_, Mode::async, {sources}, destination, root, options);
}

void Comm::all_to_all(const View& source, const View& destination, const Shards& split,
                      const Shards& concat, const CollectiveOptions& options) const {
  done(run_all_to_all(*state_, Mode::blocking, {one(source), &split}, {one(destination), &concat},
                      options));
}
Request Comm::iall_to_all(const View& source, const View& destination, const Shards& split,
                          const Shards& concat, const CollectiveOptions& options) const {
  return run_all_to_all(*state_, Mode::async, {one(source), &split}, {one(destination), &concat},
                        options);
}

void Comm::all_to_all(Views sources, Views destinations, const CollectiveOptions& options) const {
  done(run_all_to_all(*state_, Mode::blocking, {sources}, {destinations}, options));
}
Request Comm::iall_to_all(Views sources, Views destinations,
                          const CollectiveOptions& options) const {
  return run_all_to_all(*state_, Mode::async, {sources}, {destinations}, options);
}

Comm Comm::split(int color, int key) const {
  struct Choice {
    int color;
    int key;
  };
  detail::throw_on_all_ranks(*state_, "split",
                             [&] { detail::require_non_negative("split", "color", color); });
  detail::CommBootstrap all(*state_, "split");
  const std::vector<Choice> choices = detail::all_gather_records(all, Choice{color, key});
  std::vector<int> members(size());
  std::iota(members.begin(), members.end(), 0);
  std::erase_if(members, [&](int rank) { return choices[rank].color != color; });
  std::ranges::stable_sort(members, {}, [&](int rank) { return choices[rank].key; });
  Comm part = detail::CommAccess::make(state_->backend().split(all, members), state_->options());
  if (const auto& timeout = state_->timeout()) part.state_->set_timeout(*timeout);
  return part;
}

}  // namespace dtpack
