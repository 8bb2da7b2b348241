// In every job the two ranks do the same, at once or in turn, so that neither can run ahead.
#include "bench/pmpi/calls.hpp"

#include <cctype>
#include <memory>

#include "workloads/two_ranks.hpp"

namespace dtpack::bench {
namespace {

using workloads::world_rank;

int peer_rank() { return 1 - world_rank(); }

/// Persistent requests, which are freed with the last copy of their job.
std::shared_ptr<std::vector<MPI_Request>> kept_requests(const MpiCalls& mpi, int count) {
  return {new std::vector<MPI_Request>(count), [&mpi](std::vector<MPI_Request>* requests) {
            for (MPI_Request& request : *requests) mpi.Request_free(&request);
            delete requests;
          }};
}

Job in_turn(const Job& first, const Job& second) {
  return [=] {
    first();
    second();
  };
}

Job pack(const Arguments& a) {
  return [&a] {
    int position = 0;
    a.mpi.Pack(a.send.base, a.send.count, a.send.type, a.receive.base, a.send.payload_bytes,
               &position, MPI_COMM_WORLD);
  };
}

Job unpack(const Arguments& a) {
  return [&a] {
    int position = 0;
    a.mpi.Unpack(a.send.base, a.send.payload_bytes, &position, a.receive.base, a.receive.count,
                 a.receive.type, MPI_COMM_WORLD);
  };
}

Job ping_pong(const Arguments& a, const Job& receive) {
  const Job send = [&a, peer = peer_rank()] {
    a.mpi.Send(a.send.base, a.send.count, a.send.type, peer, 0, MPI_COMM_WORLD);
  };
  return world_rank() == 0 ? in_turn(send, receive) : in_turn(receive, send);
}

Job send_and_recv(const Arguments& a) {
  return ping_pong(a, [&a, peer = peer_rank()] {
    a.mpi.Recv(a.receive.base, a.receive.count, a.receive.type, peer, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  });
}

Job matched_receive(const Arguments& a) {
  return ping_pong(a, [&a, &in = a.receive, peer = peer_rank()] {
    MPI_Message message = MPI_MESSAGE_NULL;
    a.mpi.Mprobe(peer, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    if (a.form == Form::blocking) {
      a.mpi.Mrecv(in.base, in.count, in.type, &message, MPI_STATUS_IGNORE);
    } else {
      MPI_Request request = MPI_REQUEST_NULL;
      a.mpi.Imrecv(in.base, in.count, in.type, &message, &request);
      a.mpi.Wait(&request, MPI_STATUS_IGNORE);
    }
  });
}

Job isend_and_irecv(const Arguments& a) {
  return [&mpi = a.mpi, &out = a.send, &in = a.receive, peer = peer_rank()] {
    std::array<MPI_Request, 2> requests{};
    mpi.Irecv(in.base, in.count, in.type, peer, 0, MPI_COMM_WORLD, &requests[0]);
    mpi.Isend(out.base, out.count, out.type, peer, 0, MPI_COMM_WORLD, &requests[1]);
    mpi.Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  };
}

Job persistent_pair(const Arguments& a) {
  const auto& [mpi, form, out, in] = a;
  const auto requests = kept_requests(mpi, 2);
  mpi.Recv_init(in.base, in.count, in.type, peer_rank(), 0, MPI_COMM_WORLD, &requests->front());
  mpi.Send_init(out.base, out.count, out.type, peer_rank(), 0, MPI_COMM_WORLD, &requests->back());
  return [&a, requests] {
    a.mpi.Startall(2, requests->data());
    a.mpi.Waitall(2, requests->data(), MPI_STATUSES_IGNORE);
  };
}

Job sendrecv(const Arguments& a) {
  return [&mpi = a.mpi, &out = a.send, &in = a.receive, peer = peer_rank()] {
    mpi.Sendrecv(out.base, out.count, out.type, peer, 0, in.base, in.count, in.type, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  };
}

Job sendrecv_replace(const Arguments& a) {
  return [&mpi = a.mpi, &both = a.receive, peer = peer_rank()] {
    mpi.Sendrecv_replace(both.base, both.count, both.type, peer, 0, peer, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
  };
}

/// A collective in the form that `a` asks for. `given` is what its blocking form takes.
template <class Collective, class... Given>
Job in_form(const Arguments& a, const Collective& collective, Given... given) {
  const MpiCalls& mpi = a.mpi;
  if (a.form == Form::blocking) return [=] { collective.blocking(given...); };
  if (a.form == Form::nonblocking) {
    return [=, &mpi] {
      MPI_Request request = MPI_REQUEST_NULL;
      collective.nonblocking(given..., &request);
      mpi.Wait(&request, MPI_STATUS_IGNORE);
    };
  }
  const auto request = kept_requests(mpi, 1);
  collective.persistent(given..., MPI_INFO_NULL, request->data());
  return [&mpi, request] {
    mpi.Start(request->data());
    mpi.Wait(request->data(), MPI_STATUS_IGNORE);
  };
}

template <Job (*from_root)(const Arguments&, int)>
Job from_each_root(const Arguments& a) {
  const Job first = from_root(a, 0);
  return in_turn(first, from_root(a, 1));
}

Job bcast(const Arguments& a, int root) {
  const Operand& own = root == world_rank() ? a.send : a.receive;
  return in_form(a, a.mpi.Bcast, own.base, own.count, own.type, root, MPI_COMM_WORLD);
}

template <auto collective>
Job rooted(const Arguments& a, int root) {
  const auto& [mpi, form, out, in] = a;
  return in_form(a, mpi.*collective, out.base, out.count, out.type, in.base, in.count, in.type,
                 root, MPI_COMM_WORLD);
}

Job gatherv(const Arguments& a, int root) {
  const auto& [mpi, form, out, in] = a;
  return in_form(a, mpi.Gatherv, out.base, out.count, out.type, in.base, in.counts.data(),
                 in.displacements.data(), in.type, root, MPI_COMM_WORLD);
}

Job scatterv(const Arguments& a, int root) {
  const auto& [mpi, form, out, in] = a;
  return in_form(a, mpi.Scatterv, out.base, out.counts.data(), out.displacements.data(), out.type,
                 in.base, in.count, in.type, root, MPI_COMM_WORLD);
}

MPI_Comm world() { return MPI_COMM_WORLD; }

/// Each rank's only neighbour is the other.
MPI_Comm neighbours() {
  static MPI_Comm graph = MPI_COMM_NULL;
  const int peer = peer_rank();
  const int weight = 1;
  if (graph == MPI_COMM_NULL) {
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &peer, &weight, 1, &peer, &weight,
                                   MPI_INFO_NULL, 0, &graph);
  }
  return graph;
}

template <auto collective, MPI_Comm (*comm)()>
Job uniform(const Arguments& a) {
  const auto& [mpi, form, out, in] = a;
  return in_form(a, mpi.*collective, out.base, out.count, out.type, in.base, in.count, in.type,
                 comm());
}

template <auto collective, MPI_Comm (*comm)()>
Job allgatherv(const Arguments& a) {
  const auto& [mpi, form, out, in] = a;
  return in_form(a, mpi.*collective, out.base, out.count, out.type, in.base, in.counts.data(),
                 in.displacements.data(), in.type, comm());
}

template <auto collective, MPI_Comm (*comm)()>
Job alltoallv(const Arguments& a) {
  const auto& [mpi, form, out, in] = a;
  return in_form(a, mpi.*collective, out.base, out.counts.data(), out.displacements.data(),
                 out.type, in.base, in.counts.data(), in.displacements.data(), in.type, comm());
}

template <auto collective, MPI_Comm (*comm)(), auto offsets>
Job alltoallw(const Arguments& a) {
  const auto& [mpi, form, out, in] = a;
  return in_form(a, mpi.*collective, out.base, out.counts.data(), (out.*offsets).data(),
                 out.types.data(), in.base, in.counts.data(), (in.*offsets).data(), in.types.data(),
                 comm());
}

std::vector<Call> blocking_collectives() {
  using M = MpiCalls;
  constexpr Form form = Form::blocking;
  return {
      {"Bcast", from_each_root<bcast>},
      {"Gather", from_each_root<rooted<&M::Gather>>, form, 1, 2},
      {"Gatherv", from_each_root<gatherv>, form, 1, 2},
      {"Scatter", from_each_root<rooted<&M::Scatter>>, form, 2, 1},
      {"Scatterv", from_each_root<scatterv>, form, 2, 1},
      {"Allgather", uniform<&M::Allgather, world>, form, 1, 2},
      {"Allgatherv", allgatherv<&M::Allgatherv, world>, form, 1, 2},
      {"Alltoall", uniform<&M::Alltoall, world>, form, 2, 2},
      {"Alltoallv", alltoallv<&M::Alltoallv, world>, form, 2, 2},
      {"Alltoallw", alltoallw<&M::Alltoallw, world, &Operand::displacements_bytes>, form, 2, 2},
      {"Neighbor_allgather", uniform<&M::Neighbor_allgather, neighbours>},
      {"Neighbor_allgatherv", allgatherv<&M::Neighbor_allgatherv, neighbours>},
      {"Neighbor_alltoall", uniform<&M::Neighbor_alltoall, neighbours>},
      {"Neighbor_alltoallv", alltoallv<&M::Neighbor_alltoallv, neighbours>},
      {"Neighbor_alltoallw", alltoallw<&M::Neighbor_alltoallw, neighbours, &Operand::addresses>},
  };
}

std::string name_in(Form form, std::string name) {
  if (form == Form::blocking) return name;
  if (form == Form::persistent) return name + "_init";
  name[0] = static_cast<char>(std::tolower(name[0]));
  return 'I' + name;
}

}  // namespace

std::vector<Call> calls() {
  std::vector<Call> all{
      {.name = "Pack", .prepare = pack, .sides = {Sides::send}},
      {.name = "Unpack", .prepare = unpack, .sides = {Sides::recv}},
      {"Send", send_and_recv},
      {"Isend", isend_and_irecv, Form::nonblocking},
      {"Send_init", persistent_pair, Form::persistent},
      {"Sendrecv", sendrecv},
      {.name = "Sendrecv_replace", .prepare = sendrecv_replace, .sides = {Sides::both}},
      {"Mrecv", matched_receive},
      {"Imrecv", matched_receive, Form::nonblocking},
  };
  for (const Call& blocking : blocking_collectives()) {
    for (const Form form : {Form::blocking, Form::nonblocking, Form::persistent}) {
      Call& call = all.emplace_back(blocking);
      call.name = name_in(form, blocking.name);
      call.form = form;
    }
  }
  return all;
}

}  // namespace dtpack::bench
