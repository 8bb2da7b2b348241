#include "bench/comm/halo_by_mpi.hpp"

#include <cstring>
#include <memory>

#include "bench/harness/native_datatype.hpp"
#include "bench/harness/two_ranks.hpp"
#include "dtpack/constructors.hpp"

namespace dtpack::bench {
namespace {

/// The cells that go in one direction, and the ghost cells that those from the other side fill.
struct Shift {
  Triple shape{};
  Triple from{};
  Triple to{};
  bool is_local = true;
  std::vector<std::byte> sent{};
  std::vector<std::byte> received{};
  std::unique_ptr<NativeDatatype> send_type{};
  std::unique_ptr<NativeDatatype> receive_type{};
};

/// The shifts that are in flight together.
using Phase = std::vector<Shift>;

/// The dimensions from `first_filled` on have their ghost cells already, which go along.
Shift shift_toward(const HaloFields& halo, const Triple& toward, int first_filled) {
  Shift shift;
  for (int d = 0; d < 3; ++d) {
    if (toward[d] == 0) {
      shift.shape[d] = d >= first_filled ? halo.padded() : halo.side;
      shift.from[d] = shift.to[d] = d >= first_filled ? 0 : halo.width;
    } else {
      shift.shape[d] = halo.width;
      shift.from[d] = toward[d] > 0 ? halo.side : halo.width;
      shift.to[d] = toward[d] > 0 ? 0 : halo.side + halo.width;
      shift.is_local &= halo.grid[d] == 1;
    }
  }
  return shift;
}

std::vector<Phase> phases_of(const HaloFields& halo, Scheme scheme) {
  std::vector<Phase> phases(scheme == Scheme::sweeps ? 3 : 1);
  if (scheme == Scheme::at_once) {
    for (int i = 0; i < 27; ++i) {
      const Triple toward{i / 9 - 1, i / 3 % 3 - 1, i % 3 - 1};
      if (toward != Triple{}) phases[0].push_back(shift_toward(halo, toward, 3));
    }
    return phases;
  }
  // The contiguous dimension is first, so that the last sweep moves whole planes.
  for (int d = 2; d >= 0; --d) {
    for (const int sign : {-1, 1}) {
      Triple toward{};
      toward[d] = sign;
      phases[2 - d].push_back(shift_toward(halo, toward, d + 1));
    }
  }
  return phases;
}

/// The rows of a box, in a field or in a buffer.
struct Rows {
  std::byte* first;
  std::int64_t plane_bytes;
  std::int64_t row_bytes;
};

void copy_rows(Rows from, Rows to, Triple shape, std::int64_t element_bytes) {
  if (from.row_bytes == to.row_bytes && from.row_bytes == shape[2] * element_bytes) {
    shape = {shape[0], 1, shape[1] * shape[2]};
  }
  with_constant_size<24>(shape[2] * element_bytes, [&](auto bytes) {
    // As locals, these cannot alias the bytes that are stored.
    const auto [source, source_plane, source_row] = from;
    const auto [target, target_plane, target_row] = to;
    const auto [planes, rows, columns] = shape;
    for (std::int64_t i = 0; i < planes; ++i) {
      for (std::int64_t j = 0; j < rows; ++j) {
        std::memcpy(target + i * target_plane + j * target_row,
                    source + i * source_plane + j * source_row, bytes);
      }
    }
  });
}

class MpiHalo {
 public:
  MpiHalo(const HaloFields& halo, Packing packing, Scheme scheme)
      : halo_(halo), by_hand_(packing == Packing::by_hand), phases_(phases_of(halo, scheme)) {
    for (Phase& phase : phases_) {
      for (Shift& shift : phase) {
        if (shift.is_local) continue;
        const Type cells = all_fields(shift.shape, shift.from);
        if (by_hand_) {
          shift.sent.resize(cells.size());
          shift.received.resize(cells.size());
        } else {
          shift.send_type = std::make_unique<NativeDatatype>(cells);
          shift.receive_type = std::make_unique<NativeDatatype>(all_fields(shift.shape, shift.to));
        }
      }
    }
  }

  void run() {
    for (Phase& phase : phases_) {
      requests_.clear();
      for (Shift& shift : phase) {
        if (!shift.is_local) receive(shift);
      }
      for (Shift& shift : phase) {
        if (!shift.is_local) send(shift);
      }
      for (const Field& field : halo_.fields) copy_local(field, phase);
      MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
      for (Shift& shift : phase) {
        if (by_hand_ && !shift.is_local) copy_buffer(shift, /*packs=*/false);
      }
    }
  }

 private:
  void copy_local(const Field& field, const Phase& phase) const {
    const bool wraps_rows = phases_.size() > 1 && &phase == phases_.data() && phase[0].is_local;
    if (wraps_rows) return wrap_rows(field);
    for (const Shift& shift : phase) {
      if (!shift.is_local) continue;
      copy_rows(rows_at(field, shift.from), rows_at(field, shift.to), shift.shape,
                field.type.size());
    }
  }

  /// Fills both ends of each row in one loop, as a solver's own periodic boundary would.
  void wrap_rows(const Field& field) const {
    with_constant_size<24>(halo_.width * field.type.size(), [&](auto bytes) {
      const auto [first, plane_bytes, row_bytes] = rows_at(field, {halo_.width, halo_.width, 0});
      const std::int64_t side = halo_.side;
      const std::int64_t period = side * field.type.size();
      for (std::int64_t i = 0; i < side; ++i) {
        for (std::int64_t j = 0; j < side; ++j) {
          std::byte* const row = first + i * plane_bytes + j * row_bytes;
          std::memcpy(row, row + period, bytes);
          std::memcpy(row + bytes + period, row + bytes, bytes);
        }
      }
    });
  }

  /// A box of each field, with displacements from the first field.
  [[nodiscard]] Type all_fields(const Triple& shape, const Triple& start) const {
    const std::int64_t n = halo_.padded();
    std::vector<Type> boxes;
    std::vector<std::int64_t> displacements;
    for (const Field& field : halo_.fields) {
      boxes.push_back(subarray({n, n, n}, shape, start, field.type));
      displacements.push_back(reinterpret_cast<std::intptr_t>(field.data) -
                              reinterpret_cast<std::intptr_t>(halo_.fields[0].data));
    }
    return structure(std::vector<std::int64_t>(boxes.size(), 1), displacements, boxes);
  }

  [[nodiscard]] Rows rows_at(const Field& field, const Triple& start) const {
    const std::int64_t n = halo_.padded();
    const std::int64_t bytes = field.type.size();
    return {field.data + ((start[0] * n + start[1]) * n + start[2]) * bytes, n * n * bytes,
            n * bytes};
  }

  void copy_buffer(Shift& shift, bool packs) const {
    std::byte* next = packs ? shift.sent.data() : shift.received.data();
    for (const Field& field : halo_.fields) {
      const std::int64_t bytes = field.type.size();
      const Rows packed{next, shift.shape[1] * shift.shape[2] * bytes, shift.shape[2] * bytes};
      copy_rows(packs ? rows_at(field, shift.from) : packed,
                packs ? packed : rows_at(field, shift.to), shift.shape, bytes);
      next += shift.shape[0] * packed.plane_bytes;
    }
  }

  // Both ranks list the directions alike, so the messages match by their order.

  void receive(Shift& shift) {
    MPI_Request* const request = &requests_.emplace_back();
    if (by_hand_) {
      MPI_Irecv(shift.received.data(), static_cast<int>(shift.received.size()), MPI_BYTE, peer_, 0,
                MPI_COMM_WORLD, request);
    } else {
      MPI_Irecv(halo_.fields[0].data, 1, shift.receive_type->handle(), peer_, 0, MPI_COMM_WORLD,
                request);
    }
  }

  void send(Shift& shift) {
    MPI_Request* const request = &requests_.emplace_back();
    if (by_hand_) {
      copy_buffer(shift, /*packs=*/true);
      MPI_Isend(shift.sent.data(), static_cast<int>(shift.sent.size()), MPI_BYTE, peer_, 0,
                MPI_COMM_WORLD, request);
    } else {
      MPI_Isend(halo_.fields[0].data, 1, shift.send_type->handle(), peer_, 0, MPI_COMM_WORLD,
                request);
    }
  }

  HaloFields halo_;
  bool by_hand_;
  int peer_ = 1 - workloads::world_rank();
  std::vector<Phase> phases_;
  std::vector<MPI_Request> requests_;
};

}  // namespace

std::function<void()> halo_by_mpi(const HaloFields& halo, Packing packing, Scheme scheme) {
  return [peer = std::make_shared<MpiHalo>(halo, packing, scheme)] { peer->run(); };
}

}  // namespace dtpack::bench
