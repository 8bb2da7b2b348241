// Messages as operations, which can be waited for together with all else that is in flight.
#pragma once

#include <cstddef>
#include <exception>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "comm/operation.hpp"
#include "mpi/backend/transfer.hpp"

namespace dtpack::mpi {

/// One send or receive.
class SingleMessage final : public detail::Operation {
 public:
  enum class Mode : std::uint8_t {
    /// Its call waits for it. So it borrows the views, and a receive may probe until its message
    /// comes.
    blocking,
    /// It keeps its own views and indices, and is posted at once so that MPI matches it in order.
    request,
  };

  SingleMessage(detail::CommState& comm, std::string_view call, Mode mode, Direction direction,
                Views views, const Envelope& envelope, const MessageOptions& options,
                bool cuda_aware);

  /// Until this, nothing has been given to MPI.
  void start();
  [[nodiscard]] bool is_receive() const noexcept override {
    return transfer_.payload().direction() == Direction::receive;
  }

 private:
  [[nodiscard]] std::optional<Status> poll() override;
  void require_pollable() const override;
  void abandon() noexcept override { transfer_.abandon(); }
  [[nodiscard]] bool is_sending() noexcept override { return transfer_.is_active(); }
  [[nodiscard]] bool cancel() noexcept override;

  [[nodiscard]] Views keep(Views views);

  Mode mode_;
  std::optional<View> only_view_;
  std::vector<View> views_;
  Transfer transfer_;
};

/// The messages of one blocking call, which progress together. A failure of one is thrown only when
/// the rest have ended, since cancelling a receive would strand its sender.
class MessageGroup final : public detail::Operation {
 public:
  /// It has room for `capacity` transfers.
  MessageGroup(detail::CommState& comm, std::string_view call, MPI_Comm communicator,
               std::size_t capacity);

  /// It posts nothing. A receive's status goes to `status`.
  void add(Direction direction, const View& view, const Envelope& envelope,
           const MessageOptions& options, bool cuda_aware, Status* status = nullptr);

  /// A receive that is posted waits for its message within MPI. Where an error would reach the
  /// program's handler, or its payload needs that, it instead takes its message once that has come.
  void post(bool sends_first);

 private:
  struct Item {
    Item() {}  // NOLINT(*-use-equals-default): a vector would then zero each transfer's buffer

    std::optional<Transfer> transfer;
    Status* status = nullptr;
  };

  [[nodiscard]] std::optional<Status> poll() override;
  void abandon() noexcept override;
  [[nodiscard]] bool is_sending() noexcept override;

  void post_sends();
  void match_receives();

  MPI_Comm communicator_;
  std::vector<Item> storage_;
  std::span<Item> items_;
  std::vector<Transfer*> unposted_;  ///< Receives, in their order.
  bool probes_ = false;
  std::size_t ended_ = 0;  ///< The items before this one have ended.
  std::exception_ptr first_failure_;
};

}  // namespace dtpack::mpi
