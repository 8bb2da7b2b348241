// A backend whose ranks are threads of one process. It shows how little a library must supply.
//
// It is as strict as an MPI may be. Nothing is buffered, so a send completes only when it has been
// received, and no channel opens before every rank has begun a collective.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "comm/backend.hpp"

namespace dtpack::test {

/// What one rank has sent. All its backends share one, and so count as one library.
struct Sent {
  std::map<int, int> messages_to;
  std::int64_t bytes = 0;
};

/// The communicator: where sends and receives wait for each other.
class Mailboxes;

[[nodiscard]] std::shared_ptr<Mailboxes> make_mailboxes(int ranks);
/// The sends that no rank has received, including those whose channel has gone.
[[nodiscard]] int unreceived(Mailboxes& mailboxes);

/// A rank makes at most one for each Mailboxes. With `shares_memory`, that route serves it too.
[[nodiscard]] std::shared_ptr<detail::Backend> thread_backend(std::shared_ptr<Mailboxes> mailboxes,
                                                              int rank, std::shared_ptr<Sent> sent,
                                                              bool shares_memory = false);

}  // namespace dtpack::test
