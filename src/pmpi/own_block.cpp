#include "pmpi/own_block.hpp"

#include <optional>
#include <utility>

#include "base/quietly.hpp"
#include "dtpack/mpi.hpp"
#include "move/check.hpp"
#include "mpi/datatype/contents.hpp"
#include "pmpi/datatypes.hpp"

namespace dtpack::pmpi {
namespace {

/// One end of the block.
struct End {
  End(const Blocks& its_blocks, int its_index, bool is_persistent)
      : blocks(its_blocks),
        index(its_index),
        import(is_persistent || settings().force ? import_of(blocks.datatype_of(index))
                                                 : import_so_far(blocks.datatype_of(index))) {}

  [[nodiscard]] bool gains() const {
    const std::int64_t count = blocks.count_of(index);
    return import.outcome == Outcome::handled && count > 0 &&
           (settings().force || copying_gains(import.profile, count));
  }

  [[nodiscard]] std::optional<View> view() const {
    MPI_Datatype datatype = blocks.datatype_of(index);
    const bool is_imported = import.outcome == Outcome::handled || import.outcome == Outcome::dense;
    if (!is_imported && (datatype == MPI_DATATYPE_NULL || mpi::is_derived(datatype))) return {};
    const Type type = is_imported ? import.type : from_mpi(datatype);
    View found(blocks.address_of(index, type.extent()), type, blocks.count_of(index));
    if (found.memory() != Memory::host) return {};
    return found;
  }

  [[nodiscard]] Traffic traffic() const {
    return {blocks.count_of(index), blocks.datatype_of(index), true};
  }

  const Blocks& blocks;
  int index;
  const Import& import;
};

bool can_hide_own_block(const CollectiveCall& call, const CollectivePeers& peers) {
  const bool has_counts =
      call.pattern == Pattern::alltoall && call.sent.shape != Blocks::Shape::uniform;
  return (has_counts || call.pattern == Pattern::gather || call.pattern == Pattern::scatter) &&
         peers.own_rank >= 0 && peers.sources.blocks > 0 && peers.destinations.blocks > 0 &&
         call.sent.has_arrays() && call.received.has_arrays() &&
         call.sent.address != MPI_IN_PLACE && call.received.address != MPI_IN_PLACE;
}

}  // namespace

std::unique_ptr<OwnBlock> OwnBlock::find(const CollectiveCall& call, const CollectivePeers& peers) {
  if (!can_hide_own_block(call, peers)) return nullptr;
  const End from(call.sent, peers.own_rank - peers.destinations.first, call.is_persistent);
  const End to(call.received, peers.own_rank - peers.sources.first, call.is_persistent);
  if (!from.gains() && !to.gains()) return nullptr;
  std::unique_ptr<OwnBlock> block;
  // Whatever a copy would refuse, such as another signature, is for MPI to judge.
  detail::quietly([&] {
    std::optional<View> source = from.view();
    std::optional<View> destination = to.view();
    if (!source || !destination || source->size() != destination->size()) return;
    block = std::make_unique<OwnBlock>(std::move(*source), std::move(*destination));
    if (settings().stats) block->traffic_ = from.traffic() + to.traffic();
  });
  return block;
}

OwnBlock::OwnBlock(View source, View destination)
    : source_(std::move(source)),
      destination_(std::move(destination)),
      move_(detail::check_copy("collective", source_, destination_, Op::replace, {})) {}

void OwnBlock::take_out_of(CollectiveCall& call, CollectivePeers& peers) {
  if (call.pattern != Pattern::alltoall) {
    (call.pattern == Pattern::gather ? call.sent : call.received).address = MPI_IN_PLACE;
    peers = CollectivePeers(call);
    return;
  }
  call.sent.counts = send_counts_.copy(call.sent.counts, peers.destinations.blocks);
  call.received.counts = receive_counts_.copy(call.received.counts, peers.sources.blocks);
  send_counts_.set(peers.own_rank, 0);
  receive_counts_.set(peers.own_rank, 0);
}

}  // namespace dtpack::pmpi
