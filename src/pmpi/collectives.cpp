// The collectives that move data without reducing it. One handler serves them all: it finds the
// buffers among a call's arguments by their types, and makes the same call with the staged ones.
#include <memory>
#include <tuple>
#include <utility>

#include "pmpi/collective.hpp"
#include "pmpi/entry_points.hpp"
#include "pmpi/requests.hpp"

#if defined(OPEN_MPI) && !DTPACK_HAS_MPI_4_CALLS
#include <mpi-ext.h>
#endif

namespace dtpack::pmpi {
namespace {

class CollectiveOperation final : public Operation {
 public:
  CollectiveOperation(const Origin& origin, Collective&& its_collective)
      : Operation(origin), collective(std::move(its_collective)) {}

  [[nodiscard]] bool is_staged() const override { return collective.outcome() == Outcome::handled; }

  const Collective collective;

 private:
  void pack() override { collective.start(); }
  bool refuses(MPI_Status& /*status*/) override { return false; }
  void unpack(const MPI_Status& /*status*/, int code) override { collective.finish(code); }
};

/// Makes a call with the Blocks that it is given in place of the program's.
class Invocation {
 public:
  template <class Call>
  explicit Invocation(const Call& call)
      : call_(&call), run_([](const void* erased, const Blocks& sent, const Blocks& received) {
          return (*static_cast<const Call*>(erased))(sent, received);
        }) {}

  int operator()(const Collective& collective) const {
    return run_(call_, collective.sent(), collective.received());
  }

 private:
  const void* call_;
  int (*run_)(const void*, const Blocks&, const Blocks&);
};

/// A request that is complete from the start may share its handle with others, by which it could
/// not be found again. So its data is unpacked now.
int unpack_if_complete(Operation& operation, MPI_Request request) {
  int is_complete = 0;
  MPI_Status status{};
  int code = DTPACK_MPI(MPI_Request_get_status)(request, &is_complete, &status);
  return is_complete != 0 ? operation.finish(status, code) : MPI_SUCCESS;
}

int post_collective(const char* function, const CollectiveCall& call, Collective&& collective,
                    MPI_Request* request, const Invocation& invoke) {
  const auto operation = std::make_shared<CollectiveOperation>(
      Operation::Origin{function, Operation::Kind::collective, call.comm, call.is_persistent},
      std::move(collective));
  const Collective& kept = operation->collective;
  Tracker tracker(operation);
  *request = MPI_REQUEST_NULL;
  int code = invoke(kept);
  Traffic traffic;
  if (code == MPI_SUCCESS && *request != MPI_REQUEST_NULL) {
    if (settings().stats) traffic = kept.traffic();
    if (call.is_persistent) {
      operation->set_traffic(std::exchange(traffic, {}));
    } else if (kept.writes()) {
      code = unpack_if_complete(*operation, *request);
    }
    std::move(tracker).track(*request);
  }
  return conclude(function, kept.outcome(), code, [&] { return traffic; });
}

/// `request` is null for a blocking call.
[[gnu::noinline]] int run_collective(const char* function, const CollectiveCall& call,
                                     const CollectivePeers& peers, MPI_Request* request,
                                     const Invocation& invoke) {
  Collective collective(call, peers);
  const bool is_tracked =
      collective.outcome() == Outcome::handled || (call.is_persistent && settings().stats);
  if (request != nullptr && is_tracked)
    return post_collective(function, call, std::move(collective), request, invoke);
  const int code = invoke(collective);
  collective.finish(code);
  return conclude(function, collective.outcome(), code, [&] { return collective.traffic(); });
}

/// Whether a glance shows that one side of a call is for MPI, however many blocks it has.
[[gnu::always_inline]] inline bool is_side_for_mpi(const Blocks& side, bool is_persistent) {
  const bool has_count = side.shape == Blocks::Shape::uniform && !is_persistent;
  return side.shape != Blocks::Shape::typed &&
         is_surely_for_mpi(has_count ? side.count : -1, side.datatype, CallKind::collective);
}

/// The same by a glance at each block, for a call that is not persistent.
bool are_blocks_for_mpi(const Blocks& side, int blocks) {
  if (blocks == 0) return true;
  if (!side.has_arrays()) return false;
  if (side.shape == Blocks::Shape::uniform) return is_side_for_mpi(side, false);
  for (int i = 0; i < blocks; ++i) {
    const std::int64_t count = side.count_of(i);
    if (count != 0 && !is_surely_for_mpi(count, side.datatype_of(i), CallKind::collective))
      return false;
  }
  return true;
}

/// Where a collective has which arguments. After the buffers come the root, if any, and the
/// communicator. A non-blocking call adds a request, and a persistent one an info object before
/// that.
template <Pattern pattern, class... Parameters>
struct CollectiveSignature {
  using Tuple = std::tuple<Parameters...>;
  using Sent = BlocksAt<Tuple, 0>;
  using Received = BlocksAt<Tuple, pattern == Pattern::broadcast ? 0 : Sent::end>;
  static constexpr std::size_t comm_index = Received::end + (has_root(pattern) ? 1 : 0);
  static constexpr std::size_t last = sizeof...(Parameters) - 1;
  static constexpr bool is_persistent = last == comm_index + 2;

  /// Most calls have predefined types or are short, and jump to MPI.
  [[gnu::always_inline]] static int call(MpiFunction<Parameters...> mpi, Parameters... given) {
    const Tuple arguments(given...);
    if (is_quiet() && is_side_for_mpi(Sent::read(arguments), is_persistent) &&
        (pattern == Pattern::broadcast ||
         is_side_for_mpi(Received::read(arguments), is_persistent)))
      return mpi(given...);
    return look_closer(given..., mpi);
  }

  [[gnu::noinline]] static int look_closer(Parameters... given, MpiFunction<Parameters...> mpi) {
    Tuple arguments(given...);
    CollectiveCall call{.pattern = pattern,
                        .is_persistent = is_persistent,
                        .sent = Sent::read(arguments),
                        .received = Received::read(arguments),
                        .root = 0,
                        .comm = std::get<comm_index>(arguments)};
    if constexpr (has_root(pattern)) call.root = std::get<Received::end>(arguments);
    MPI_Request* request = nullptr;
    if constexpr (last > comm_index) request = std::get<last>(arguments);
    if (call.comm == MPI_COMM_NULL || (last > comm_index && request == nullptr))
      return conclude(mpi.name, Outcome::erroneous, mpi(given...), [] { return Traffic(); });

    const auto call_with_blocks = [&](const Blocks& sent, const Blocks& received) {
      Sent::write(sent, arguments);
      // A broadcast has one buffer, which at most one of its sides has staged.
      if (pattern != Pattern::broadcast || sent.datatype == call.sent.datatype)
        Received::write(received, arguments);
      return std::apply(mpi, arguments);
    };
    return reporting(call.comm, [&] {
      const CollectivePeers peers(call);
      if (!is_persistent && is_quiet() &&
          are_blocks_for_mpi(call.sent, peers.destinations.blocks) &&
          are_blocks_for_mpi(call.received, peers.sources.blocks))
        return mpi(given...);
      return run_collective(mpi.name, call, peers, request, Invocation(call_with_blocks));
    });
  }
};

template <Pattern pattern, class... Parameters>
[[gnu::always_inline]] inline int collective_call(MpiFunction<Parameters...> mpi,
                                                  std::type_identity_t<Parameters>... given) {
  return CollectiveSignature<pattern, Parameters...>::call(mpi, given...);
}

}  // namespace
}  // namespace dtpack::pmpi

#define DTPACK_HANDLER(pattern) dtpack::pmpi::collective_call<dtpack::pmpi::Pattern::pattern>

#if DTPACK_HAS_MPI_4_CALLS
#define DTPACK_PERSISTENT(name, n, pattern) \
  DTPACK_INTERCEPT_COUNTED(MPI_##name##_init, n, DTPACK_HANDLER(pattern))
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#include <openmpi/mpiext/pmpiext_pcollreq_c.h>
#define DTPACK_PERSISTENT(name, n, pattern) \
  DTPACK_INTERCEPT(MPIX_##name##_init, n, DTPACK_HANDLER(pattern))
#else
#define DTPACK_PERSISTENT(name, n, pattern)
#endif

/// A collective's blocking, non-blocking and persistent forms, and how many parameters each has.
#define DTPACK_COLLECTIVE(name, immediate, pattern, n, n_immediate, n_persistent) \
  DTPACK_INTERCEPT_COUNTED(MPI_##name, n, DTPACK_HANDLER(pattern))                \
  DTPACK_INTERCEPT_COUNTED(MPI_##immediate, n_immediate, DTPACK_HANDLER(pattern)) \
  DTPACK_PERSISTENT(name, n_persistent, pattern)

DTPACK_COLLECTIVE(Bcast, Ibcast, broadcast, 5, 6, 7)
DTPACK_COLLECTIVE(Gather, Igather, gather, 8, 9, 10)
DTPACK_COLLECTIVE(Gatherv, Igatherv, gather, 9, 10, 11)
DTPACK_COLLECTIVE(Scatter, Iscatter, scatter, 8, 9, 10)
DTPACK_COLLECTIVE(Scatterv, Iscatterv, scatter, 9, 10, 11)
DTPACK_COLLECTIVE(Allgather, Iallgather, allgather, 7, 8, 9)
DTPACK_COLLECTIVE(Allgatherv, Iallgatherv, allgather, 8, 9, 10)
DTPACK_COLLECTIVE(Alltoall, Ialltoall, alltoall, 7, 8, 9)
DTPACK_COLLECTIVE(Alltoallv, Ialltoallv, alltoall, 9, 10, 11)
DTPACK_COLLECTIVE(Alltoallw, Ialltoallw, alltoall, 9, 10, 11)
DTPACK_COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, neighbor_allgather, 7, 8, 9)
DTPACK_COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, neighbor_allgather, 8, 9, 10)
DTPACK_COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, neighbor_alltoall, 7, 8, 9)
DTPACK_COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, neighbor_alltoall, 9, 10, 11)
DTPACK_COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, neighbor_alltoall, 9, 10, 11)
