// One message in MPI's hands.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "dtpack/comm.hpp"
#include "mpi/backend/payload.hpp"

namespace dtpack::mpi {

struct Envelope {
  MPI_Comm communicator;
  int peer;
  int tag;
  int own_rank;  ///< The peer that is this process. An intercommunicator has `no_peer`.
};

/// Describes the first message that has come for `from`, without taking it.
[[nodiscard]] std::optional<Status> probe(const Envelope& from);

// These block inside MPI.
void send(Payload& payload, const Envelope& to);
[[nodiscard]] Status receive(Payload& payload, const Envelope& from);
/// Both at once, on the host, for a receive that needs no probe.
[[nodiscard]] Status send_and_receive(Payload& outgoing, const Envelope& to, Payload& incoming,
                                      const Envelope& from);

/// What a receive has got, when MPI's `function` has returned `code`. A truncated message counts as
/// longer than any destination.
/// @throws Error `mpi`.
[[nodiscard]] Status received(std::string_view function, int code, const MPI_Status& status);

/// A send or receive that never waits for its peer, except where `abandon` says so. It borrows the
/// views. Once it is posted, it must be tested to its end or abandoned.
///
/// A receive is either posted before its message is known, with a guard where MPI needs one, or
/// takes a message that a probe has matched and measured.
class Transfer {
 public:
  Transfer(std::string_view call, Direction direction, Views views, const Envelope& envelope,
           const MessageOptions& options, bool cuda_aware)
      : payload_(call, direction, views, options, cuda_aware), envelope_(envelope) {}

  [[nodiscard]] Payload& payload() { return payload_; }
  [[nodiscard]] const Payload& payload() const { return payload_; }
  [[nodiscard]] const Envelope& envelope() const { return envelope_; }
  [[nodiscard]] bool is_posted() const { return is_posted_; }

  void post();
  /// For a receive: takes the first message from `peer` with `tag`, and says whether one was there.
  [[nodiscard]] bool try_match(int peer, int tag);
  [[nodiscard]] bool try_match() { return try_match(envelope_.peer, envelope_.tag); }

  /// If it throws, the transfer is over but must still be abandoned.
  [[nodiscard]] std::optional<Status> test();
  /// Asks MPI to withdraw a receive. If it can, `test` gives an empty status.
  void cancel() noexcept;

  /// Nothing is written to the views after this. A receive that MPI has begun to write into them
  /// cannot be stopped, so that one is completed first.
  void abandon() noexcept;
  /// After that: whether MPI may still use the payload.
  [[nodiscard]] bool is_active() noexcept;

 private:
  void prepare_once();
  [[nodiscard]] Status conclude(int code, const MPI_Status& status) const;
  [[nodiscard]] bool is_send() const { return payload_.direction() == Direction::send; }

  Payload payload_;
  Envelope envelope_;
  bool is_prepared_ = false;
  bool is_posted_ = false;
  bool is_matched_ = false;  ///< By a probe, so that it cannot be cancelled.
  bool is_cancelled_ = false;
  MPI_Request request_ = MPI_REQUEST_NULL;
  std::optional<Status> refused_;  ///< A matched message that the payload does not take.
  std::optional<device::QueuedScratch> overflow_;  ///< Where that one may go.
};

}  // namespace dtpack::mpi
