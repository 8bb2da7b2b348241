#include "pmpi/collective_buffers.hpp"

#include <algorithm>
#include <utility>

#include "device/streams.hpp"
#include "move/check.hpp"
#include "mpi/policy.hpp"
#include "pmpi/entry_points.hpp"
#include "pmpi/stand_in.hpp"
#include "view/view_access.hpp"

namespace dtpack::pmpi {
namespace {

using detail::ViewAccess;
using Shape = Blocks::Shape;

constexpr detail::Checked checked{"collective"};

bool in_same_memory(const View& a, const View& b) {
  const bool on_device = detail::is_device_memory(a.memory());
  return on_device == detail::is_device_memory(b.memory()) &&
         ViewAccess::location(a).device == ViewAccess::location(b).device;
}

/// Zero for a block that MPI never touches, whatever the program gives.
std::int64_t count_in_use(const Blocks& blocks, const Peers& peers, int i) {
  return peers.of(i) == MPI_PROC_NULL ? 0 : blocks.count_of(i);
}

/// The blocks that hold data, as buffers. They are needed only after a failure.
std::vector<Buffer> list_blocks(const Blocks& given, const Peers& peers) {
  std::vector<Buffer> buffers;
  for (int i = 0; i < peers.blocks; ++i) {
    if (count_in_use(given, peers, i) > 0) buffers.push_back(block_of(given, i));
  }
  return buffers;
}

}  // namespace

Buffer block_of(const Blocks& blocks, int i) {
  // A block's own type is not imported here, since it may not have been used enough.
  const std::int64_t extent =
      blocks.shape == Shape::typed ? 0 : import_of(blocks.datatype).type.extent();
  return {blocks.address_of(i, extent), blocks.count_of(i), blocks.datatype_of(i)};
}

CollectiveBuffers::CollectiveBuffers(const Blocks& given, const Peers& peers, MPI_Comm comm,
                                     const Options& options)
    : options_(options), wire_(given) {
  if (peers.blocks == 0) return;
  if (!given.has_arrays() || given.address == MPI_IN_PLACE) {
    outcome_ = Outcome::erroneous;
    return;
  }
  const auto stage = [&] {
    const bool is_typed = given.shape == Shape::typed;
    const Outcome outcome =
        is_typed ? choose_typed(given, peers, comm) : choose_shared(given, peers, comm);
    if (outcome != Outcome::handled) return outcome;
    if (options.uploads_to_itself && options.access == Access::read) return Outcome::unsupported;
    allocate();
    is_typed ? substitute_typed(peers.blocks) : substitute_shared(peers);
    if (!options.is_persistent) pack();
    return outcome;
  };
  outcome_ = attempt([&] { return list_blocks(given, peers); }, stage);
  if (is_staged()) return;
  wire_ = given;
  runs_.clear();
}

Outcome CollectiveBuffers::choose_shared(const Blocks& given, const Peers& peers, MPI_Comm comm) {
  std::int64_t total = 0;
  int largest = 0;
  for (int i = 0; i < peers.blocks; ++i) {
    const std::int64_t count = count_in_use(given, peers, i);
    if (count < 0) return Outcome::erroneous;
    if (count > count_in_use(given, peers, largest)) largest = i;
    total = checked.add(total, count);
  }
  // Without its extent there is no telling whether the blocks are on a device.
  const bool may_wait = device::all_memory_is_host() && !options_.is_persistent;
  const Import& import =
      may_wait ? import_for({given.address, total, given.datatype}) : import_of(given.datatype);
  const Outcome screened = screen({given.address, total, given.datatype}, import, comm);
  if (screened != Outcome::handled) return screened;
  const Use use{options_.access, options_.kind, total};
  const Choice choice(block_of(given, largest), import, use, comm);
  if (!choice.is_handled()) return choice.outcome();
  if (given.shape == Shape::varying && !given.displacements.is_wide && !std::in_range<int>(total))
    return Outcome::unsupported;

  // One view of many blocks is moved faster than each alone, above all if they are columns.
  std::int64_t staged = 0;
  for (int i = 0; i < peers.blocks;) {
    const int first = i;
    std::int64_t count = 0;
    while (i < peers.blocks && count_in_use(given, peers, i) > 0 &&
           given.displacement_of(i) - given.displacement_of(first) == count)
      count += given.count_of(i++);
    if (count == 0) {
      if (given.shape == Shape::uniform) staged += given.count;
      ++i;
      continue;
    }
    const View& view =
        views_.emplace_back(given.address_of(first, import.type.extent()), import.type, count);
    if (!in_same_memory(view, views_[0])) return Outcome::unsupported;
    if (options_.access == Access::write) detail::require_destination("receive", view);
    runs_.push_back({first, checked.multiply(staged, import.type.size())});
    staged += count;
  }
  bytes_ = checked.multiply(staged, import.type.size());
  runs_[0].element = stand_in_for(import.type);
  return Outcome::handled;
}

Outcome CollectiveBuffers::choose_typed(const Blocks& given, const Peers& peers, MPI_Comm comm) {
  Outcome outcome = Outcome::no_data;
  for (int i = 0; i < peers.blocks; ++i) {
    if (count_in_use(given, peers, i) == 0) continue;
    const Buffer block = block_of(given, i);
    const Import& import = options_.is_persistent ? import_of(block.datatype) : import_for(block);
    const Choice choice(block, import, {options_.access, options_.kind}, comm);
    if (block.count < 0 || choice.outcome() == Outcome::erroneous) return Outcome::erroneous;
    outcome = std::min(outcome, choice.outcome());
    if (!choice.is_handled() || (!views_.empty() && !in_same_memory(choice.view(), views_[0]))) {
      leaves_data_ = true;
      continue;
    }
    views_.push_back(choice.view());
    runs_.push_back({i, bytes_, stand_in_for(import.type)});
    bytes_ = checked.add(bytes_, choice.view().size());
  }
  return outcome;
}

void CollectiveBuffers::allocate() {
  const detail::Placement placement = placement_of(views_[0]);
  const bool stays_on_device = mpi_takes_device_memory() && !options_.uploads_to_itself;
  const Memory for_kernels = stays_on_device ? Memory::device : Memory::pinned;
  staging_.emplace(views_, placement,
                   detail::StagingOptions{.memory = placement.gpu ? for_kernels : Memory::host,
                                          .must_stage = true});
  if (mpi::policy.overruns_receive_buffers && options_.access == Access::write && !placement.gpu) {
    staging_->use(guarded_.emplace(bytes_).data());
  } else {
    staging_->allocate(detail::StagedView::Release::at_once, bytes_ - staging_->size());
  }
}

void CollectiveBuffers::substitute_shared(const Peers& peers) {
  wire_.address = staging_->data();
  wire_.datatype = runs_[0].element->get();
  if (wire_.shape == Shape::uniform) return;
  wire_.displacements = displacements_.copy(wire_.displacements, peers.blocks);
  std::int64_t staged = 0;
  for (int i = 0; i < peers.blocks; ++i) {
    displacements_.set(i, staged);
    staged += count_in_use(wire_, peers, i);
  }
}

// The blocks that stay where they are still count from the program's address. The others then
// reach the staging buffer by their displacements or, if those cannot, by their datatypes.
void CollectiveBuffers::substitute_typed(int blocks) {
  wire_.displacements = displacements_.copy(wire_.displacements, blocks);
  datatypes_.assign(wire_.datatypes, wire_.datatypes + blocks);
  wire_.datatypes = datatypes_.data();
  if (!leaves_data_) wire_.address = staging_->data();
  const bool is_on_device = staging_->memory() == Memory::device;
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    Run& run = runs_[i];
    const MPI_Aint distance = reinterpret_cast<MPI_Aint>(staging_->data() + run.offset) -
                              reinterpret_cast<MPI_Aint>(wire_.address);
    // Open MPI knows device memory only by a block's pointer, which must then not be null.
    const bool reaches = (wire_.address != MPI_BOTTOM || is_on_device) &&
                         (wire_.displacements.is_wide || std::in_range<int>(distance));
    run.is_left = !reaches && looks_like_device(wire_.address) != is_on_device;
    if (run.is_left) continue;
    displacements_.set(run.first_block, reaches ? distance : 0);
    datatypes_[run.first_block] =
        reaches ? run.element->get()
                : shifted(run.element->get(), ViewAccess::element(views_[i]).size(), distance);
  }
}

/// `element`, which has `size` bytes, moved by `bytes`. It lives as long as the buffers.
MPI_Datatype CollectiveBuffers::shifted(MPI_Datatype element, std::int64_t size, MPI_Aint bytes) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  require_success(PMPI_Type_create_hindexed_block(1, 1, &bytes, element, &made));
  const mpi::OwnedDatatype moved(made);
  require_success(PMPI_Type_create_resized(moved.get(), bytes, size, &made));
  mpi::OwnedDatatype unpadded(made);
  require_success(DTPACK_MPI(MPI_Type_commit)(&made));
  return shifted_.emplace_back(std::move(unpadded)).get();
}

std::int64_t CollectiveBuffers::staged_bytes() const {
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < runs_.size(); ++i) bytes += runs_[i].is_left ? 0 : views_[i].size();
  return bytes;
}

void CollectiveBuffers::move(detail::Direction direction) const {
  if (runs_.empty()) return;
  const detail::Placement& placement = staging_->placement();
  const device::DeviceGuard guard = placement.enter();
  const device::WaitOnFailure before_the_scratch_goes(placement.kernels());
  ByteRange packed{0, 0};
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    packed = {packed.offset + packed.length, views_[i].size()};
    if (!runs_[i].is_left) staging_->move(direction, packed, staging_->data() + runs_[i].offset);
  }
  placement.wait();
}

}  // namespace dtpack::pmpi
