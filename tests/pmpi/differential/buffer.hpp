// The memory and the datatypes on one side of a call.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "round.hpp"

namespace dtpack::differential {

/// So much lies before and after each block. No record is longer.
constexpr int guard_bytes = 160;

struct Block {
  Type type;
  int count;
  MPI_Aint displacement_bytes = 0;  ///< From the buffer's base. The buffer sets it.
};

/// `records` records, split at random between a count and a type. For none, the count is zero.
[[nodiscard]] Block random_block(Round& round, const Record& record, int records, Use use);

/// Holds blocks one after another between guards, and starts full of random bytes.
/// At random, its base is MPI_BOTTOM and its types hold the address.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Round& round, std::vector<Block> placed, bool may_use_bottom = true);
  Buffer(Round& round, const Record& record, int records, Use use, bool may_use_bottom = true);
  Buffer(Buffer&&) = default;
  Buffer& operator=(Buffer&&) = default;

  [[nodiscard]] static Buffer of_bytes(Round& round, int count);

  void fill(Random& data);

  /// Covers the gaps and the guards too.
  [[nodiscard]] std::string hash() const;

  /// After some errors the data is unspecified, and so is its length. This leaves both out of the
  /// notes.
  void ignore_data();
  void ignore_guards_too();

  /// The sender, tag and length of a message for this buffer.
  [[nodiscard]] std::string describe(const MPI_Status& status) const;

  /// Lets go of the types, which frees those that no later round needs. `type` is then null.
  void free_types();

  void* base = nullptr;
  std::vector<Block> blocks;
  /// Those of the first block.
  int count = 0;
  MPI_Datatype type = MPI_DATATYPE_NULL;

 private:
  std::vector<std::uint64_t> memory_;
  std::vector<std::uint64_t> ignored_;  ///< A mask over the memory, or nothing.
};

}  // namespace dtpack::differential
