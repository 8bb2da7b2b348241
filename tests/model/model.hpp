// The reference that dtpack is tested against: typemaps as the MPI standard defines them, written
// out element by element. It shares no logic with the library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <span>
#include <vector>

#include "dtpack/constructors.hpp"
#include "support/buffer.hpp"

namespace dtpack::test {

struct Block {
  std::int64_t offset = 0;
  std::int64_t length = 0;

  bool operator==(const Block&) const = default;
};

std::ostream& operator<<(std::ostream& out, const Block& block);

class Model {
 public:
  struct Entry {
    Basic basic;  ///< Never a pair.
    std::int64_t displacement;

    [[nodiscard]] std::int64_t size() const;
    bool operator==(const Entry&) const = default;
  };

  Model() = default;
  explicit Model(Basic basic);

  /// Appends `count` repetitions of `other`, one extent apart, from `displacement` on.
  void append(const Model& other, std::int64_t displacement, std::int64_t count = 1);
  /// Replaces all markers by one for each bound.
  void set_markers(std::int64_t lower, std::int64_t upper);

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] std::int64_t elements() const { return std::ssize(entries_); }
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] std::int64_t lb() const;
  [[nodiscard]] std::int64_t extent() const;
  [[nodiscard]] std::int64_t true_lb() const { return span().offset; }
  [[nodiscard]] std::int64_t true_extent() const { return span().length; }

  /// The typemap of `count` repetitions.
  [[nodiscard]] Model repeated(std::int64_t count) const;
  /// The blocks in typemap order, each merged into the one before if that ends where it starts.
  [[nodiscard]] std::vector<Block> iov(std::int64_t count = 1) const;
  [[nodiscard]] bool overlaps(std::int64_t count = 1) const;
  /// The true bounds of `count` repetitions; (0, 0) without data.
  [[nodiscard]] Block span(std::int64_t count = 1) const;

  /// `memory[0]` is the byte at `span(count).offset`.
  [[nodiscard]] Bytes pack(std::span<const std::byte> memory, std::int64_t count) const;
  /// Writes as many bytes as `packed` holds, taking its first for `first_packed_byte` of the whole.
  void unpack(std::span<const std::byte> packed, std::span<std::byte> memory, std::int64_t count,
              std::int64_t first_packed_byte = 0) const;

 private:
  /// Of all markers, only the lowest lb and the highest ub ever count.
  struct Markers {
    std::int64_t lower;
    std::int64_t upper;
  };

  std::vector<Entry> entries_;
  std::optional<Markers> markers_;
};

struct Sample {
  Type type;
  Model model;
};

/// dtpack's constructors, building a type and its model side by side.
namespace twin {

[[nodiscard]] Sample basic(Basic basic);
[[nodiscard]] Sample contiguous(std::int64_t count, const Sample& element);
[[nodiscard]] Sample vector(std::int64_t count, std::int64_t block_length, std::int64_t stride,
                            const Sample& element);
[[nodiscard]] Sample hvector(std::int64_t count, std::int64_t block_length,
                             std::int64_t stride_bytes, const Sample& element);
[[nodiscard]] Sample indexed(Integers lengths, Integers displacements, const Sample& element);
[[nodiscard]] Sample hindexed(Integers lengths, Integers displacements_bytes,
                              const Sample& element);
[[nodiscard]] Sample indexed_block(std::int64_t block_length, Integers displacements,
                                   const Sample& element);
[[nodiscard]] Sample hindexed_block(std::int64_t block_length, Integers displacements_bytes,
                                    const Sample& element);
[[nodiscard]] Sample structure(Integers lengths, Integers displacements_bytes,
                               const std::vector<Sample>& members);
[[nodiscard]] Sample subarray(Integers sizes, Integers subsizes, Integers starts, Order order,
                              const Sample& element);
[[nodiscard]] Sample darray(std::int64_t processes, std::int64_t rank, Integers sizes,
                            const std::vector<Distribution>& distributions, Integers block_sizes,
                            Integers process_grid, Order order, const Sample& element);
[[nodiscard]] Sample resized(const Sample& element, std::int64_t lb, std::int64_t extent);
[[nodiscard]] Sample dup(const Sample& element);

}  // namespace twin

}  // namespace dtpack::test
