#pragma once

#include <cstddef>
#include <list>

namespace dtpack::pmpi {

/// A host staging buffer that Open MPI may overrun without harm, as it does when a message is too
/// long for a contiguous buffer. A receive prevents that with a gap in its datatype. A collective
/// cannot, since it must keep its count, and a gap after each element would be slow.
///
/// The buffer is followed by address space that takes no memory until it is written, and then by a
/// page that cannot be. If the kernel's copy fails there, Open MPI goes on by a way that is safe.
class GuardedMemory {
 public:
  /// From a pool of idle ones, to which it goes back.
  explicit GuardedMemory(std::size_t bytes);
  GuardedMemory(GuardedMemory&&) noexcept = default;
  GuardedMemory& operator=(GuardedMemory&&) = delete;
  ~GuardedMemory();

  [[nodiscard]] std::byte* data() const { return mapping_.front().data; }

  struct Mapping {
    explicit Mapping(std::size_t its_bytes);
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;
    ~Mapping();

    std::size_t bytes;
    void* start;
    std::byte* data;
  };

 private:
  std::list<Mapping> mapping_;  ///< One node, which moves to the pool without allocating.
};

}  // namespace dtpack::pmpi
