// to_mpi: spells a type out in the few constructors that every MPI gets right. Arrays arrive here
// already lowered to strided types, blocks without data are left out, and no level but the
// outermost has a negative extent.
#include <algorithm>
#include <functional>
#include <unordered_map>
#include <vector>

#include "comm/mpi/datatype.hpp"
#include "comm/mpi/predefined.hpp"
#include "dtpack/mpi.hpp"
#include "type/node.hpp"

namespace dtpack {
namespace mpi {
namespace {

using detail::Node;
using detail::node_of;

/// What a count past `int` is cut into.
constexpr std::int64_t chunk_count = std::int64_t{1} << 30;

/// Repetitions of a datatype, one extent apart.
struct Block {
  int length;
  MPI_Datatype datatype;
};

/// Blocks at byte displacements, in the arrays that MPI takes.
struct BlockList {
  std::vector<int> lengths;
  std::vector<MPI_Aint> displacements;
  std::vector<MPI_Datatype> datatypes;

  void add(Block block, std::int64_t displacement_bytes) {
    lengths.push_back(block.length);
    displacements.push_back(displacement_bytes);
    datatypes.push_back(block.datatype);
  }
};

template <class Value>
bool all_equal(const std::vector<Value>& values) {
  return std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
}

OwnedDatatype with_bounds(MPI_Datatype datatype, std::int64_t lb, std::int64_t extent) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  DTPACK_MPI_CALL(MPI_Type_create_resized, datatype, lb, extent, &made);
  return OwnedDatatype(made);
}

/// Makes datatypes, and frees them all at its end. MPI keeps those that others are built on.
class Builder {
 public:
  MPI_Datatype keep(OwnedDatatype datatype) {
    return made_.emplace_back(std::move(datatype)).get();
  }

  MPI_Datatype contiguous(Block block) {
    if (block.length == 1) return block.datatype;
    MPI_Datatype made = MPI_DATATYPE_NULL;
    DTPACK_MPI_CALL(MPI_Type_contiguous, block.length, block.datatype, &made);
    return keep(OwnedDatatype(made));
  }

  MPI_Datatype strided(std::int64_t count, std::int64_t stride_bytes, Block block) {
    if (count == 1) return contiguous(block);
    if (stride_bytes == -1) {
      // Open MPI reads a stride of -1 as "one extent", so step over pairs.
      BlockList pair;
      pair.add(block, 0);
      pair.add(block, -1);
      return in_groups(count, stride_bytes, block, 2, listed(pair));
    }
    if (count > max_count) {
      return in_groups(count, stride_bytes, block, chunk_count,
                       strided(chunk_count, stride_bytes, block));
    }
    MPI_Datatype made = MPI_DATATYPE_NULL;
    DTPACK_MPI_CALL(MPI_Type_create_hvector, static_cast<int>(count), block.length, stride_bytes,
                    block.datatype, &made);
    return keep(OwnedDatatype(made));
  }

  MPI_Datatype listed(const BlockList& list) {
    if (std::ssize(list.lengths) > max_count) {
      detail::fail(ErrorCode::limit, "to_mpi: a list has ", list.lengths.size(),
                   " blocks, and MPI takes at most ", max_count);
    }
    const int count = static_cast<int>(list.lengths.size());
    MPI_Datatype made = MPI_DATATYPE_NULL;
    if (!all_equal(list.datatypes)) {
      DTPACK_MPI_CALL(MPI_Type_create_struct, count, list.lengths.data(), list.displacements.data(),
                      list.datatypes.data(), &made);
    } else if (!all_equal(list.lengths)) {
      DTPACK_MPI_CALL(MPI_Type_create_hindexed, count, list.lengths.data(),
                      list.displacements.data(), list.datatypes[0], &made);
    } else {
      DTPACK_MPI_CALL(MPI_Type_create_hindexed_block, count, list.lengths[0],
                      list.displacements.data(), list.datatypes[0], &made);
    }
    return keep(OwnedDatatype(made));
  }

 private:
  /// `count` blocks as repetitions of `group`, which holds `group_count`, and then the rest.
  MPI_Datatype in_groups(std::int64_t count, std::int64_t stride_bytes, Block block,
                         std::int64_t group_count, MPI_Datatype group) {
    const std::int64_t groups = count / group_count;
    const std::int64_t rest = count % group_count;
    MPI_Datatype body =
        groups == 1 ? group : strided(groups, group_count * stride_bytes, {1, group});
    if (rest == 0) return body;
    BlockList parts;
    parts.add({1, body}, 0);
    parts.add({1, strided(rest, stride_bytes, block)}, (count - rest) * stride_bytes);
    return listed(parts);
  }

  std::vector<OwnedDatatype> made_;
};

class Exporter {
 public:
  OwnedDatatype convert(const Type& type) {
    const Node& node = node_of(type);
    MPI_Datatype predefined = named(node);
    if (predefined == MPI_DATATYPE_NULL) return with_bounds(data(node), type.lb(), type.extent());
    MPI_Datatype copy = MPI_DATATYPE_NULL;
    DTPACK_MPI_CALL(MPI_Type_dup, predefined, &copy);
    return OwnedDatatype(copy);
  }

 private:
  static MPI_Datatype named(const Node& node) {
    if (node.constructor != detail::Constructor::basic) return MPI_DATATYPE_NULL;
    return to_named(*node.summary.basic);
  }

  /// The node's data, with whatever bounds MPI gives it.
  MPI_Datatype data(const Node& node) {
    if (node.summary.size == 0) return builder_.contiguous({0, MPI_BYTE});
    if (node.is_scalar()) return unsigned_words(node.summary);
    if (node.displacements.empty()) {
      return builder_.strided(node.count, node.count > 1 ? node.displacement_bytes(1) : 0,
                              block(node.member(0), node.block_length));
    }
    BlockList list;
    for (std::int64_t i = 0; i < node.count; ++i) {
      if (node.length(i) == 0 || node.member(i).size() == 0) continue;
      list.add(block(node.member(i), node.length(i)), node.displacement_bytes(i));
    }
    return builder_.listed(list);
  }

  MPI_Datatype unsigned_words(const detail::Summary& scalar) {
    const std::int64_t word = std::min<std::int64_t>(scalar.alignment, 8);
    MPI_Datatype datatype = word == 1   ? MPI_UINT8_T
                            : word == 2 ? MPI_UINT16_T
                            : word == 4 ? MPI_UINT32_T
                                        : MPI_UINT64_T;
    return builder_.contiguous({static_cast<int>(scalar.size / word), datatype});
  }

  Block block(const Type& member, std::int64_t length) {
    MPI_Datatype datatype = pinned(member);
    if (length <= max_count && member.extent() > 0) return {static_cast<int>(length), datatype};
    return {1, builder_.strided(length, member.extent(), {1, datatype})};
  }

  /// A member with its own bounds or, unless its extent is positive, with its true bounds.
  MPI_Datatype pinned(const Type& member) {
    const Node& node = node_of(member);
    if (const auto known = converted_.find(&node); known != converted_.end()) return known->second;
    MPI_Datatype datatype = named(node);
    if (datatype == MPI_DATATYPE_NULL) {
      const bool usable = member.extent() > 0;
      datatype = builder_.keep(with_bounds(data(node), usable ? member.lb() : member.true_lb(),
                                           usable ? member.extent() : member.true_extent()));
    }
    converted_.emplace(&node, datatype);
    return datatype;
  }

  Builder builder_;
  std::unordered_map<const Node*, MPI_Datatype> converted_;
};

void verify(MPI_Datatype datatype, const Type& type) {
  const Measures measures(datatype);
  measures.require_data_of("to_mpi", type);
  if (measures.has_bounds_of(type)) return;
  detail::fail(ErrorCode::unsupported, "to_mpi: this MPI gives the datatype lb ", measures.lb,
               " and extent ", measures.extent, ", not ", type.lb(), " and ", type.extent());
}

}  // namespace
}  // namespace mpi

MPI_Datatype to_mpi(const Type& type) {
  mpi::require_running("to_mpi");
  const mpi::DatatypeErrorsReturn errors_return;
  mpi::OwnedDatatype result = mpi::Exporter().convert(type);
  MPI_Datatype handle = result.get();
  DTPACK_MPI_CALL(MPI_Type_commit, &handle);
  mpi::verify(handle, type);
  return result.release();
}

}  // namespace dtpack
