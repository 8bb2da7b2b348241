// Memory in the terms of MPI's send and receive calls.
#pragma once

#include <mpi.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "dtpack/view.hpp"
#include "mpi/datatype/datatype_cache.hpp"
#include "plan/plan.hpp"

namespace dtpack::mpi {

struct MpiBuffer {
  void* address = nullptr;
  int count = 0;
  MPI_Datatype datatype = MPI_PACKED;  ///< Which matches whatever type the peer uses.
  DatatypeCache::Value kept{};         ///< Keeps a derived `datatype` alive.
};

/// Contiguous bytes, of any size.
[[nodiscard]] MpiBuffer dense_buffer(void* address, std::int64_t size);

/// A receive buffer of `size` contiguous host bytes, and then one more at `last_offset`. That makes
/// it non-contiguous, and an MPI that overruns contiguous buffers stops at the end of this one.
[[nodiscard]] MpiBuffer guarded_buffer(void* address, std::int64_t size, std::int64_t last_offset);
/// The same, whose last byte is a spare one of dtpack's.
[[nodiscard]] MpiBuffer guarded_buffer(void* address, std::int64_t size);

/// The same for a small message, with one datatype for all sizes and addresses. The first
/// `Capacity` bytes of the buffer take the message, and only an overlong one goes further.
template <std::size_t Capacity>
using GuardedBytes = std::array<std::byte, 2 * Capacity + 8>;
[[nodiscard]] MpiBuffer guarded_buffer(std::span<std::byte> guarded_bytes);

/// Messages up to this size need no buffer from the pool, even if they outlast their call.
inline constexpr std::int64_t small_message_bytes = 512;

/// The size of the message that `status` describes.
[[nodiscard]] std::int64_t bytes_in(const MPI_Status& status);

/// Whether a loop steps backwards. The MPIs get some such strides wrong, so they are given none.
[[nodiscard]] bool has_negative_stride(const detail::Nest& nest);

/// The derived type of which the view is one repetition, or null. All such views of a type have one
/// layout, so what follows from that is kept with the type.
[[nodiscard]] const detail::Node* sole_type(const View& view);

/// A view in place, as a datatype that is cached with its element type. The view must outlive the
/// MPI call that is given it.
[[nodiscard]] MpiBuffer datatype_buffer(const View& view);
/// The same, whose layout is `nest`, made of `word`s, whose size divides the length of every block.
[[nodiscard]] MpiBuffer datatype_buffer(const View& view, const detail::Nest& nest, Basic word);

}  // namespace dtpack::mpi
