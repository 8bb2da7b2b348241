#include "comm/collectives/route_change.hpp"

#include <utility>

#include "device/runtime.hpp"

namespace dtpack::detail {
namespace {

template <class Record>
void add_all_gather_of(Schedule& schedule, const Record& own, std::vector<Record>& all) {
  add_all_gather_of_records(schedule, std::as_bytes(std::span(&own, 1)),
                            std::as_writable_bytes(std::span(all)));
}

}  // namespace

RouteChange::RouteChange(Schedule& schedule, SharedMemoryRoute& route, Tags& tags)
    : route_(route), tags_(tags), claim_(schedule.arena()) {
  claim_.changes_route = true;
  claim_.tags = &tags;
  claim_.aborts = tags.aborts();
}

bool RouteChange::advance(Schedule& schedule) {
  if (!route_.is_first(this)) return false;
  // An earlier call that was left halfway may have changed the route on some ranks.
  tags_.require_in_step(schedule.call());
  const bool is_on = schedule.comm().options().shared_memory;
  if (is_on != route_.is_on()) {
    schedule.route_through(route_.peers());
    const bool connects = !route_.is_connected();
    // What fails here is this rank's refusal, so that the others do not wait.
    try {
      if (connects) {
        introductions_.resize(schedule.ranks());
        obstacles_.resize(schedule.ranks());
        peers_ = std::make_unique<NodePeers>(schedule.rank(),
                                             schedule.comm().capabilities().is_thread_safe,
                                             !device::all_memory_is_host());
      }
    } catch (...) {
      claim_.refusal = std::current_exception();
    }
    add_agreement(schedule, claim_);
    if (peers_) add_connection(schedule);
  }
  schedule.then([this, &schedule, is_on] {
    route_.turn(is_on);
    schedule.route_through(route_.peers());
    leave();
  });
  return true;
}

void RouteChange::add_connection(Schedule& schedule) {
  add_all_gather_of(schedule, peers_->introduction(), introductions_);
  schedule.then([this, &schedule] {
    add_all_gather_of(schedule, peers_->attach(introductions_), obstacles_);
  });
  schedule.then([this] {
    peers_->finish(obstacles_);
    route_.connect(std::move(peers_));
  });
}

}  // namespace dtpack::detail
