#include "pmpi/collective_buffers.hpp"

#include <algorithm>
#include <unordered_map>

#include "device/streams.hpp"
#include "dtpack/constructors.hpp"
#include "view/view_access.hpp"

namespace dtpack::pmpi {
namespace {

using detail::Node;
using detail::node_of;
using detail::ViewAccess;

/// Makes types with the same signatures and no gaps.
class Compactor {
 public:
  Type compact(const Type& type) {
    const Node& node = node_of(type);
    if (node.is_scalar()) return type;
    if (const auto known = made_.find(&node); known != made_.end()) return known->second;
    return made_.emplace(&node, resized(without_gaps(node), 0, type.size())).first->second;
  }

 private:
  Type without_gaps(const Node& node) {
    const std::optional<Basic>& basic = node.summary.basic;
    if (basic && detail::basic_node(*basic).is_scalar()) {
      return contiguous(node.summary.elements, *basic);
    }
    if (node.array || node.members.size() == 1) {
      const Type& element = node.array ? node.array->element : node.members[0];
      return contiguous(node.summary.size / element.size(), compact(element));
    }
    std::vector<std::int64_t> lengths;
    std::vector<std::int64_t> offsets;
    std::vector<Type> members;
    for (std::int64_t i = 0, offset = 0; i < node.count; ++i) {
      lengths.push_back(node.length(i));
      offsets.push_back(offset);
      members.push_back(compact(node.member(i)));
      offset += node.length(i) * node.member(i).size();
    }
    return structure(lengths, offsets, std::move(members));
  }

  std::unordered_map<const Node*, Type> made_;
};

mpi::DatatypeCache::Value dense_datatype(const Type& type) {
  struct DenseDatatype : mpi::DatatypeCache {};
  const auto& cache = node_of(type).attachments.get<DenseDatatype>([] { return DenseDatatype(); });
  return cache.get({}, [&] { return Compactor().compact(type); });
}

bool in_same_memory(const View& a, const View& b) {
  const bool on_device = detail::is_device_memory(a.memory());
  return on_device == detail::is_device_memory(b.memory()) &&
         ViewAccess::location(a).device == ViewAccess::location(b).device;
}

bool has_own_handler(MPI_Comm comm) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  require_success(PMPI_Comm_get_errhandler(comm, &handler));
  const bool is_own = handler != MPI_ERRORS_ARE_FATAL && handler != MPI_ERRORS_RETURN;
  PMPI_Errhandler_free(&handler);
  return is_own;
}

}  // namespace

CollectiveBuffers::CollectiveBuffers(Use use, Types types, std::span<const Buffer> blocks,
                                     MPI_Comm comm, bool uploads_to_itself)
    : use_(use), comm_(comm) {
  outcome_ = attempt(blocks, [&] {
    const Outcome outcome = choose(types, blocks);
    if (outcome != Outcome::handled) return outcome;
    if (uploads_to_itself && use == Use::source) return Outcome::unsupported;
    stage(mpi_takes_device_memory() && !uploads_to_itself);
    return outcome;
  });
  if (!is_staged()) staged_.clear();
}

Outcome CollectiveBuffers::choose(Types types, std::span<const Buffer> blocks) {
  Outcome outcome = Outcome::no_data;
  Outcome of_largest = Outcome::no_data;
  std::int64_t largest = 0;
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].count == 0) continue;
    const Choice choice(blocks[i], use_ == Use::source ? Access::read : Access::write, comm_);
    if (blocks[i].count < 0 || choice.outcome() == Outcome::erroneous) return Outcome::erroneous;
    outcome = std::min(outcome, choice.outcome());
    const View* view = choice.view();
    const bool fits = view != nullptr && (staged_.empty() || in_same_memory(*view, views_[0]));
    if (types == Types::shared && !fits) {
      return view == nullptr ? choice.outcome() : Outcome::unsupported;
    }
    if (!fits || (types == Types::separate && choice.outcome() != Outcome::handled)) {
      leaves_data_ = true;
      continue;
    }
    staged_.push_back({i, {offset, view->size()}, ViewAccess::element(*view).size()});
    views_.push_back(*view);
    offset = detail::Checked{"collective"}.add(offset, view->size());
    if (view->size() > largest) {
      largest = view->size();
      of_largest = choice.outcome();
    }
  }
  return types == Types::shared ? of_largest : outcome;
}

void CollectiveBuffers::stage(bool in_device_memory) {
  for (std::size_t i = 0; i < staged_.size(); ++i)
    staged_[i].dense = dense_datatype(ViewAccess::element(views_[i]));
  const detail::Placement placement = placement_of(views_[0]);
  const Memory for_kernels = in_device_memory ? Memory::device : Memory::pinned;
  staging_.emplace(views_, placement,
                   detail::StagingOptions{.memory = placement.gpu ? for_kernels : Memory::host,
                                          .must_stage = true});
  staging_->allocate(detail::StagedView::Release::at_once);
  // After the program's own handler MPICH reports success, so unpacking must then change nothing.
  if (use_ != Use::destination || has_own_handler(comm_)) move(detail::Direction::pack);
}

void CollectiveBuffers::move(detail::Direction direction) const {
  const detail::Placement& placement = staging_->placement();
  const device::DeviceGuard guard = placement.enter();
  const device::WaitOnFailure before_the_scratch_goes(placement.kernels());
  for (const Block& block : staged_) {
    if (!block.is_left) staging_->move(direction, block.range, staging() + block.range.offset);
  }
  placement.wait();
}

MPI_Datatype CollectiveBuffers::shifted(const Block& block, MPI_Aint bytes) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  require_success(PMPI_Type_create_hindexed_block(1, 1, &bytes, block.dense->get(), &made));
  const mpi::OwnedDatatype moved(made);
  require_success(PMPI_Type_create_resized(moved.get(), bytes, block.element_bytes, &made));
  mpi::OwnedDatatype unpadded(made);
  require_success(PMPI_Type_commit(&made));
  return shifted_.emplace_back(std::move(unpadded)).get();
}

int CollectiveBuffers::finish(int code) const {
  if (code != MPI_SUCCESS || !is_staged() || use_ == Use::source) return code;
  return reporting(comm_, [&] {
    move(detail::Direction::unpack);
    return code;
  });
}

}  // namespace dtpack::pmpi
