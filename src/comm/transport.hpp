// What Comm and Request need of a communication library.
#pragma once

#include <memory>
#include <optional>

#include "dtpack/comm.hpp"

namespace dtpack::detail {

/// The transfer behind a Request. Its destructor ends the transfer.
class Operation {
 public:
  virtual ~Operation() = default;

  virtual Status wait() = 0;
  virtual std::optional<Status> test() = 0;
};

/// Comm's calls, with the views already checked. Which peers and tags exist is a transport's own
/// business, so it checks those, before it posts anything. A null Operation is complete.
class Transport {
 public:
  virtual ~Transport() = default;

  [[nodiscard]] virtual int rank() const noexcept = 0;
  [[nodiscard]] virtual int size() const noexcept = 0;

  virtual void send(const View& source, int peer, const MessageOptions& options) const = 0;
  [[nodiscard]] virtual Status recv(const View& destination, int peer,
                                    const MessageOptions& options) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Operation> isend(const View& source, int peer,
                                                         const MessageOptions& options) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Operation> irecv(const View& destination, int peer,
                                                         const MessageOptions& options) const = 0;
  /// With `in_place`, the views are the same, so all of the source is read before any is written.
  [[nodiscard]] virtual Status sendrecv(const View& source, int to, const View& destination,
                                        int from, bool in_place,
                                        const MessageOptions& options) const = 0;

  [[nodiscard]] virtual Explanation explain(const View& view,
                                            const MessageOptions& options) const = 0;
};

}  // namespace dtpack::detail
