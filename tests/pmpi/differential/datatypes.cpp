#include "datatypes.hpp"

#include <algorithm>
#include <utility>

#include "calls.hpp"

namespace dtpack::differential {
namespace {

std::string spelled(const Type& type) { return type->definition; }
std::string spelled(MPI_Aint number) { return text(number); }
template <class T>
std::string spelled(const std::vector<T>& list) {
  constexpr std::size_t most_shown = 12;
  std::string shown;
  for (std::size_t i = 0; i < std::min(list.size(), most_shown); ++i) {
    shown += text(i == 0 ? "" : " ", spelled(list[i]));
  }
  return text("[", shown, list.size() > most_shown ? " ...]" : "]");
}

/// An argument of a constructor, in the form that MPI takes.
template <class T>
auto lowered(const T& number) {
  return number;
}
template <class T>
const T* lowered(const std::vector<T>& list) {
  return list.data();
}
MPI_Datatype lowered(const Type& type) { return type->handle; }

template <class Constructor, class... Arguments>
Type construct(const char* name, Constructor constructor, const Arguments&... arguments) {
  MPI_Datatype handle = MPI_DATATYPE_NULL;
  constructor(lowered(arguments)..., &handle);
  std::string listed = (text(spelled(arguments), ",") + ...);
  listed.back() = ')';
  return std::make_shared<Datatype>(handle, text(name, "(", listed));
}

MPI_Aint round_up(MPI_Aint bytes, MPI_Aint unit) { return bytes + (unit - bytes % unit) % unit; }

Type contiguous(int count, const Type& type) {
  return construct("contiguous", MPI_Type_contiguous, count, type);
}

Type resized(const Type& type, MPI_Aint lb, MPI_Aint extent) {
  return construct("resized", MPI_Type_create_resized, type, lb, extent);
}

Type committed(Type type) {
  if (type->derived) MPI_Type_commit(&type->handle);
  return type;
}

/// The types that MPI says `type` was built from.
std::vector<Type> members_of(const Type& type, const std::string& definition) {
  int integer_count = 0;
  int address_count = 0;
  int type_count = 0;
  int combiner = 0;
  MPI_Type_get_envelope(type->handle, &integer_count, &address_count, &type_count, &combiner);
  std::vector<int> integers(integer_count + 1);
  std::vector<MPI_Aint> addresses(address_count + 1);
  std::vector<MPI_Datatype> handles(type_count);
  MPI_Type_get_contents(type->handle, integer_count, address_count, type_count, integers.data(),
                        addresses.data(), handles.data());
  std::vector<Type> members(type_count);
  for (int i = 0; i < type_count; ++i) {
    members[i] = std::make_shared<Datatype>(handles[i], definition);
  }
  return members;
}

/// MPICH sends long dense data in pieces, and raises an error where one ends inside an element.
/// That can happen unless each element of packed records lies at a multiple of its size.
bool needs_gaps(const Record& record) {
  MPI_Count offset_bytes = 0;
  for (const auto& [basic, count] : record.fields) {
    const MPI_Count size = basic->size_bytes;
    if (size != basic->extent || offset_bytes % size != 0 || record.size_bytes % size != 0)
      return is_mpich;
    offset_bytes += count * size;
  }
  return false;
}

/// Builds types in which no byte occurs twice, however often they are repeated.
class TypeBuilder {
 public:
  TypeBuilder(Random& random, const Record& record) : random_(random), record_(record) {
    // Open MPI 5 rounds a stride down to a multiple of its element's size.
    if (open_mpi_version < 5) return;
    for (const Record::Field& field : record.fields)
      alignment_ = std::max(alignment_, field.basic->extent);
  }

  [[nodiscard]] MPI_Aint aligned(MPI_Aint bytes) const { return round_up(bytes, alignment_); }

  Type nested(int records, int depth) {
    Type type = depth == 0 || records == 0 ? plain(records) : constructed(records, depth - 1);
    const MPI_Aint extent = aligned(std::max(type->extent, type->true_extent));
    if (extent != type->extent) type = resized(type, type->true_lb, extent);
    // A member may have been committed, and even used, in its own right.
    return random_.one_in(6) ? committed(type) : type;
  }

  /// One column of a matrix, resized so that its copies are the next columns.
  Type column(int records, int columns, int depth) {
    const int cell_records = random_.one_in(3) ? random_.divisor_of(records) : 1;
    const Type cell = nested(cell_records, depth);
    const int pitch = columns + spare(cell);
    const Type cells = construct("vector", MPI_Type_vector, records / cell_records, 1, pitch, cell);
    return resized(cells, cell->lb, cell->extent);
  }

 private:
  Type constructed(int records, int depth) {
    switch (random_.below(12)) {
      case 0:
      case 1:
      case 2:
        return strided(records, depth);
      case 3:
      case 4:
        return indexed(records, depth);
      case 5:
        return halves(records, depth);
      case 6:
        return subarray(records, depth);
      case 7:
        return darray(records, depth);
      case 8: {
        const int columns = random_.divisor_of(records);
        return contiguous(columns, column(records / columns, columns, depth));
      }
      case 9: {
        const int count = random_.divisor_of(records);
        return contiguous(count, nested(records / count, depth));
      }
      default:
        return disguised(nested(records, depth));
    }
  }

  /// A gap in copies of `type`. There is none once it is sparse, which keeps the buffers small.
  int spare(const Type& type) {
    const int copies = random_.pick({0, 1, 1, 2});
    return type->extent > 4 * type->size_bytes + 16 ? 0 : copies;
  }
  MPI_Aint spare_bytes() { return aligned(random_.pick({0, 1, 3, 4, 8, 8, 16, 24})); }

  Type plain(int records) {
    std::vector<Type> basics;
    std::vector<int> counts;
    for (const Record::Field& field : record_.fields) {
      basics.push_back(field.basic);
      counts.push_back(field.count);
    }
    const bool is_basic = counts == std::vector{1};
    Type one = is_basic ? basics.front() : structure(counts, basics, needs_gaps(record_) ? 1 : 0);
    if (one->extent != aligned(one->extent)) one = resized(one, one->lb, aligned(one->extent));
    return records == 1 ? one : contiguous(records, one);
  }

  Type structure(const std::vector<int>& counts, const std::vector<Type>& members,
                 int least_gap_bytes = 0) {
    const int count = static_cast<int>(members.size());
    const MPI_Aint alignment = aligned(random_.pick({1, 8, 8}));
    std::vector<MPI_Aint> displacements(count);
    std::vector<MPI_Datatype> handles(count);
    MPI_Aint end = random_.pick({0, 0, 0, 16, -40});
    for (const int i : random_.order(count)) {
      end = round_up(end, alignment);
      displacements[i] = end - members[i]->true_lb;
      handles[i] = members[i]->handle;
      end += counts[i] * members[i]->extent + (random_.one_in(3) ? spare_bytes() : 0) +
             least_gap_bytes;
    }
    MPI_Datatype handle = MPI_DATATYPE_NULL;
    MPI_Type_create_struct(count, counts.data(), displacements.data(), handles.data(), &handle);
    return std::make_shared<Datatype>(
        handle,
        text("struct(", spelled(counts), ",", spelled(displacements), ",", spelled(members), ")"));
  }

  /// A struct of two layouts, either of which may be empty.
  Type halves(int records, int depth) {
    const int first = records / random_.divisor_of(records) - (random_.one_in(8) ? 1 : 0);
    return structure({1, 1}, {nested(first, depth), nested(records - first, depth)});
  }

  Type strided(int records, int depth) {
    const int count = records / random_.divisor_of(random_.divisor_of(records));
    const int length = random_.divisor_of(records / count);
    const Type member = nested(records / count / length, depth);
    int sign = random_.one_in(5) ? -1 : 1;
    // Open MPI takes a stride of -1 byte for the extent.
    if (length * member->extent == 1) sign = 1;
    const int stride = sign * (length + spare(member));
    if (random_.one_in(2))
      return construct("vector", MPI_Type_vector, count, length, stride, member);
    const MPI_Aint stride_bytes = stride * member->extent + sign * spare_bytes();
    return construct("hvector", MPI_Type_create_hvector, count, length, stride_bytes, member);
  }

  Type indexed(int records, int depth) {
    const int copies = records / random_.divisor_of(random_.divisor_of(records));
    const Type member = nested(records / copies, depth);
    const bool equal = random_.one_in(2);
    const int length = std::max(random_.divisor_of(copies), copies > 4096 ? copies : 1);
    std::vector<int> lengths;
    for (int left = copies; left > 0; left -= lengths.back()) {
      lengths.push_back(equal ? length : std::min(left, random_.below(2 * length + 1)));
    }
    const int count = static_cast<int>(lengths.size());
    std::vector<int> starts(count);
    std::vector<MPI_Aint> starts_bytes(count);
    int end = random_.pick({0, 0, 1, -3});
    const MPI_Aint shift_bytes = spare_bytes();
    for (const int i : random_.order(count)) {
      starts[i] = end;
      starts_bytes[i] = end * member->extent + shift_bytes;
      end += lengths[i] + spare(member);
    }
    if (random_.one_in(2)) {
      return equal ? construct("indexed_block", MPI_Type_create_indexed_block, count, length,
                               starts, member)
                   : construct("indexed", MPI_Type_indexed, count, lengths, starts, member);
    }
    return equal ? construct("hindexed_block", MPI_Type_create_hindexed_block, count, length,
                             starts_bytes, member)
                 : construct("hindexed", MPI_Type_create_hindexed, count, lengths, starts_bytes,
                             member);
  }

  /// The sides of a box, which leave `records` to each of its cells.
  std::vector<int> box(int& records) {
    std::vector<int> sides(random_.between(1, 3));
    for (int& side : sides) {
      side = random_.divisor_of(records);
      records /= side;
    }
    return sides;
  }
  int array_order() { return random_.pick<int>({MPI_ORDER_C, MPI_ORDER_FORTRAN}); }

  Type subarray(int records, int depth) {
    const std::vector<int> sides = box(records);
    const Type cell = nested(records, depth);
    std::vector<int> sizes;
    std::vector<int> starts;
    for (const int side : sides) {
      const int margin = spare(cell);
      sizes.push_back(side + margin);
      starts.push_back(random_.below(margin + 1));
    }
    return construct("subarray", MPI_Type_create_subarray, static_cast<int>(sides.size()), sizes,
                     sides, starts, array_order(), cell);
  }

  Type darray(int records, int depth) {
    const std::vector<int> sides = box(records);
    const Type cell = nested(records, depth);
    std::vector<int> sizes;
    std::vector<int> distributions;
    std::vector<int> blocks;
    std::vector<int> grid;
    int processes = 1;
    for (const int side : sides) {
      grid.push_back(spare(cell) > 0 ? 2 : 1);
      processes *= grid.back();
      sizes.push_back(side * grid.back());
      const bool cyclic = random_.one_in(2);
      distributions.push_back(cyclic ? MPI_DISTRIBUTE_CYCLIC : MPI_DISTRIBUTE_BLOCK);
      blocks.push_back(cyclic ? random_.divisor_of(side) : MPI_DISTRIBUTE_DFLT_DARG);
    }
    const int process = random_.below(processes);
    return construct("darray", MPI_Type_create_darray, processes, process,
                     static_cast<int>(sides.size()), sizes, distributions, blocks, grid,
                     array_order(), cell);
  }

  /// The same data under another handle.
  Type disguised(const Type& type) {
    switch (random_.below(3)) {
      case 0:
        return construct("dup", MPI_Type_dup, type);
      case 1:
        return members_of(contiguous(2, type), text("contents(", spelled(type), ")")).front();
      default: {
        const MPI_Aint lb = type->true_lb + random_.pick({0, 0, -8, 4});
        return resized(type, lb, type->true_extent + spare_bytes());
      }
    }
  }

  Random& random_;
  const Record& record_;
  MPI_Aint alignment_ = 1;
};

Type random_basic(Random& random) {
  const auto [handle, name] =
      random.pick<std::pair<MPI_Datatype, const char*>>({{MPI_BYTE, "byte"},
                                                         {MPI_CHAR, "char"},
                                                         {MPI_SHORT, "short"},
                                                         {MPI_INT, "int"},
                                                         {MPI_INT, "int"},
                                                         {MPI_UNSIGNED_LONG, "unsigned_long"},
                                                         {MPI_FLOAT, "float"},
                                                         {MPI_DOUBLE, "double"},
                                                         {MPI_DOUBLE, "double"},
                                                         {MPI_C_DOUBLE_COMPLEX, "c_double_complex"},
                                                         {MPI_2INT, "2int"},
                                                         {MPI_DOUBLE_INT, "double_int"}});
  return std::make_shared<Datatype>(handle, name);
}

}  // namespace

Datatype::Datatype(MPI_Datatype owned, std::string how_built)
    : handle(owned), definition(std::move(how_built)) {
  int ignored = 0;
  int combiner = 0;
  MPI_Type_get_envelope(handle, &ignored, &ignored, &ignored, &combiner);
  derived = combiner != MPI_COMBINER_NAMED;
  MPI_Type_size_x(handle, &size_bytes);
  MPI_Type_get_extent(handle, &lb, &extent);
  // The true bounds of an empty type mean nothing, and Open MPI's are huge.
  if (size_bytes > 0) MPI_Type_get_true_extent(handle, &true_lb, &true_extent);
}

Datatype::~Datatype() {
  if (derived) MPI_Type_free(&handle);
}

Record random_record(Random& random) {
  Record record;
  const int fields = random.pick({1, 1, 1, 2, 3});
  for (int i = 0; i < fields; ++i) {
    const Record::Field field{random_basic(random), fields == 1 ? 1 : random.between(1, 3)};
    record.fields.push_back(field);
    record.size_bytes += field.count * static_cast<int>(field.basic->size_bytes);
  }
  return record;
}

int random_length(Random& random, const Record& record, int most_bytes, bool may_travel_packed) {
  const bool may_be_dense = may_travel_packed || record.fields.size() == 1;
  if (may_be_dense && needs_gaps(record)) most_bytes = std::min(most_bytes, 2 << 10);
  // These lie on both sides of each MPI's limits for inline, eager and rendezvous messages.
  const int bytes = random.pick({0, 16, 64, 64, 256, 256, 1 << 10, 1 << 10, 4 << 10, 4 << 10,
                                 16 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20});
  if (bytes == 0) return 0;
  int records = 1;
  for (;;) {
    const int more = records * random.pick({2, 2, 2, 3, 5, 7});
    if (more * record.size_bytes > std::min(2 * bytes, most_bytes)) return records;
    records = more;
  }
}

Type random_type(Random& random, const Record& record, const Need& need) {
  TypeBuilder builder(random, record);
  const int depth = random.pick({0, 1, 1, 1, 2, 2, 3, 4});
  const bool transposed = random.one_in(6) && need.records > 0;
  Type type = transposed ? builder.column(need.records, std::max(need.repeats, 1), depth / 2)
                         : builder.nested(need.records, depth);
  switch (random.below(24)) {
    case 0:
      return committed(need.use == Use::collective ? type : resized(type, type->lb, -type->extent));
    case 1:
      return committed(need.use == Use::send ? resized(type, 0, builder.aligned(type->extent / 2))
                                             : type);
    case 2:
    case 3:
      // The duplicate of a committed type needs no commit.
      return construct("dup_of_committed", MPI_Type_dup, committed(type));
    case 4:
    case 5:
      // Some MPIs hand out the members themselves, so that freeing them must not end their life.
      if (committed(type)->derived) members_of(contiguous(1, type), "");
      if (type->derived) members_of(type, "");
      return type;
    default:
      return committed(type);
  }
}

Type byte_type() { return std::make_shared<Datatype>(MPI_BYTE, "byte"); }

Type uncommitted_type() { return construct("vector", MPI_Type_vector, 2, 1, 2, byte_type()); }

Type at_address(const Type& type, const void* address) {
  MPI_Aint shift = 0;
  MPI_Get_address(address, &shift);
  const Type shifted =
      construct("", MPI_Type_create_hindexed_block, 1, 1, std::vector{shift}, type);
  Type placed = committed(resized(shifted, type->lb + shift, type->extent));
  placed->definition = text("at_address(", spelled(type), ")");
  return placed;
}

}  // namespace dtpack::differential
