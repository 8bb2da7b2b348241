#pragma once

#include <mpi.h>

#include <cstdint>
#include <optional>

#include "mpi/backend/payload.hpp"
#include "pmpi/staging.hpp"

namespace dtpack::pmpi {

/// A point-to-point call's arguments for one direction, and whether dtpack takes the buffer.
struct MessageChoice {
  MessageChoice(const Use& use, const Buffer& its_buffer, int its_peer, MPI_Comm its_comm,
                bool its_persistence = false)
      : access(use.access),
        is_persistent(its_persistence),
        peer(its_peer),
        comm(its_comm),
        buffer(its_buffer),
        choice(data(), is_persistent ? import_of(buffer.datatype) : import_for(data()), use, comm) {
  }

  /// The buffer, unless there is no peer.
  [[nodiscard]] Buffer data() const {
    return {buffer.address, peer == MPI_PROC_NULL ? 0 : buffer.count, buffer.datatype};
  }
  [[nodiscard]] Traffic traffic(bool is_handled = false) const {
    return {data().count, buffer.datatype, is_handled};
  }

  Access access;
  bool is_persistent;
  int peer;
  MPI_Comm comm;
  Buffer buffer;
  Choice choice;
};

/// The buffer of a point-to-point call, and what MPI gets in its place. It needs neither the
/// program's datatype nor its communicator once it is made.
class Message {
 public:
  /// A send is packed at once, unless it is persistent. A receive is ready after `guard` or
  /// `expect`.
  explicit Message(const MessageChoice& chosen);

  [[nodiscard]] Outcome outcome() const { return outcome_; }
  [[nodiscard]] bool is_staged() const { return outcome_ == Outcome::handled; }
  /// The program's own arguments, unless the message is staged.
  [[nodiscard]] Buffer wire() const;

  // These four are as for mpi::Payload. If the last two fail, the message is no longer staged.
  [[nodiscard]] bool guard_needs_host() const {
    return is_staged() && payload_->guard_needs_host();
  }
  [[nodiscard]] bool prefers_probe() const { return is_staged() && payload_->prefers_probe(); }
  void guard();
  /// For the message that a probe has found, whether or not it fits.
  void expect(const MPI_Status& probed, MPI_Comm comm);

  // The rest is for a staged message.

  /// Packs a persistent send.
  void start() const;
  /// Whether MPI would have failed the message that it has received, had it not been staged. The
  /// status then gets the length that MPI would have delivered.
  [[nodiscard]] bool refuses(MPI_Status& status) const;
  /// Unpacks what a receive that has ended with `code` has brought.
  void finish(const MPI_Status& status, int code) const;

 private:
  Access access_;
  Outcome outcome_;
  Buffer own_;
  std::optional<View> view_;
  std::optional<mpi::Payload> payload_;
  mpi::DatatypeCache::Value stand_in_;  ///< Unless plain bytes will do.
};

}  // namespace dtpack::pmpi
