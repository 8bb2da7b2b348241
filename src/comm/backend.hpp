// What dtpack needs of a communication library. A backend must only carry rounds of messages on a
// Channel: the collectives, Exchange and requests are all written once, above that. It may add the
// caller's own messages, as a Messenger, and work that is queued on a GPU, as a StreamLibrary.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "comm/operation.hpp"
#include "comm/tags.hpp"
#include "dtpack/comm.hpp"
#include "dtpack/error.hpp"

namespace dtpack::detail {

class SharedMemoryRoute;
struct Vote;

/// One message of a round.
struct Chunk {
  int peer;
  std::int64_t bytes;  ///< For a receive, the most that may come.
  std::byte* data = nullptr;
  const View* layout = nullptr;  ///< In place of `data`: a host view that goes as a datatype.
};

/// An ordered stream of messages to and from each peer, which meets only the peer's channel of the
/// same tag. It moves in rounds, and each round in flight has one of `tuning::depth` slots. No call
/// waits for a peer. One thread at a time uses it.
class Channel {
 public:
  virtual ~Channel() = default;

  /// Whether rounds can be posted yet. It is asked until it says so.
  [[nodiscard]] virtual bool is_open() { return true; }
  /// The next `rounds` each follow the work that is queued on `stream` when they are posted.
  virtual void begin(std::optional<Stream> stream, std::int64_t rounds) = 0;
  /// The lists last only for the call, and their memory until the round is complete.
  virtual void post(int slot, std::span<const Chunk> sends, std::span<const Chunk> receives) = 0;
  /// Whether the round's buffers may be used again: by the host, or in the order of the stream if
  /// the backend is a StreamLibrary. A message that is longer than its receive is an error.
  [[nodiscard]] virtual bool complete(int slot) = 0;
  /// How much the complete round's receive number `index` got.
  [[nodiscard]] virtual std::int64_t received_bytes(int slot, std::size_t index) const = 0;

  /// Ends the receives in flight, so that nothing is written afterwards. Sends may go on.
  virtual void abandon() noexcept = 0;
  /// After that: whether a send may still read its memory.
  [[nodiscard]] virtual bool is_sending() noexcept { return false; }
};

/// Comm's point-to-point calls, whose views have been checked. Which peers and tags exist is the
/// library's own business, so it checks those, before it posts anything. A null operation is
/// complete. A call that blocks does so in `wait_until`, unless `may_block_in_library` allows more.
class Messenger {
 public:
  virtual ~Messenger() = default;

  virtual void send(CommState& comm, Views source, int peer, const MessageOptions& options) = 0;
  [[nodiscard]] virtual Status recv(CommState& comm, Views destination, int peer,
                                    const MessageOptions& options) = 0;
  [[nodiscard]] virtual OperationPtr isend(CommState& comm, Views source, int peer,
                                           const MessageOptions& options) = 0;
  [[nodiscard]] virtual OperationPtr irecv(CommState& comm, Views destination, int peer,
                                           const MessageOptions& options) = 0;
  /// With `reads_first`, the views may share bytes, so all sources are read before any is written.
  [[nodiscard]] virtual Status sendrecv(CommState& comm, const View& source, int to,
                                        const View& destination, int from, bool reads_first,
                                        const MessageOptions& options) = 0;
  [[nodiscard]] virtual std::vector<Status> group(CommState& comm, List<Message> sends,
                                                  List<Message> receives, bool reads_first,
                                                  const MessageOptions& options) = 0;
  [[nodiscard]] virtual std::optional<Status> iprobe(std::string_view call, int peer, int tag) = 0;
  [[nodiscard]] virtual Explanation explain(const View& view, const MessageOptions& options) = 0;
};

/// An aligned array in a StreamLibrary's GPU, after the work queued on `stream`.
struct Array {
  std::byte* data;
  std::int64_t bytes;
  Stream stream;
};

/// A library that queues its work on a stream of one GPU, and reaches only that GPU's memory. Its
/// calls match by their order, not by tags, so a schedule is queued whole when it starts.
class StreamLibrary {
 public:
  virtual ~StreamLibrary() = default;

  [[nodiscard]] virtual int gpu() const = 0;
  /// A channel for a little pageable memory, whose rounds are complete when the host has it.
  [[nodiscard]] virtual std::unique_ptr<Channel> open_host_channel(std::string_view call) = 0;

  /// Adds a call's vote to a running one. Now and then, or `at_once`, the ranks' running votes are
  /// added up on `stream`. If they disagree, a later `require_healthy` throws.
  virtual void record_call(std::string_view call, const Vote& vote, Stream stream,
                           bool at_once) = 0;

  /// The same for a call that this rank has refused, and for which it queues nothing. Unless all
  /// ranks have, its next call meets their refused one.
  virtual void record_refusal(const Vote& vote) noexcept = 0;

  // The library's own collectives.

  virtual void broadcast(const Array& array, int root) = 0;
  /// In place, with equal shards.
  virtual void all_gather(const Array& array) = 0;
  /// Whether its reductions give what dtpack's would, but for the order and rounding.
  [[nodiscard]] virtual bool reduces(Basic type, Op op) const = 0;
  /// In place.
  virtual void all_reduce(const Array& array, Basic type, Op op) = 0;
  /// In place on the root. The other ranks' arrays are only read.
  virtual void reduce(const Array& array, Basic type, Op op, int root) = 0;
  /// With equal shards. `shard` is apart from the array, or is this rank's own part of it.
  virtual void reduce_scatter(const Array& array, std::byte* shard, Basic type, Op op) = 0;
};

/// How a Cartesian communicator places its ranks, in row-major order.
struct CartesianGrid {
  std::vector<std::int64_t> ranks;  ///< Along each dimension.
  std::vector<bool> periodic;
};

/// How long a Comm waits for other ranks, where a call names no timeout of its own.
struct DefaultTimeout {
  std::chrono::duration<double> length;
  /// For work on a stream, which nobody waits for: it comes from another thread, just before the
  /// library lets the stream go on without that work's result.
  void (*before_giving_up)(const Error& cause) noexcept;
};

/// One rank's end of a communicator. Its queries never communicate.
class Backend {
 public:
  struct Capabilities {
    int rank = 0;
    int size = 0;
    /// What kernels pack into: device memory if the library takes it, or else pinned.
    Memory gpu_staging = Memory::pinned;
    /// The best size for chunks that the CPU packs, and for those that kernels pack.
    std::int64_t host_chunk_bytes = 64 << 10;
    std::int64_t gpu_chunk_bytes = 4 << 20;
    /// Without them, all ranks share memory, and there is no way for device data.
    bool has_channels = true;
    /// Whether several threads may be inside the library at once.
    bool is_thread_safe = false;
    /// The same for all backends of one library in this process. A thread that waits on one of them
    /// is inside that library already, so it may drive the others' host work too.
    const void* library = nullptr;
  };

  explicit Backend(const Capabilities& capabilities) : capabilities_(capabilities) {}
  virtual ~Backend() = default;

  [[nodiscard]] const Capabilities& capabilities() const noexcept { return capabilities_; }
  [[nodiscard]] int rank() const noexcept { return capabilities_.rank; }
  [[nodiscard]] int size() const noexcept { return capabilities_.size; }

  /// Comes first in each collective call, and refuses a communicator that cannot serve one. Every
  /// backend on one communicator gives the same tags.
  [[nodiscard]] virtual Tags& begin_collective(std::string_view call) = 0;
  /// Its messages never meet the caller's own. `call` is a literal, for error messages.
  [[nodiscard]] virtual std::unique_ptr<Channel> open_channel(std::string_view call, int tag) = 0;
  /// The backend of `members`, which are ranks of this one, in their new order. It is collective
  /// over all the ranks, which `all` reaches, and each names the members of its own part.
  [[nodiscard]] virtual std::shared_ptr<Backend> split(Bootstrap& all,
                                                       std::span<const int> members) = 0;

  // The rest is optional.

  [[nodiscard]] virtual Messenger* messenger() noexcept { return nullptr; }
  [[nodiscard]] virtual StreamLibrary* stream_library() noexcept { return nullptr; }
  /// If the ranks of a machine may share memory: the communicator's route, for which every backend
  /// on it gives the same. It is null before the first `begin_collective` on the communicator.
  [[nodiscard]] virtual SharedMemoryRoute* shared_memory() { return nullptr; }
  [[nodiscard]] virtual std::optional<CartesianGrid> cartesian_grid(
      std::string_view /*call*/) const {
    return std::nullopt;
  }
  /// Lets the library move the program's own messages on, while a wait has no other call for it.
  virtual void make_progress(std::string_view /*call*/) {}
  /// Comes between a wait's polls. It may sleep briefly, if only its own threads can end the wait.
  /// It says whether it has.
  virtual bool rest() { return false; }
  /// Whether a host layout that is not dense should go as a datatype rather than in packed chunks.
  [[nodiscard]] virtual bool takes_as_datatype(std::string_view call, const View& view,
                                               Route route) const;
  /// Throws a failure that the library has met since the last call.
  virtual void require_healthy(std::string_view /*call*/) {}
  /// Has a StreamLibrary end the communicator if its queued work fails or is overdue.
  virtual void watch_queued_work(const DefaultTimeout& /*timeout*/) {}
  /// Comes from any thread, after the Comm's operations have been abandoned.
  virtual void abort() noexcept {}
  /// For a caller that is exiting in a way that C++ cannot see: the destructor then waits for no
  /// other rank.
  virtual void leave() noexcept {}

 private:
  Capabilities capabilities_;
};

}  // namespace dtpack::detail
