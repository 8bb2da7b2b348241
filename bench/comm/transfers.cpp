// A layout goes to the other rank and back: through an Exchange, and as messages.
// Beside the automatic route over MPI are both forced ones, which show how well it was chosen.
#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "bench/comm/layouts.hpp"
#include "bench/comm/races.hpp"
#include "bench/harness/native_datatype.hpp"
#include "dtpack/exchange.hpp"
#include "workloads/catalogue.hpp"
#include "workloads/sample.hpp"

namespace dtpack::bench {
namespace {

using workloads::Sample;

enum class Flow : std::uint8_t { one_way, two_way };

/// This rank's part in the way there, or in the way back.
struct Leg {
  int peer;
  bool sends;
  bool receives;
  Sample& source;
  Sample& destination;
};

/// Each rank has two arrays. The way back sends what the way there has received, so that the data
/// was always just written, as a program's would be. In one-way flow, the ranks take turns.
class RoundTrip {
 public:
  RoundTrip(const Type& type, Flow flow)
      : size_(type.size()), arrays_{Sample(type, Memory::host), Sample(type, Memory::host)} {
    const int rank = workloads::world_rank();
    const bool both = flow == Flow::two_way;
    for (const int sender : {0, 1}) {
      legs_.push_back({1 - rank, both || rank == sender, both || rank != sender, arrays_[sender],
                       arrays_[1 - sender]});
    }
    own_bytes_ = peers_bytes_ = arrays_[0].packed_pattern();
    std::ranges::reverse(rank == 0 ? own_bytes_ : peers_bytes_);
  }

  /// Enters a contender, whose bytes are verified. `prepare` gives the job that makes a leg.
  template <class Prepare>
  void enter(const char* name, const Prepare& prepare) {
    const auto verified = [&](const Leg& leg) {
      auto job = prepare(leg);
      unpack(own_bytes_, leg.source.view());
      if (leg.receives) leg.destination.blank();
      job();
      require_right_bytes(!leg.receives || leg.destination.holds_only(peers_bytes_), name);
      return job;
    };
    const auto there = verified(legs_[0]);
    const auto back = verified(legs_[1]);
    contenders_.push_back(on_both_ranks(name, [=] {
      there();
      back();
    }));
  }

  void race(Races& races, benchmark::State& state) const {
    races.run(state, 2 * size_, contenders_);
  }

 private:
  std::int64_t size_;
  std::array<Sample, 2> arrays_;
  std::vector<Leg> legs_;
  workloads::Bytes own_bytes_;
  workloads::Bytes peers_bytes_;
  std::vector<Contender> contenders_;
};

void mpi_transfer(const Leg& leg, const void* from, void* to, int count, MPI_Datatype datatype) {
  if (!leg.receives) {
    MPI_Send(from, count, datatype, leg.peer, 0, MPI_COMM_WORLD);
  } else if (!leg.sends) {
    MPI_Recv(to, count, datatype, leg.peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else {
    MPI_Sendrecv(from, count, datatype, leg.peer, 0, to, count, datatype, leg.peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

auto by_datatype(MPI_Datatype datatype) {
  return [=](const Leg& leg) {
    return [=, from = leg.source.base(), to = leg.destination.base()] {
      mpi_transfer(leg, from, to, 1, datatype);
    };
  };
}

/// `buffers` holds the payload twice.
auto by_hand(const Layout& layout, std::vector<float>& buffers) {
  return [&](const Leg& leg) {
    return [&, leg] {
      const auto count = static_cast<int>(buffers.size() / 2);
      if (leg.sends) layout.pack(reinterpret_cast<float*>(leg.source.base()), buffers.data());
      mpi_transfer(leg, buffers.data(), &buffers[count], count, MPI_FLOAT);
      if (leg.receives)
        layout.unpack(&buffers[count], reinterpret_cast<float*>(leg.destination.base()));
    };
  };
}

auto by_exchange(const Comm& comm, const Layout& layout, Route route = Route::automatic) {
  return [&, route](const Leg& leg) {
    std::vector<Region> sends;
    std::vector<Region> receives;
    for (const Type& region : layout.regions) {
      if (leg.sends) sends.push_back({leg.peer, region});
      if (leg.receives) receives.push_back({leg.peer, region});
    }
    const auto exchange = std::make_shared<Exchange>(
        Exchange(comm, sends, receives, {.memory = Memory::host, .route = route}));
    return [exchange, from = leg.source.base(), to = leg.destination.base()] {
      exchange->start({from}, {to});
      exchange->wait();
    };
  };
}

auto by_message(const Comm& comm, Route route = Route::automatic) {
  return [&, route](const Leg& leg) {
    return [&, leg, route, from = leg.source.view(), to = leg.destination.view()] {
      if (!leg.receives) {
        comm.send(from, leg.peer, {.route = route});
      } else if (!leg.sends) {
        comm.recv(to, leg.peer, {.route = route});
      } else {
        comm.sendrecv(from, leg.peer, to, leg.peer, {.route = route});
      }
    };
  };
}

/// dtpack never gives MPI a negative stride, so there that column repeats the packed route.
Route in_place(const Type& type) { return type.true_lb() < 0 ? Route::packed : Route::datatype; }

void race_exchange(Races& races, benchmark::State& state, const Comms& comms, const Layout& layout,
                   Flow flow) {
  const Type type = layout.whole();
  const NativeDatatype native(type);
  std::vector<float> buffers(2 * type.size() / sizeof(float));
  RoundTrip trip(type, flow);
  trip.enter("dtpack", by_exchange(comms.world, layout));
  trip.enter("MPI", by_datatype(native.handle()));
  if (layout.pack) trip.enter("by_hand", by_hand(layout, buffers));
  trip.enter("no_shared_memory", by_exchange(comms.no_shared_memory, layout));
  trip.enter("packed", by_exchange(comms.no_shared_memory, layout, Route::packed));
  trip.enter("in_place", by_exchange(comms.no_shared_memory, layout, in_place(type)));
  trip.race(races, state);
}

void race_message(Races& races, benchmark::State& state, const Comms& comms, const Layout& layout,
                  Flow flow) {
  const Type type = layout.whole();
  const NativeDatatype native(type);
  std::vector<float> buffers(2 * type.size() / sizeof(float));
  RoundTrip trip(type, flow);
  trip.enter("dtpack", by_message(comms.world));
  trip.enter("MPI", by_datatype(native.handle()));
  if (layout.pack) trip.enter("by_hand", by_hand(layout, buffers));
  trip.enter("packed", by_message(comms.world, Route::packed));
  trip.enter("in_place", by_message(comms.world, in_place(type)));
  trip.race(races, state);
}

/// Each region is a message of its own, and all are in flight at once.
void race_group(Races& races, benchmark::State& state, const Comms& comms, const Layout& layout,
                Flow flow) {
  const std::deque<NativeDatatype> natives(layout.regions.begin(), layout.regions.end());
  std::vector<MPI_Request> requests(2 * natives.size());
  RoundTrip trip(layout.whole(), flow);
  trip.enter("dtpack", [&](const Leg& leg) {
    std::vector<Message> sends;
    std::vector<Message> receives;
    for (const Type& region : layout.regions) {
      sends.push_back({View(leg.source.base(), region, 1, {.memory = Memory::host}), leg.peer});
      receives.push_back(
          {View(leg.destination.base(), region, 1, {.memory = Memory::host}), leg.peer});
    }
    return [&comms, sends, receives] { comms.world.group(sends, receives); };
  });
  trip.enter("MPI", [&](const Leg& leg) {
    return [&, leg] {
      MPI_Request* next = requests.data();
      for (const NativeDatatype& native : natives)
        MPI_Irecv(leg.destination.base(), 1, native.handle(), leg.peer, 0, MPI_COMM_WORLD, next++);
      for (const NativeDatatype& native : natives)
        MPI_Isend(leg.source.base(), 1, native.handle(), leg.peer, 0, MPI_COMM_WORLD, next++);
      MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    };
  });
  trip.race(races, state);
}

/// The least that a message can cost: one number, which MPI takes as the predefined type that it
/// is.
void race_one_number(Races& races, benchmark::State& state, const Comm& world) {
  RoundTrip trip(float64, Flow::one_way);
  trip.enter("dtpack", by_message(world));
  trip.enter("MPI", by_datatype(MPI_DOUBLE));
  trip.race(races, state);
}

}  // namespace

void add_transfer_races(Races& races, const Comms& comms) {
  const auto add = [&](const char* group, std::string_view name, auto race, auto make, Flow flow) {
    races.add(group + std::string(name), [=, &races, &comms](benchmark::State& state) {
      race(races, state, comms, make(), flow);
    });
  };
  for (const auto& [name, make] : float_layouts()) {
    add("one_way/", name, race_exchange, make, Flow::one_way);
    add("two_way/", name, race_exchange, make, Flow::two_way);
    add("send/", name, race_message, make, Flow::one_way);
    add("sendrecv/", name, race_message, make, Flow::two_way);
    if (name.starts_with("whole_halo")) add("group/", name, race_group, make, Flow::two_way);
  }
  for (const workloads::Workload& workload : workloads::catalogue()) {
    const auto make = [workload] { return Layout{{workload.type()}}; };
    add("workload_exchange/", workload.name, race_exchange, make, Flow::one_way);
    add("workload_send/", workload.name, race_message, make, Flow::one_way);
  }
  races.add("dense/8B",
            [&](benchmark::State& state) { race_one_number(races, state, comms.world); });
}

}  // namespace dtpack::bench
