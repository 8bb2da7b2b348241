// For the C and Python layers, which may refuse their own arguments before they reach a collective.
// The other ranks are by then waiting in its agreement, and must be told the cause there.
#pragma once

#include <exception>
#include <functional>
#include <string_view>

#include "dtpack/comm.hpp"
#include "dtpack/exchange.hpp"

namespace dtpack::detail {

/// Takes this rank's place in any collective call, or in the set-up of an Exchange, as a rank that
/// has refused its arguments. The others throw the code and text of `cause`, and the request throws
/// `cause` itself, which is a std::exception. Where the ranks do not agree first, this throws it at
/// once. Set-up always agrees, so it counts as `checked`. `call` is a literal.
[[nodiscard]] Request refuse_collective(const Comm& comm, std::string_view call,
                                        std::exception_ptr cause, bool checked);

/// The same for a call that makes a Comm from a Bootstrap. All ranks then throw `cause`.
[[noreturn]] void refuse_bootstrap(std::string_view call, Bootstrap& ranks,
                                   const std::exception_ptr& cause);

struct Pattern;

struct ExchangeAccess {
  /// Sets one up. What `make` throws is this rank's refusal.
  [[nodiscard]] static Exchange make(const Comm& comm, const std::function<Pattern()>& make,
                                     const ExchangeOptions& options);
  /// A refusal in place of `start`. It throws `cause` once the others know.
  [[noreturn]] static void refuse_start(Exchange& exchange, const std::exception_ptr& cause);
  /// `CommAccess::disown` for the run in flight, which is its last.
  static void disown(Exchange& exchange) noexcept;
  /// Ends the run in flight without waiting for a peer, as an exception would.
  static void abandon(Exchange& exchange) noexcept;
};

}  // namespace dtpack::detail
