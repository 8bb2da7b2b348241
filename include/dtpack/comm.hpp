// Sending, receiving and reducing views, over MPI or NCCL. Ranks need agree only on the sequence of
// basic types: each may have its own layout and memory.
#pragma once

#include "dtpack/config.h"

#if DTPACK_WITH_MPI
#include <mpi.h>
#endif

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "dtpack/explain.hpp"
#include "dtpack/integers.hpp"
#include "dtpack/list.hpp"
#include "dtpack/memory.hpp"
#include "dtpack/move.hpp"
#include "dtpack/view.hpp"

struct ncclComm;

namespace dtpack {

namespace detail {
struct CommAccess;
class CommState;
class Operation;
/// Ends an operation as `~Request` describes.
struct DropOperation {
  void operator()(Operation* operation) const noexcept;
};
}  // namespace detail

#if DTPACK_WITH_MPI
// These are MPI's own values, so that what MPI_Cart_shift returns can be passed on as it is.
inline constexpr int any_source = MPI_ANY_SOURCE;
inline constexpr int any_tag = MPI_ANY_TAG;
/// A peer with which every transfer completes at once and moves nothing.
inline constexpr int no_peer = MPI_PROC_NULL;
#else
inline constexpr int any_source = -1;
inline constexpr int any_tag = -1;
inline constexpr int no_peer = -2;
#endif

/// How a view's data reaches MPI. The two ends of a message need not agree.
enum class Route : std::uint8_t {
  automatic,  ///< A dense view as it is; any other by the faster route for its layout and this MPI.
  packed,     ///< Through a staging buffer, which dtpack packs or unpacks.
  datatype,   ///< In place, by MPI's own engine. Refused for device memory and negative strides.
};

struct MessageOptions {
  /// For device, managed and pinned views: the transfer follows the work queued on this stream.
  Stream stream{};
  int tag = 0;
  /// Also checks indices on a GPU, and promises. `DTPACK_CHECK=1` turns this on for every call.
  bool checked = false;
  Route route = Route::automatic;
  /// Whether a receive takes a message that is shorter than its view, as in MPI.
  bool partial = true;
};

/// One of the sends or receives of `Comm::group`.
struct Message {
  View view;
  int peer;
  std::optional<int> tag{};  ///< Unset, the group's.
};

struct CollectiveOptions {
  Stream stream{};
  /// Also checks indices on a GPU, and makes the ranks agree first where they otherwise do not:
  /// over NCCL, and with `agree` off. There all ranks must set it alike.
  bool checked = false;
};

struct ReduceOptions {
  Stream stream{};
  /// The floating-point type in which the data travels.
  std::optional<Type> wire_type{};
  bool checked = false;
  /// Keeps to dtpack's own algorithms, in which the order of the terms depends only on the number
  /// of ranks. Over MPI that is always so. Over NCCL the ranks compare it, as they do the op.
  bool reproducible = false;
};

/// A view cut along one dimension, into a shard for each rank. A type and count has one dimension.
struct Shards {
  std::int64_t dimension = 0;
  /// Each shard's length along it, which may be 0. Without them, all are equal.
  std::vector<std::int64_t> sizes{};
};

/// What a completed transfer moved, or what `probe` has found.
struct Status {
  int peer = no_peer;
  int tag = any_tag;
  std::int64_t bytes = 0;  ///< For a receive, what arrived; it may be less than the view holds.

  bool operator==(const Status&) const = default;
};

struct WaitOptions {
  /// After so long the wait throws `timeout`, and what it waited for stays in flight.
  std::optional<std::chrono::duration<double>> timeout{};
  /// Over NCCL, a stream whose later work is to follow the transfer.
  Stream stream{};
};

/// A message or a collective in flight. It owns its staging buffers and its layouts, but not the
/// views' memory. Requests may be waited for in any order, since every wait moves them all on.
///
/// Dropping it ends it first: a send or a collective is waited for, and a receive is cancelled or,
/// if it has already met its message, completed. If it fails, the Comm's next collective throws
/// its error. When an exception drops it, it waits for no other rank: receives are cancelled and
/// sends are abandoned.
class [[nodiscard]] Request {
 public:
  /// A request that is already complete.
  Request() noexcept;
  Request(Request&& other) noexcept;
  Request& operator=(Request&& other) noexcept;
  ~Request();

  /// Blocks until the views may be used again, from the host or on any stream. Over NCCL the host
  /// waits only if there is a timeout. Without one, the views may be used in the order of the
  /// transfer's stream, and of `options.stream`.
  /// Asking again gives the same status or the same error. A collective's status is empty.
  Status wait(const WaitOptions& options = {});
  /// Does the work that needs no waiting for a peer, and gives the status if it is then complete.
  [[nodiscard]] std::optional<Status> test();
  /// Ends a receive over MPI, and says whether it was withdrawn; its status is then empty. One that
  /// has already met its message is completed instead, as by `wait`.
  /// @throws Error `unsupported` for anything else that is in flight, and stays so.
  bool cancel();

 private:
  friend struct detail::CommAccess;

  std::unique_ptr<detail::Operation, detail::DropOperation> operation_;
  Status status_;
};

struct CommOptions {
  /// Whether MPI may be given device memory. Unset, `mpi_is_cuda_aware()` decides.
  std::optional<bool> cuda_aware{};
  /// Whether the ranks compare their arguments to each collective. Ranks that differ in it throw.
  /// Without it, ranks that disagree may hang or overrun a buffer, as in MPI and NCCL themselves.
  bool agree = true;
  /// Starts a thread that moves this Comm's host transfers on while the caller computes. It needs
  /// `MPI_THREAD_MULTIPLE`.
  bool progress_thread = false;
  /// Whether collectives and exchanges reach the ranks of this machine through shared memory.
  /// Without it they use MPI, as between machines. Ranks that differ in it throw.
  bool shared_memory = true;
};

/// What ranks need to find one another before they have a Comm. Implement it over whatever started
/// the job, such as a process group or a key-value store. It is used only during the call that is
/// given it.
class Bootstrap {
 public:
  virtual ~Bootstrap() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// Fills `all` with every rank's `own` bytes, in the order of the ranks. All ranks call it with
  /// equally many, and it returns when they are there.
  virtual void all_gather(std::span<const std::byte> own, std::span<std::byte> all) = 0;
};

/// A group of ranks and the library that connects them. Copies share one communicator. One that is
/// borrowed must outlive every copy of this, and all that is made from it.
///
/// Over MPI, a call returns when its views may be used again. Over NCCL it only queues work on the
/// stream, and views must stay alive until the stream has passed it.
///
/// A list of views is a bucket: one message or one array, which holds their elements in order.
class Comm {
 public:
#if DTPACK_WITH_MPI
  /// It is in `dtpack::mpi`, and is local. Each message is one ordinary MPI message, so the peer
  /// may be plain MPI.
  explicit Comm(MPI_Comm communicator, const CommOptions& options = {});
#endif
#if DTPACK_WITH_NCCL
  /// It is in `dtpack::nccl`, and takes an `ncclComm_t`.
  explicit Comm(ncclComm* communicator, const CommOptions& options = {});
  /// A new NCCL communicator over the same ranks, each on its current GPU. It is collective, and
  /// the last copy of the result destroys the communicator.
  [[nodiscard]] static Comm nccl(const Comm& bootstrap, const CommOptions& options = {});
  [[nodiscard]] static Comm nccl(Bootstrap& bootstrap, const CommOptions& options = {});
#endif
  /// A Comm of ranks on one machine, which is in `dtpack::comm` and needs no MPI. It is collective.
  /// The result has the messages, collectives and exchanges of host data, but no wildcards.
  /// @throws Error `unsupported` on all ranks, with the reason, if they cannot share memory.
  [[nodiscard]] static Comm shared_memory(Bootstrap& bootstrap, const CommOptions& options = {});

  [[nodiscard]] int rank() const noexcept;
  [[nodiscard]] int size() const noexcept;

  /// Returns when the source may be overwritten.
  void send(const View& source, int peer, const MessageOptions& options = {}) const;
  void send(Views bucket, int peer, const MessageOptions& options = {}) const;

  /// Returns when the data is in place. A short message writes only the bytes that it holds.
  /// @throws Error `truncated` if the message is longer than the destination, and `mismatch` if it
  /// ends inside a basic element.
  Status recv(const View& destination, int peer, const MessageOptions& options = {}) const;
  Status recv(Views bucket, int peer, const MessageOptions& options = {}) const;

  Request isend(const View& source, int peer, const MessageOptions& options = {}) const;
  Request isend(Views bucket, int peer, const MessageOptions& options = {}) const;
  Request irecv(const View& destination, int peer, const MessageOptions& options = {}) const;
  Request irecv(Views bucket, int peer, const MessageOptions& options = {}) const;

  /// Waits until a message from `peer` with `tag` has come, and describes it without taking it.
  [[nodiscard]] Status probe(int peer, int tag = 0) const;
  /// The same, but gives nothing rather than wait.
  [[nodiscard]] std::optional<Status> iprobe(int peer, int tag = 0) const;

  /// Sends and receives at once, both with `options.tag`, and returns the receive's status.
  /// The views may interleave or be the same view, but must not otherwise share bytes.
  Status sendrecv(const View& source, int to, const View& destination, int from,
                  const MessageOptions& options = {}) const;

  /// Makes several transfers that progress together, so that their order cannot deadlock. No
  /// destination may share bytes with another view. @returns the receives' statuses.
  std::vector<Status> group(List<Message> sends, List<Message> receives,
                            const MessageOptions& options = {}) const;

  // The collectives. Every rank makes the same ones in the same order. If the ranks' arguments
  // disagree, or one rank's are refused, all throw, nothing is written, and the Comm stays usable.
  // Over NCCL a disagreement is found by a later call, and ends the Comm.
  //
  // Where a call takes a view and its `Shards`, it also takes a list with a view for each rank.

  /// Waits until all ranks have called it, each after the work that is queued on its stream.
  void barrier(const CollectiveOptions& options = {}) const;

  /// Gives every rank the root's data.
  void broadcast(const View& data, int root, const CollectiveOptions& options = {}) const;
  void broadcast(Views bucket, int root, const CollectiveOptions& options = {}) const;

  /// Combines `data` across the ranks, in place. Every rank gets the same bits. Without a wire
  /// type, a bucket has one basic type.
  void all_reduce(const View& data, Op op, const ReduceOptions& options = {}) const;
  void all_reduce(Views bucket, Op op, const ReduceOptions& options = {}) const;

  /// The same, but only the root gets the result. The other ranks' data stays as it is.
  void reduce(const View& data, int root, Op op, const ReduceOptions& options = {}) const;
  void reduce(Views bucket, int root, Op op, const ReduceOptions& options = {}) const;

  /// Combines the sources across the ranks, and gives each rank its shard of the result.
  void reduce_scatter(const View& source, const View& destination, Op op, const Shards& shards = {},
                      const ReduceOptions& options = {}) const;
  void reduce_scatter(Views sources, const View& destination, Op op,
                      const ReduceOptions& options = {}) const;

  /// Puts each rank's source into its shard of every destination. The source may be that shard.
  void all_gather(const View& source, const View& destination, const Shards& shards = {},
                  const CollectiveOptions& options = {}) const;
  void all_gather(const View& source, Views destinations,
                  const CollectiveOptions& options = {}) const;

  /// Puts each rank's source into its shard of the root's destination. The other ranks'
  /// destinations are ignored, and may be `{}`.
  void gather(const View& source, const View& destination, int root, const Shards& shards = {},
              const CollectiveOptions& options = {}) const;
  void gather(const View& source, Views destinations, int root,
              const CollectiveOptions& options = {}) const;

  /// Gives each rank its shard of the root's source. The other ranks' sources are ignored, and may
  /// be `{}`.
  void scatter(const View& source, const View& destination, int root, const Shards& shards = {},
               const CollectiveOptions& options = {}) const;
  void scatter(Views sources, const View& destination, int root,
               const CollectiveOptions& options = {}) const;

  /// Sends shard `r` of `split` to rank `r`, and receives shard `r` of `concat` from it. The
  /// destination may be the source.
  void all_to_all(const View& source, const View& destination, const Shards& split = {},
                  const Shards& concat = {}, const CollectiveOptions& options = {}) const;
  void all_to_all(Views sources, Views destinations, const CollectiveOptions& options = {}) const;

  // The same without waiting for another rank. What the ranks find wrong, the request throws.

  Request ibarrier(const CollectiveOptions& options = {}) const;
  Request ibroadcast(const View& data, int root, const CollectiveOptions& options = {}) const;
  Request ibroadcast(Views bucket, int root, const CollectiveOptions& options = {}) const;
  Request iall_reduce(const View& data, Op op, const ReduceOptions& options = {}) const;
  Request iall_reduce(Views bucket, Op op, const ReduceOptions& options = {}) const;
  Request ireduce(const View& data, int root, Op op, const ReduceOptions& options = {}) const;
  Request ireduce(Views bucket, int root, Op op, const ReduceOptions& options = {}) const;
  Request ireduce_scatter(const View& source, const View& destination, Op op,
                          const Shards& shards = {}, const ReduceOptions& options = {}) const;
  Request ireduce_scatter(Views sources, const View& destination, Op op,
                          const ReduceOptions& options = {}) const;
  Request iall_gather(const View& source, const View& destination, const Shards& shards = {},
                      const CollectiveOptions& options = {}) const;
  Request iall_gather(const View& source, Views destinations,
                      const CollectiveOptions& options = {}) const;
  Request igather(const View& source, const View& destination, int root, const Shards& shards = {},
                  const CollectiveOptions& options = {}) const;
  Request igather(const View& source, Views destinations, int root,
                  const CollectiveOptions& options = {}) const;
  Request iscatter(const View& source, const View& destination, int root, const Shards& shards = {},
                   const CollectiveOptions& options = {}) const;
  Request iscatter(Views sources, const View& destination, int root,
                   const CollectiveOptions& options = {}) const;
  Request iall_to_all(const View& source, const View& destination, const Shards& split = {},
                      const Shards& concat = {}, const CollectiveOptions& options = {}) const;
  Request iall_to_all(Views sources, Views destinations,
                      const CollectiveOptions& options = {}) const;

  /// A new Comm of the ranks that give the same `color`, which is not negative. They are in the
  /// order of their keys, and then of their ranks here. It is collective, and the result has this
  /// one's options and owns its communicator.
  [[nodiscard]] Comm split(int color, int key = 0) const;

  /// Ends this rank's Comm and its copies, but not the job. It waits for no other rank, and any
  /// thread may call it. Receives are cancelled and sends are abandoned. Their requests, and all
  /// later calls, throw `aborted`.
  void abort() const;

  /// Waits for `stream`. Unlike CUDA's own wait, it ends with an error if NCCL fails meanwhile.
  void synchronize(Stream stream = {}) const;

  /// How `send` and `recv` would move `view`: its plan, its route, and any staging. It also says
  /// whether the collectives have shared memory. It is local.
  [[nodiscard]] Explanation explain(const View& view, const MessageOptions& options = {}) const;

 private:
  friend struct detail::CommAccess;
  explicit Comm(std::shared_ptr<detail::CommState> state) noexcept : state_(std::move(state)) {}

  std::shared_ptr<detail::CommState> state_;
};

}  // namespace dtpack
