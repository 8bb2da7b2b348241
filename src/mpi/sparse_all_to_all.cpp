#include "mpi/sparse_all_to_all.hpp"

#include <cstdint>
#include <utility>
#include <vector>

#include "comm/collectives/collective.hpp"
#include "comm/collectives/host_collectives.hpp"
#include "mpi/errors.hpp"

namespace dtpack::mpi {

std::optional<BytesByRank> sparse_all_to_all(detail::CommState& comm, MPI_Comm communicator,
                                             std::string_view call,
                                             const std::function<BytesByRank()>& make,
                                             detail::WindowClaim window) {
  BytesByRank outgoing;
  std::vector<std::int64_t> sent_bytes;
  std::vector<std::int64_t> received_bytes;
  const auto count_messages = [&] {
    outgoing = make();
    sent_bytes.resize(comm.size());
    received_bytes.resize(comm.size());
    for (const auto& [rank, bytes] : outgoing) sent_bytes[rank] = std::ssize(bytes);
    return outgoing.size();
  };
  if (sum_over_ranks(comm, call, count_messages, window) == 0) return std::nullopt;
  // All ranks are here by now, and MPI needs only log2(ranks) rounds for such short blocks.
  DTPACK_MPI_CALL(MPI_Alltoall, sent_bytes.data(), 1, MPI_INT64_T, received_bytes.data(), 1,
                  MPI_INT64_T, communicator);

  BytesByRank incoming;
  detail::Collective::run_with_agreement(comm, call, [&](detail::Collective& collective) {
    collective.agree();
    detail::Round& round = add_round(collective, detail::Contents::records);
    // The schedule owns what is sent, since an abandoned send may outlast this call.
    for (const auto& [rank, bytes] : collective.make<BytesByRank>(std::move(outgoing)))
      round.send(rank, bytes.data(), std::ssize(bytes));
    for (int rank = 0; rank < comm.size(); ++rank) {
      if (received_bytes[rank] == 0) continue;
      incoming[rank].resize(received_bytes[rank]);
      round.receive(rank, incoming[rank].data(), received_bytes[rank]);
    }
  });
  return incoming;
}

}  // namespace dtpack::mpi
