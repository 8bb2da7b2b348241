#include "bench/pmpi/operand.hpp"

namespace dtpack::bench {
namespace {

int size_of(MPI_Datatype type) {
  int bytes = 0;
  MPI_Type_size(type, &bytes);
  return bytes;
}

}  // namespace

Operand::Operand(const MpiCalls& calls, const Layout& layout, const Shape& shape, bool derived)
    : mpi_(calls), derived_(derived) {
  Items items = layout.build(mpi_, shape);
  payload_bytes = items.count * size_of(items.type);
  if (derived) {
    mpi_.Type_commit(&items.type);
  } else {
    mpi_.Type_free(&items.type);
    items = {payload_bytes / size_of(layout.element), layout.element};
  }
  count = items.count;
  type = items.type;

  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_extent(type, &lower, &extent);
  counts = {count, count};
  types = {type, type};
  displacements = {0, count};
  addresses = {0, count * extent};
  displacements_bytes = {0, static_cast<int>(addresses[1])};

  MPI_Aint true_extent = 0;
  MPI_Type_get_true_extent(type, &lower, &true_extent);
  span_bytes = lower + true_extent + (count * shape.blocks - 1) * extent;
}

Operand::~Operand() {
  if (derived_) mpi_.Type_free(&type);
}

}  // namespace dtpack::bench
