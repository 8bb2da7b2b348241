#include "thread_backend.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <mutex>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>

#include "comm/shared_memory/route.hpp"
#include "comm/tuning.hpp"
#include "dtpack/error.hpp"

namespace dtpack::test {

/// The sender, the receiver and the tag.
using Envelope = std::tuple<int, int, int>;

struct Transfer {
  Envelope envelope;
  std::byte* data;
  std::int64_t bytes;
  std::optional<std::int64_t> message_bytes{};  ///< Set once it has met its other half.
};

using Queues = std::map<Envelope, std::deque<Transfer*>>;

namespace {

/// Guards all mailboxes, and what the ranks have sent.
std::mutex mutex;

}  // namespace

class Mailboxes {
 public:
  int ranks = 0;
  int absent = 0;  ///< The ranks that have yet to begin a collective.
  int unreceived = 0;
  Queues sends;
  Queues receives;
  /// By the number of the split, and the first member.
  std::map<std::pair<int, int>, std::shared_ptr<Mailboxes>> parts;

  void post(Queues& queues, Transfer& transfer) {
    queues[transfer.envelope].push_back(&transfer);
    const auto from = sends.find(transfer.envelope);
    const auto to = receives.find(transfer.envelope);
    if (from == sends.end() || to == receives.end()) return;
    Transfer& send = *from->second.front();
    Transfer& receive = *to->second.front();
    withdraw(sends, send);
    withdraw(receives, receive);
    if (send.bytes > 0 && send.bytes <= receive.bytes) {
      std::memcpy(receive.data, send.data, send.bytes);
    }
    send.message_bytes = receive.message_bytes = send.bytes;
    --unreceived;
  }

  static void withdraw(Queues& queues, Transfer& transfer) {
    const auto queue = queues.find(transfer.envelope);
    if (queue == queues.end()) return;
    std::erase(queue->second, &transfer);
    if (queue->second.empty()) queues.erase(queue);
  }
};

namespace {

bool are_done(const std::vector<Transfer>& transfers) {
  return std::ranges::all_of(transfers,
                             [](const Transfer& each) { return each.message_bytes.has_value(); });
}

class ThreadChannel final : public detail::Channel {
 public:
  ThreadChannel(std::shared_ptr<Mailboxes> mailboxes, int rank, int tag, std::shared_ptr<Sent> sent)
      : mailboxes_(std::move(mailboxes)), rank_(rank), tag_(tag), sent_(std::move(sent)) {}
  ThreadChannel(const ThreadChannel&) = delete;
  ThreadChannel& operator=(const ThreadChannel&) = delete;

  ~ThreadChannel() override {
    abandon();
    const std::scoped_lock lock(mutex);
    for (Round& round : rounds_) {
      for (Transfer& send : round.sends) Mailboxes::withdraw(mailboxes_->sends, send);
    }
  }

  bool is_open() override {
    const std::scoped_lock lock(mutex);
    return mailboxes_->absent == 0;
  }

  void begin(std::optional<Stream> /*stream*/, std::int64_t /*rounds*/) override {}

  void post(int slot, std::span<const detail::Chunk> sends,
            std::span<const detail::Chunk> receives) override {
    const std::scoped_lock lock(mutex);
    Round& round = rounds_.at(slot);
    if (mailboxes_->absent > 0) throw std::logic_error("the channel is not open");
    if (!are_done(round.sends) || !are_done(round.receives)) {
      throw std::logic_error("the slot's last round is still in flight");
    }
    round = {};
    for (const detail::Chunk& chunk : receives) {
      round.receives.push_back({{chunk.peer, rank_, tag_}, chunk.data, chunk.bytes});
    }
    for (const detail::Chunk& chunk : sends) {
      round.sends.push_back({{rank_, chunk.peer, tag_}, chunk.data, chunk.bytes});
      ++mailboxes_->unreceived;
      ++sent_->messages_to[chunk.peer];
      sent_->bytes += chunk.bytes;
    }
    for (Transfer& receive : round.receives) mailboxes_->post(mailboxes_->receives, receive);
    for (Transfer& send : round.sends) mailboxes_->post(mailboxes_->sends, send);
  }

  bool complete(int slot) override {
    const std::scoped_lock lock(mutex);
    const Round& round = rounds_.at(slot);
    for (const Transfer& receive : round.receives) {
      if (receive.message_bytes.value_or(0) <= receive.bytes) continue;
      throw Error(ErrorCode::truncated,
                  "a message was truncated to " + std::to_string(receive.bytes) + " bytes");
    }
    return are_done(round.sends) && are_done(round.receives);
  }

  [[nodiscard]] std::int64_t received_bytes(int slot, std::size_t index) const override {
    return rounds_.at(slot).receives.at(index).message_bytes.value();
  }

  void abandon() noexcept override {
    const std::scoped_lock lock(mutex);
    for (Round& round : rounds_) {
      for (Transfer& receive : round.receives) Mailboxes::withdraw(mailboxes_->receives, receive);
      round.receives.clear();
    }
  }

  bool is_sending() noexcept override {
    const std::scoped_lock lock(mutex);
    return !std::ranges::all_of(rounds_, are_done, &Round::sends);
  }

 private:
  struct Round {
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
  };

  std::shared_ptr<Mailboxes> mailboxes_;
  int rank_;
  int tag_;
  std::shared_ptr<Sent> sent_;
  std::array<Round, detail::tuning::depth> rounds_;
};

class ThreadBackend final : public detail::Backend {
 public:
  ThreadBackend(std::shared_ptr<Mailboxes> mailboxes, int rank, std::shared_ptr<Sent> sent,
                bool shares_memory)
      : Backend({.rank = rank,
                 .size = mailboxes->ranks,
                 .is_thread_safe = true,
                 .library = sent.get()}),
        mailboxes_(std::move(mailboxes)),
        sent_(std::move(sent)),
        shares_memory_(shares_memory) {}

  detail::SharedMemoryRoute* shared_memory() override { return shares_memory_ ? &route_ : nullptr; }

  detail::Tags& begin_collective(std::string_view /*call*/) override {
    if (!std::exchange(has_begun_, true)) {
      const std::scoped_lock lock(mutex);
      --mailboxes_->absent;
    }
    return tags_;
  }

  std::unique_ptr<detail::Channel> open_channel(std::string_view /*call*/, int tag) override {
    return std::make_unique<ThreadChannel>(mailboxes_, rank(), tag, sent_);
  }

  std::shared_ptr<Backend> split(Bootstrap& /*all*/, std::span<const int> members) override {
    const std::scoped_lock lock(mutex);
    std::shared_ptr<Mailboxes>& part = mailboxes_->parts[{splits_++, members.front()}];
    if (!part) part = make_mailboxes(static_cast<int>(members.size()));
    const auto own = std::ranges::find(members, rank()) - members.begin();
    return thread_backend(part, static_cast<int>(own), sent_, shares_memory_);
  }

 private:
  std::shared_ptr<Mailboxes> mailboxes_;
  std::shared_ptr<Sent> sent_;
  bool shares_memory_;
  detail::SharedMemoryRoute route_;
  detail::Tags tags_{32'767};  // The least that MPI promises.
  bool has_begun_ = false;
  int splits_ = 0;
};

}  // namespace

std::shared_ptr<Mailboxes> make_mailboxes(int ranks) {
  auto mailboxes = std::make_shared<Mailboxes>();
  mailboxes->ranks = ranks;
  mailboxes->absent = ranks;
  return mailboxes;
}

int unreceived(Mailboxes& mailboxes) {
  const std::scoped_lock lock(mutex);
  return mailboxes.unreceived;
}

std::shared_ptr<detail::Backend> thread_backend(std::shared_ptr<Mailboxes> mailboxes, int rank,
                                                std::shared_ptr<Sent> sent, bool shares_memory) {
  return std::make_shared<ThreadBackend>(std::move(mailboxes), rank, std::move(sent),
                                         shares_memory);
}

}  // namespace dtpack::test
