#include "comm/mpi/channel.hpp"

#include <array>
#include <vector>

#include "comm/mpi/errors.hpp"
#include "comm/mpi/wire.hpp"
#include "comm/tuning.hpp"
#include "device/streams.hpp"
#include "move/view_access.hpp"
#include "type/fail.hpp"

namespace dtpack::mpi {
namespace {

using detail::Parcel;

constexpr int tag = 0;

Wire wire_of(const Parcel& parcel) {
  if (parcel.layout == nullptr) return dense_wire(parcel.data, parcel.bytes);
  return datatype_wire(*parcel.layout, detail::ViewLayout(*parcel.layout).nest());
}

class MpiChannel final : public detail::Channel {
 public:
  MpiChannel(std::string_view call, MPI_Comm communicator, bool duplicates)
      : call_(call), communicator_(communicator), is_owner_(duplicates) {
    if (duplicates) DTPACK_MPI_CALL(MPI_Comm_dup, communicator, &communicator_);
  }
  MpiChannel(const MpiChannel&) = delete;
  MpiChannel& operator=(const MpiChannel&) = delete;
  ~MpiChannel() override {
    if (is_owner_ && is_running()) MPI_Comm_free(&communicator_);
  }

  void begin(std::optional<Stream> stream, std::int64_t /*rounds*/) override {
    require_running(call_);
    stream_ = stream;
  }

  void post(int slot, std::span<const Parcel> sends, std::span<const Parcel> receives) override {
    if (stream_) wait_for_kernels();
    Round& round = rounds_[slot];
    round.requests.clear();
    round.expected_bytes.clear();
    for (const Parcel& parcel : receives) {
      const Wire wire = wire_of(parcel);
      round.expected_bytes.push_back(parcel.bytes);
      DTPACK_MPI_CALL(MPI_Irecv, wire.address, wire.count, wire.datatype, parcel.peer, tag,
                      communicator_, &round.requests.emplace_back(MPI_REQUEST_NULL));
    }
    for (const Parcel& parcel : sends) {
      const Wire wire = wire_of(parcel);
      DTPACK_MPI_CALL(MPI_Isend, wire.address, wire.count, wire.datatype, parcel.peer, tag,
                      communicator_, &round.requests.emplace_back(MPI_REQUEST_NULL));
    }
    round.statuses.resize(round.requests.size());
    round.is_in_flight = true;
  }

  [[nodiscard]] bool complete(int slot, bool blocks) override {
    require_running(call_);
    Round& round = rounds_[slot];
    if (!round.is_in_flight) return true;
    const int count = static_cast<int>(round.requests.size());
    int is_done = 1;
    const int code =
        blocks ? MPI_Waitall(count, round.requests.data(), round.statuses.data())
               : MPI_Testall(count, round.requests.data(), &is_done, round.statuses.data());
    if (code != MPI_SUCCESS) fail_in(blocks ? "MPI_Waitall" : "MPI_Testall", cause(code, round));
    if (is_done == 0) return false;
    round.is_in_flight = false;
    require_expected_sizes(round);
    return true;
  }

  [[nodiscard]] bool abandon() noexcept override {
    if (!is_running()) return false;
    bool is_still_read = false;
    for (Round& round : rounds_) {
      for (std::size_t i = 0; i < round.requests.size(); ++i) {
        MPI_Request& request = round.requests[i];
        if (request == MPI_REQUEST_NULL) continue;
        if (i < round.expected_bytes.size()) {
          MPI_Cancel(&request);
          MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
          MPI_Request_free(&request);
          is_still_read = true;
        }
      }
    }
    return is_still_read;
  }

 private:
  struct Round {
    std::vector<MPI_Request> requests;  ///< The receives come first.
    std::vector<MPI_Status> statuses;
    std::vector<std::int64_t> expected_bytes;
    bool is_in_flight = false;
  };

  /// MPI knows no streams. It moves data only inside its own calls, so it is called meanwhile.
  void wait_for_kernels() {
    while (!device::is_idle(*stream_)) {
      bool has_transfers = false;
      for (int slot = 0; slot < detail::tuning::depth; ++slot)
        has_transfers |= !complete(slot, false);
      if (!has_transfers) return device::synchronize(*stream_);
    }
  }

  static int cause(int code, const Round& round) {
    if (code != MPI_ERR_IN_STATUS) return code;
    for (const MPI_Status& status : round.statuses) {
      if (status.MPI_ERROR != MPI_SUCCESS && status.MPI_ERROR != MPI_ERR_PENDING)
        return status.MPI_ERROR;
    }
    return code;
  }

  void require_expected_sizes(const Round& round) const {
    for (std::size_t i = 0; i < round.expected_bytes.size(); ++i) {
      MPI_Count bytes = 0;
      DTPACK_MPI_CALL(MPI_Get_elements_x, &round.statuses[i], MPI_BYTE, &bytes);
      if (bytes == round.expected_bytes[i]) continue;
      detail::fail(ErrorCode::mismatch, call_, ": rank ", round.statuses[i].MPI_SOURCE, " sent ",
                   bytes, " bytes where ", round.expected_bytes[i],
                   " were expected; checked mode compares the ranks' arguments first");
    }
  }

  std::string_view call_;
  MPI_Comm communicator_;
  bool is_owner_;
  std::optional<Stream> stream_;
  std::array<Round, detail::tuning::depth> rounds_;
};

}  // namespace

std::unique_ptr<detail::Channel> make_channel(std::string_view call, MPI_Comm communicator,
                                              bool duplicates) {
  return std::make_unique<MpiChannel>(call, communicator, duplicates);
}

}  // namespace dtpack::mpi
