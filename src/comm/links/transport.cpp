#include "comm/links/transport.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fail.hpp"
#include "base/quietly.hpp"
#include "comm/tuning.hpp"

namespace dtpack::detail {

TransportLinks::Frame::Frame(std::int64_t capacity)
    // NOLINTNEXTLINE(*-c-arrays)
    : words_(std::make_unique_for_overwrite<Header[]>(2 + capacity / sizeof(Header))) {
  std::memset(static_cast<void*>(words_.get()), 0, sizeof(Header));  // Its padding travels too.
  header().bytes = capacity;
}

std::span<std::byte> TransportLinks::Frame::all() const {
  return {reinterpret_cast<std::byte*>(words_.get()), sizeof(Header) + header().bytes};
}

std::span<std::byte> TransportLinks::Frame::fragment() const {
  return all().subspan(sizeof(Header));
}

TransportLinks::~TransportLinks() {
  quietly([this] { close(); });
}

std::uint64_t TransportLinks::new_comm() {
  const Lock lock(mutex_);
  return static_cast<std::uint64_t>(rank_) << 32U | ++comms_;
}

TransportLinks::Frame TransportLinks::new_frame(std::int64_t bytes) {
  if (bytes <= tuning::small_frame_bytes) return Frame(bytes);
  if (spare_frames_.empty()) spare_frames_.emplace_back(tuning::frame_bytes);
  Frame frame = std::move(spare_frames_.back());
  spare_frames_.pop_back();
  frame.header().bytes = bytes;
  return frame;
}

void TransportLinks::drop_oldest(std::deque<Frame>& frames) {
  if (frames.front().is_large() && std::ssize(spare_frames_) < 2 * tuning::frames_ahead)
    spare_frames_.push_back(std::move(frames.front()));
  frames.pop_front();
}

void TransportLinks::require_reachable(std::string_view call, int rank, const Peer& peer) const {
  if (rank == rank_ || (!peer.failure && !is_closed_)) return;
  fail(ErrorCode::aborted, call, ": rank ", rank,
       " of the process group cannot be reached: ", peer.failure.value_or("the group has ended"));
}

std::optional<std::uint64_t> TransportLinks::try_send(std::string_view call, int rank, Queue queue,
                                                      std::int64_t bytes, bool is_continued,
                                                      const std::function<void(std::byte*)>& fill) {
  Lock lock(mutex_);
  Peer& peer = peers_[rank];
  require_reachable(call, rank, peer);
  if (std::ssize(peer.outbox) >= tuning::frames_ahead) return std::nullopt;
  Frame frame = new_frame(bytes);
  lock.unlock();

  frame.header().queue = queue;
  frame.header().is_continued = is_continued;
  fill(frame.fragment().data());

  lock.lock();
  require_reachable(call, rank, peer);
  if (rank == rank_) {
    peer.inbox[queue].push_back(std::move(frame));
    ++peer.inbox_frames;
    return 0;
  }
  wake(rank, peer, peer.sender, &TransportLinks::keep_sending);
  peer.outbox.push_back(std::move(frame));
  return peer.sent + peer.outbox.size();
}

bool TransportLinks::has_sent(std::string_view call, int rank, std::uint64_t fragment) {
  const Lock lock(mutex_);
  const Peer& peer = peers_[rank];
  if (peer.sent >= fragment) return true;
  require_reachable(call, rank, peer);
  return false;
}

bool TransportLinks::try_receive(std::string_view call, int rank, Queue queue,
                                 const std::function<bool(const SharedLink::Fragment&)>& take) {
  Lock lock(mutex_);
  Peer& peer = peers_[rank];
  const auto arrived = peer.inbox.find(queue);
  if (arrived == peer.inbox.end()) {
    require_reachable(call, rank, peer);
    if (rank != rank_ && !peer.is_awaited) {
      wake(rank, peer, peer.receiver, &TransportLinks::keep_receiving);
      peer.is_awaited = true;
    }
    return false;
  }
  const Frame& frame = arrived->second.front();
  lock.unlock();
  if (!take({frame.fragment(), frame.header().is_continued})) return false;
  lock.lock();
  drop_oldest(arrived->second);
  --peer.inbox_frames;
  if (arrived->second.empty()) peer.inbox.erase(arrived);
  return true;
}

void TransportLinks::wake(int rank, Peer& peer, Worker& worker, Loop loop) {
  if (worker.is_running) return worker.has_work.notify_one();
  if (worker.thread.joinable()) worker.thread.join();
  worker.thread = std::thread([this, rank, &peer, &worker, loop] {
    Lock lock(mutex_);
    try {
      (this->*loop)(rank, peer, lock);
    } catch (const std::exception& error) {
      if (!lock) lock.lock();
      if (!peer.failure) peer.failure = error.what();
    }
    worker.is_running = worker.is_in_transport = false;
  });
  worker.is_running = true;
}

template <class HasWork>
bool TransportLinks::wait_for_work(Worker& worker, Lock& lock, const HasWork& has_work) {
  worker.has_work.wait_for(lock, tuning::idle_thread_life,
                           [&] { return is_closed_ || has_work(); });
  return !is_closed_ && has_work();
}

template <class Call>
void TransportLinks::in_transport(Worker& worker, Lock& lock, const Call& call) {
  worker.is_in_transport = true;
  lock.unlock();
  call();
  lock.lock();
  worker.is_in_transport = false;
  has_news_ = true;
  news_.notify_all();
}

void TransportLinks::wait_for_news() {
  Lock lock(mutex_);
  news_.wait_for(lock, tuning::longest_rest, [&] { return has_news_; });
  has_news_ = false;
}

void TransportLinks::keep_sending(int rank, Peer& peer, Lock& lock) {
  while (wait_for_work(peer.sender, lock, [&] { return !peer.outbox.empty(); })) {
    const Frame& frame = peer.outbox.front();
    frame.header().is_followed = peer.outbox.size() > 1;
    in_transport(peer.sender, lock, [&] { transport_->send(rank, frame.all()); });
    drop_oldest(peer.outbox);
    ++peer.sent;
  }
}

void TransportLinks::keep_receiving(int rank, Peer& peer, Lock& lock) {
  Frame buffer = new_frame(tuning::frame_bytes);
  while (wait_for_work(peer.receiver, lock, [&] { return peer.is_awaited; })) {
    buffer.header().bytes = tuning::frame_bytes;
    in_transport(peer.receiver, lock, [&] { transport_->receive(rank, buffer.all()); });
    const Header header = buffer.header();
    if (header.bytes < 0 || header.bytes > tuning::frame_bytes)
      fail(ErrorCode::mismatch, "it has sent a message of its own with dtpack's tag");
    Frame frame = new_frame(header.bytes);
    if (frame.is_large()) {
      std::swap(frame, buffer);
    } else {
      std::ranges::copy(buffer.all(), frame.all().begin());
    }
    peer.inbox[header.queue].push_back(std::move(frame));
    // The next fragment then travels while this one is unpacked.
    peer.is_awaited = ++peer.inbox_frames < tuning::frames_ahead && header.is_followed;
  }
}

void TransportLinks::forget(std::uint64_t comm) noexcept {
  const Lock lock(mutex_);
  for (auto& entry : peers_) {
    Peer& peer = entry.second;
    std::erase_if(peer.inbox, [&](const auto& arrived) {
      if (arrived.first.comm != comm) return false;
      peer.inbox_frames -= std::ssize(arrived.second);
      return true;
    });
  }
}

void TransportLinks::close() {
  Lock lock(mutex_);
  is_closed_ = true;
  std::deque<std::thread> threads;
  bool is_blocked = false;
  for (auto& [rank, peer] : peers_) {
    for (Worker* const worker : {&peer.sender, &peer.receiver}) {
      is_blocked = is_blocked || worker->is_in_transport;
      worker->has_work.notify_one();
      if (worker->thread.joinable()) threads.push_back(std::move(worker->thread));
    }
  }
  lock.unlock();
  if (is_blocked) quietly([this] { transport_->interrupt(); });
  for (std::thread& thread : threads) thread.join();
}

}  // namespace dtpack::detail
