#pragma once

#include <memory>
#include <vector>

#include "comm/collectives/agreement.hpp"
#include "comm/shared_memory/route.hpp"

namespace dtpack::detail {

/// The first step of a collective for which the SharedMemoryRoute is not settled. It waits for the
/// calls before it, has the ranks vote if the route is to change, and connects them the first time.
class RouteChange final : public Step {
 public:
  RouteChange(Schedule& schedule, SharedMemoryRoute& route, Tags& tags);
  RouteChange(const RouteChange&) = delete;
  RouteChange& operator=(const RouteChange&) = delete;
  ~RouteChange() override { leave(); }

  /// When the call starts, and when it has failed.
  void enter() { route_.enter(this); }
  void leave() noexcept { route_.leave(this); }

  bool advance(Schedule& schedule) override;

 private:
  void add_connection(Schedule& schedule);

  SharedMemoryRoute& route_;
  const Tags& tags_;
  Claim claim_;
  std::unique_ptr<NodePeers> peers_;
  std::vector<NodePeers::Introduction> introductions_;
  std::vector<NodePeers::Obstacle> obstacles_;
};

}  // namespace dtpack::detail
