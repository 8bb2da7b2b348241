// One description of the arguments of every collective that moves data without reducing it.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <vector>

#include "pmpi/buffer.hpp"

namespace dtpack::pmpi {

/// An array of counts or displacements. They are `int` or 64 bits wide, depending on the call.
struct Integers {
  Integers() = default;
  template <class Integer>
  explicit Integers(const Integer* values) : data(values), is_wide(sizeof(Integer) > sizeof(int)) {
    static_assert(sizeof(Integer) == sizeof(int) || sizeof(Integer) == sizeof(std::int64_t));
  }

  [[nodiscard]] std::int64_t operator[](int i) const {
    if (!is_wide) return static_cast<const int*>(data)[i];
    std::int64_t value = 0;  // It may be a long or a long long.
    __builtin_memcpy(&value, static_cast<const std::byte*>(data) + i * sizeof(value),
                     sizeof(value));
    return value;
  }

  const void* data = nullptr;
  bool is_wide = false;
};

/// A copy of such an array, which may be changed. It stays where it is if this is moved.
class OwnedIntegers {
 public:
  Integers copy(const Integers& given, int length) {
    given.is_wide ? wide_.resize(length) : narrow_.resize(length);
    for (int i = 0; i < length; ++i) set(i, given[i]);
    return given.is_wide ? Integers(wide_.data()) : Integers(narrow_.data());
  }

  void set(int i, std::int64_t value) {
    if (wide_.empty()) {
      narrow_[i] = static_cast<int>(value);
    } else {
      wide_[i] = value;
    }
  }

 private:
  std::vector<int> narrow_;
  std::vector<MPI_Aint> wide_;
};

/// The arguments that name what a collective sends, or what it receives: a block for each peer.
struct Blocks {
  enum class Shape : std::uint8_t {
    uniform,  ///< One count and one datatype. The blocks follow each other.
    varying,  ///< The `v` calls: a count for each, and a displacement in extents.
    typed,    ///< The `w` calls: a count and a datatype for each, and a displacement in bytes.
  };

  /// Whether the arrays that the shape needs are there. MPI refuses the call if they are not.
  [[nodiscard]] bool has_arrays() const {
    return shape == Shape::uniform || (counts.data != nullptr && displacements.data != nullptr &&
                                       (shape == Shape::varying || datatypes != nullptr));
  }
  [[nodiscard]] std::int64_t count_of(int i) const {
    return shape == Shape::uniform ? count : counts[i];
  }
  /// In bytes if the shape is `typed`, and otherwise in extents. It wraps if the call is absurd.
  [[nodiscard]] std::int64_t displacement_of(int i) const {
    if (shape != Shape::uniform) return displacements[i];
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(count) * i);
  }
  /// `extent` is that of the datatype, and is not used if the shape is `typed`.
  [[nodiscard]] void* address_of(int i, std::int64_t extent) const {
    return moved(address, displacement_of(i), shape == Shape::typed ? 1 : extent);
  }
  [[nodiscard]] MPI_Datatype datatype_of(int i) const {
    return shape == Shape::typed ? datatypes[i] : datatype;
  }

  Shape shape = Shape::uniform;
  const void* address = nullptr;
  std::int64_t count = 0;
  Integers counts{};
  Integers displacements{};
  MPI_Datatype datatype{};
  const MPI_Datatype* datatypes = nullptr;
};

/// Each stands for its `v` and `w` calls too, and their non-blocking and persistent forms.
enum class Pattern : std::uint8_t {
  broadcast,
  gather,
  scatter,
  allgather,
  alltoall,
  neighbor_allgather,
  neighbor_alltoall,
};

[[nodiscard]] constexpr bool has_root(Pattern pattern) { return pattern <= Pattern::scatter; }
[[nodiscard]] constexpr bool has_neighbors(Pattern pattern) {
  return pattern >= Pattern::neighbor_allgather;
}

/// The arguments that every collective has. A broadcast gives its one buffer as both.
struct CollectiveCall {
  Pattern pattern;
  bool is_persistent;
  Blocks sent;
  Blocks received;
  int root;
  MPI_Comm comm;
};

/// The Blocks among a call's arguments, which are a `Tuple`. They begin at its element `first`.
template <class Tuple, std::size_t first>
struct BlocksAt {
  static constexpr bool is_uniform = std::is_integral_v<std::tuple_element_t<first + 1, Tuple>>;
  /// The element after their last, which is the datatype or the datatypes.
  static constexpr std::size_t end = first + (is_uniform ? 3 : 4);
  static constexpr bool is_typed =
      !std::is_same_v<std::tuple_element_t<end - 1, Tuple>, MPI_Datatype>;

  [[gnu::always_inline]] static Blocks read(const Tuple& arguments) {
    Blocks blocks{.address = std::get<first>(arguments)};
    if constexpr (is_uniform) {
      blocks.count = std::get<first + 1>(arguments);
    } else {
      blocks.shape = is_typed ? Blocks::Shape::typed : Blocks::Shape::varying;
      blocks.counts = Integers(std::get<first + 1>(arguments));
      blocks.displacements = Integers(std::get<first + 2>(arguments));
    }
    if constexpr (is_typed) {
      blocks.datatypes = std::get<end - 1>(arguments);
    } else {
      blocks.datatype = std::get<end - 1>(arguments);
    }
    return blocks;
  }

  static void write(const Blocks& blocks, Tuple& arguments) {
    std::get<first>(arguments) = const_cast<void*>(blocks.address);
    if constexpr (!is_uniform) {
      std::get<first + 1>(arguments) =
          static_cast<std::tuple_element_t<first + 1, Tuple>>(blocks.counts.data);
      std::get<first + 2>(arguments) =
          static_cast<std::tuple_element_t<first + 2, Tuple>>(blocks.displacements.data);
    }
    if constexpr (is_typed) {
      std::get<end - 1>(arguments) = blocks.datatypes;
    } else {
      std::get<end - 1>(arguments) = blocks.datatype;
    }
  }
};

}  // namespace dtpack::pmpi
