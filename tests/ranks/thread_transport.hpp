// A Transport between threads. As in gloo, a send returns only once it has been received.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "comm/links/transport.hpp"

namespace dtpack::test {

class ThreadTransport final : public detail::Transport {
 public:
  /// What all ranks share.
  struct Network {
    std::mutex mutex;
    std::condition_variable changed;
    std::map<std::pair<int, int>, std::span<const std::byte>> offers;  ///< By sender and receiver.
  };

  ThreadTransport(Network& network, int rank) : network_(network), rank_(rank) {}

  void send(int peer, std::span<const std::byte> message) override {
    std::unique_lock lock(network_.mutex);
    const std::pair way{rank_, peer};
    network_.offers[way] = message;
    network_.changed.notify_all();
    network_.changed.wait(lock, [&] { return is_interrupted_ || !network_.offers.contains(way); });
    if (network_.offers.erase(way) > 0) throw std::runtime_error("interrupted");
  }

  void receive(int peer, std::span<std::byte> buffer) override {
    std::unique_lock lock(network_.mutex);
    const std::pair way{peer, rank_};
    network_.changed.wait(lock, [&] { return is_interrupted_ || network_.offers.contains(way); });
    if (is_interrupted_) throw std::runtime_error("interrupted");
    const std::span<const std::byte> message = network_.offers.extract(way).mapped();
    std::ranges::copy(message, buffer.first(message.size()).begin());
    network_.changed.notify_all();
  }

  void interrupt() override {
    const std::scoped_lock lock(network_.mutex);
    is_interrupted_ = true;
    network_.changed.notify_all();
  }

 private:
  Network& network_;
  int rank_;
  bool is_interrupted_ = false;
};

}  // namespace dtpack::test
