// Fragments between ranks that share no memory, over a transport of the caller's.
#pragma once

#include <compare>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>

#include "comm/shared_memory/link.hpp"

namespace dtpack::detail {

/// Ordered, blocking messages, such as those of a PyTorch process group. Its calls come from
/// several threads, but from only one for each peer and direction. They throw if the peer is lost.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual void send(int peer, std::span<const std::byte> message) = 0;
  /// The message may be shorter than `buffer`.
  virtual void receive(int peer, std::span<std::byte> buffer) = 0;
  /// Makes the calls that are blocked end, even at the cost of the connections.
  virtual void interrupt() = 0;
};

/// Gives a Transport the calls of a SharedLink, none of which waits. All Comms over the transport
/// share one, and each fragment is one of its messages.
///
/// A thread for each peer and direction makes the blocking calls, and ends when it has been idle
/// for a while. A receive cannot be withdrawn from the transport, so one is posted only when a
/// fragment is awaited. Only a probe, or a transfer that is given up, leaves a thread in there.
class TransportLinks {
 public:
  /// Fragments keep their order within one of these.
  struct Queue {
    std::uint64_t comm;
    std::int64_t tag;

    auto operator<=>(const Queue&) const = default;
  };

  /// It borrows the transport until `close`. A fragment for `own_rank` itself needs none.
  TransportLinks(Transport* transport, int own_rank) : transport_(transport), rank_(own_rank) {}
  TransportLinks(const TransportLinks&) = delete;
  TransportLinks& operator=(const TransportLinks&) = delete;
  ~TransportLinks();

  /// A name for a Comm, which no other rank or call gets.
  [[nodiscard]] std::uint64_t new_comm();

  /// Gives the fragment's number for `has_sent`, unless there is no room.
  [[nodiscard]] std::optional<std::uint64_t> try_send(std::string_view call, int rank, Queue queue,
                                                      std::int64_t bytes, bool is_continued,
                                                      const std::function<void(std::byte*)>& fill);
  /// Whether the transport is done with it, so that this process may end.
  [[nodiscard]] bool has_sent(std::string_view call, int rank, std::uint64_t fragment);
  /// One thread at a time takes from a queue.
  [[nodiscard]] bool try_receive(std::string_view call, int rank, Queue queue,
                                 const std::function<bool(const SharedLink::Fragment&)>& take);

  /// Sleeps briefly, unless a fragment has come or gone since the last call, or until one does.
  void wait_for_news();

  /// Drops the fragments that have come for a Comm which has ended.
  void forget(std::uint64_t comm) noexcept;
  /// Ends the threads. Later calls for other ranks throw.
  void close();

 private:
  struct alignas(16) Header {
    Queue queue;
    std::int64_t bytes;
    bool is_continued;
    bool is_followed;  ///< By a fragment that is queued already, in any queue.
  };

  /// A header and a fragment, as they travel.
  class Frame {
   public:
    explicit Frame(std::int64_t capacity);
    /// It is then worth keeping for another fragment, since new memory takes page faults.
    [[nodiscard]] bool is_large() const { return header().bytes > tuning::small_frame_bytes; }
    [[nodiscard]] Header& header() const { return words_[0]; }
    [[nodiscard]] std::span<std::byte> fragment() const;
    [[nodiscard]] std::span<std::byte> all() const;

   private:
    std::unique_ptr<Header[]> words_;  // NOLINT(*-c-arrays): a vector would clear its memory
  };

  struct Worker {
    std::thread thread;
    std::condition_variable has_work;
    bool is_running = false;
    bool is_in_transport = false;
  };

  struct Peer {
    std::deque<Frame> outbox;
    std::uint64_t sent = 0;
    Worker sender;

    std::map<Queue, std::deque<Frame>> inbox;
    std::int64_t inbox_frames = 0;
    bool is_awaited = false;
    Worker receiver;

    std::optional<std::string> failure;
  };

  using Lock = std::unique_lock<std::mutex>;
  using Loop = void (TransportLinks::*)(int rank, Peer& peer, Lock& lock);

  // These need the lock.
  [[nodiscard]] Frame new_frame(std::int64_t bytes);
  void drop_oldest(std::deque<Frame>& frames);
  void require_reachable(std::string_view call, int rank, const Peer& peer) const;
  void wake(int rank, Peer& peer, Worker& worker, Loop loop);
  template <class HasWork>
  bool wait_for_work(Worker& worker, Lock& lock, const HasWork& has_work);
  template <class Call>
  void in_transport(Worker& worker, Lock& lock, const Call& call);
  void keep_sending(int rank, Peer& peer, Lock& lock);
  void keep_receiving(int rank, Peer& peer, Lock& lock);

  Transport* transport_;
  int rank_;
  std::mutex mutex_;
  std::map<int, Peer> peers_;
  std::deque<Frame> spare_frames_;
  std::uint32_t comms_ = 0;
  std::condition_variable news_;
  bool has_news_ = false;
  bool is_closed_ = false;
};

}  // namespace dtpack::detail
