#include "mpi/window/deferred_accesses.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "comm/collectives/collective.hpp"
#include "move/typing.hpp"

namespace dtpack::detail {
namespace {

/// For each peer, the data that goes one after another.
using Queues = std::map<int, std::vector<PeerData>>;

struct Orders {
  Queues writes;
  Queues reads;

  void add(const CommState& comm, int peer, const View& view, Access::Kind kind, Op op) {
    const bool accumulates = kind == Access::Kind::accumulate;
    const std::int64_t element_bytes =
        accumulates ? Type(single_type("fence", "data", view)).size() : 1;
    (kind == Access::Kind::get ? reads : writes)[peer].push_back(
        {.peer = peer,
         .views = {view},
         .chunking = standard_chunking(comm, comm.size(), view.size(), element_bytes),
         .operation = {.op = op},
         .may_overlap = accumulates});
  }
};

/// The nth wave has the nth data of each peer. Each is arranged only when the one before it has
/// ended, since the CPU may move some of it, and then needs other scratch memory.
void add_waves(Schedule& schedule, Queues& sends, Queues& receives) {
  std::size_t waves = 0;
  for (const Queues* queues : {&sends, &receives}) {
    for (const auto& [peer, queue] : *queues) waves = std::max(waves, queue.size());
  }
  for (std::size_t wave = 0; wave < waves; ++wave) {
    schedule.then([&schedule, &sends, &receives, wave] {
      const auto take = [wave](Queues& queues) {
        std::vector<PeerData> all;
        for (auto& [peer, queue] : queues) {
          if (wave < queue.size()) all.push_back(std::move(queue[wave]));
        }
        return all;
      };
      schedule.placement().wait();
      add_pipeline(schedule, take(sends), take(receives));
    });
  }
}

}  // namespace

void apply_deferred(CommState& comm, const Placement& placement, std::span<const Access> own,
                    std::span<const IncomingAccess> incoming) {
  Orders made;
  Orders asked;
  Collective::run_with_agreement(comm, "fence", [&](Collective& fence) {
    for (const Access& access : own) {
      if (access.is_deferred)
        made.add(comm, access.target.peer, access.local, access.kind, Op::replace);
    }
    for (const IncomingAccess& access : incoming) {
      if (access.is_deferred) asked.add(comm, access.origin, access.view, access.kind, access.op);
    }
    fence.place(placement);
    fence.agree();
    add_waves(fence, made.writes, asked.writes);
    add_waves(fence, asked.reads, made.reads);
  });
}

}  // namespace dtpack::detail
