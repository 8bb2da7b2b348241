// A Comm without a communication library. dtpack itself carries its messages and channels in
// fragments, through shared memory and through a transport of the caller's.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "comm/backend.hpp"
#include "comm/links/transport.hpp"

namespace dtpack::detail {

class PeerLinks;

/// How the ranks of such a Comm reach one another.
struct LinkOptions {
  std::string_view call;  ///< A literal, for error messages.
  /// Null if there is none. All ranks must then share memory.
  std::shared_ptr<TransportLinks> transport{};
  std::vector<int> members{};  ///< The transport's rank for each of the Comm's, if they differ.
  bool shared_memory = true;
  /// Whether it has channels, which device data takes, by way of pinned memory.
  bool has_channels = false;
};

/// It is collective.
/// @throws Error `unsupported` on all ranks, with the reason, if two have no way to each other.
[[nodiscard]] std::shared_ptr<Backend> make_link_backend(Bootstrap& ranks, LinkOptions options);

// Its two parts, which borrow the links.
[[nodiscard]] std::unique_ptr<Channel> make_link_channel(PeerLinks& links, std::string_view call,
                                                         int tag);
[[nodiscard]] std::unique_ptr<Messenger> make_link_messenger(PeerLinks& links);

}  // namespace dtpack::detail
