// MPI's default error handler ends the program, so no status is checked here.
#include "bench/harness/native_datatype.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "type/node.hpp"

namespace dtpack::bench {
namespace {

using detail::Constructor;

int narrow(std::int64_t value) { return static_cast<int>(value); }

std::vector<int> narrow(const std::vector<std::int64_t>& values) {
  return {values.begin(), values.end()};
}

MPI_Datatype predefined(Basic basic) {
  switch (basic) {
    case Basic::uint8:
      return MPI_UINT8_T;
    case Basic::uint16:
      return MPI_UINT16_T;
    case Basic::int32:
      return MPI_INT;
    case Basic::float32:
      return MPI_FLOAT;
    case Basic::float64:
      return MPI_DOUBLE;
    case Basic::complex64:
      return MPI_C_FLOAT_COMPLEX;
    case Basic::complex128:
      return MPI_C_DOUBLE_COMPLEX;
    default:
      detail::fail(ErrorCode::unsupported, "no native datatype for ", name(basic));
  }
}

int distribution_code(Distribution distribution) {
  if (distribution == Distribution::none) return MPI_DISTRIBUTE_NONE;
  return distribution == Distribution::block ? MPI_DISTRIBUTE_BLOCK : MPI_DISTRIBUTE_CYCLIC;
}

MPI_Datatype array_of(const detail::Node& node, MPI_Datatype element) {
  const detail::ArrayArguments& array = *node.array;
  const int dimensions = narrow(std::ssize(array.sizes));
  const int order = array.order == Order::c ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
  MPI_Datatype made = MPI_DATATYPE_NULL;
  if (node.constructor == Constructor::subarray) {
    MPI_Type_create_subarray(dimensions, narrow(array.sizes).data(), narrow(array.subsizes).data(),
                             narrow(array.starts).data(), order, element, &made);
    return made;
  }
  std::vector<int> distributions(dimensions);
  std::ranges::transform(array.distributions, distributions.begin(), distribution_code);
  MPI_Type_create_darray(narrow(array.processes), narrow(array.rank), dimensions,
                         narrow(array.sizes).data(), distributions.data(),
                         narrow(array.block_sizes).data(), narrow(array.process_grid).data(), order,
                         element, &made);
  return made;
}

MPI_Datatype blocks_of(const detail::Node& node, const std::vector<MPI_Datatype>& members) {
  const int count = narrow(node.count);
  const int length = narrow(node.block_length);
  const std::vector<int> lengths = narrow(detail::to_vector(node.lengths));
  const std::vector<int> displacements = narrow(detail::to_vector(node.displacements));
  const std::vector<MPI_Aint> addresses = detail::to_vector(node.displacements);
  MPI_Datatype made = MPI_DATATYPE_NULL;
  switch (node.constructor) {
    case Constructor::contiguous:
      MPI_Type_contiguous(count * length, members[0], &made);
      break;
    case Constructor::vector:
      MPI_Type_vector(count, length, narrow(node.stride), members[0], &made);
      break;
    case Constructor::hvector:
      MPI_Type_create_hvector(count, length, node.stride, members[0], &made);
      break;
    case Constructor::indexed:
      MPI_Type_indexed(count, lengths.data(), displacements.data(), members[0], &made);
      break;
    case Constructor::indexed_block:
      MPI_Type_create_indexed_block(count, length, displacements.data(), members[0], &made);
      break;
    case Constructor::structure:
      MPI_Type_create_struct(count, lengths.data(), addresses.data(), members.data(), &made);
      break;
    default:
      detail::fail(ErrorCode::unsupported, "no native datatype for ", name(node.constructor));
  }
  return made;
}

}  // namespace

NativeDatatype::NativeDatatype(const Type& type) {
  build(type);
  MPI_Type_commit(&derived_.back());
}

NativeDatatype::~NativeDatatype() {
  for (MPI_Datatype& level : derived_) MPI_Type_free(&level);
}

MPI_Datatype NativeDatatype::build(const Type& type) {
  const detail::Node& node = detail::node_of(type);
  if (node.is_scalar()) return predefined(type.basic().value());
  if (node.array) return derived_.emplace_back(array_of(node, build(node.array->element)));
  std::vector<MPI_Datatype> members;
  members.reserve(node.members.size());
  for (const Type& member : node.members) members.push_back(build(member));
  return derived_.emplace_back(blocks_of(node, members));
}

}  // namespace dtpack::bench
