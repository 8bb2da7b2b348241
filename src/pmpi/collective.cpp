#include "pmpi/collective.hpp"

#include <algorithm>

#include "mpi/policy.hpp"

namespace dtpack::pmpi {
namespace {

CollectivePeers with_neighbors(CollectivePeers peers, const CollectiveCall& call) {
  peers.list_neighbors(call);
  return peers;
}

/// Whether MPICH would refuse the call for its buffers, which staging would hide from it.
bool is_aliased(const CollectiveCall& call, const CollectivePeers& peers) {
  const Blocks& sent = call.sent;
  const Blocks& received = call.received;
  if (!mpi::policy.refuses_aliased_blocks || has_neighbors(call.pattern) ||
      peers.destinations.blocks == 0 || peers.sources.blocks == 0 || peers.own_rank < 0 ||
      sent.datatype != received.datatype || !sent.has_arrays() || !received.has_arrays())
    return false;
  if (call.pattern == Pattern::alltoall) {
    return sent.address == received.address && sent.count == received.count &&
           sent.counts.data == received.counts.data && sent.datatypes == received.datatypes;
  }
  const Blocks& one = call.pattern == Pattern::scatter ? received : sent;
  const Blocks& all = call.pattern == Pattern::scatter ? sent : received;
  if (one.count == 0 || all.count_of(peers.own_rank) == 0 || !is_enrolled(one.datatype))
    return false;
  // It goes by the size, and not the extent.
  return one.address == all.address_of(peers.own_rank, size_of(one.datatype));
}

/// Whether a rank has a block for itself, or from itself, in that kind of memory.
bool has_own_block_in(bool device_memory, const Blocks& blocks, const Peers& peers, int own_rank) {
  if (!blocks.has_arrays() || blocks.address == MPI_IN_PLACE) return false;
  for (int i = 0; i < peers.blocks; ++i) {
    if (peers.of(i) != own_rank || blocks.count_of(i) <= 0) continue;
    const Buffer block = block_of(blocks, i);
    const void* const first = moved(block.address, import_of(block.datatype).type.true_lb());
    if (looks_like_device(first) == device_memory) return true;
  }
  return false;
}

bool uploads_to_itself(const CollectiveCall& call, const CollectivePeers& peers) {
  return mpi::policy.copies_to_itself_on_cpu && !device::all_memory_is_host() &&
         mpi_takes_device_memory() &&
         has_own_block_in(false, call.sent, peers.destinations, peers.own_rank) &&
         has_own_block_in(true, call.received, peers.sources, peers.own_rank);
}

Traffic traffic_of(const Blocks& blocks, const Peers& peers) {
  Traffic traffic;
  for (int i = 0; i < peers.blocks; ++i) {
    if (peers.of(i) != MPI_PROC_NULL)
      traffic = traffic + Traffic(blocks.count_of(i), blocks.datatype_of(i));
  }
  return traffic;
}

}  // namespace

Collective::Collective(const CollectiveCall& call, const CollectivePeers& peers)
    : call_(call),
      peers_(with_neighbors(peers, call)),
      is_refused_(is_aliased(call, peers_)),
      own_block_(take_own_block()),
      uploads_to_itself_(uploads_to_itself(call_, peers_)),
      sent_(buffers_for(Access::read)),
      received_(buffers_for(Access::write)) {}

std::unique_ptr<OwnBlock> Collective::take_own_block() {
  std::unique_ptr<OwnBlock> block = is_refused_ ? nullptr : OwnBlock::find(call_, peers_);
  if (block) block->take_out_of(call_, peers_);
  return block;
}

CollectiveBuffers Collective::buffers_for(Access access) const {
  const bool sends = access == Access::read;
  const Peers none;
  const Peers& peers = is_refused_ ? none : sends ? peers_.destinations : peers_.sources;
  const CallKind kind =
      call_.pattern == Pattern::allgather ? CallKind::allgather : CallKind::collective;
  return {sends ? call_.sent : call_.received,
          peers,
          call_.comm,
          {access, kind, call_.is_persistent, uploads_to_itself_}};
}

Outcome Collective::outcome() const {
  if (is_refused_) return Outcome::erroneous;
  return own_block_ ? Outcome::handled : std::min(sent_.outcome(), received_.outcome());
}

Traffic Collective::traffic() const {
  Traffic sum =
      traffic_of(call_.sent, peers_.destinations) + traffic_of(call_.received, peers_.sources);
  sum.handled_bytes = sent_.staged_bytes() + received_.staged_bytes();
  return own_block_ ? sum + own_block_->traffic() : sum;
}

void Collective::start() const {
  sent_.pack();
  received_.pack();
}

void Collective::finish(int code) const {
  received_.unpack();
  if (own_block_ && has_completed(code)) own_block_->copy();
}

}  // namespace dtpack::pmpi
