#pragma once

#include <memory>

#include "launcher.hpp"
#include "thread_backend.hpp"
#include "thread_transport.hpp"

namespace dtpack::test {

/// What the threads of one test share.
struct Job;

class ThreadLauncher final : public Launcher {
 public:
  ThreadLauncher(std::shared_ptr<Job> job, int rank);
  ThreadLauncher(const ThreadLauncher&) = delete;
  ThreadLauncher& operator=(const ThreadLauncher&) = delete;
  ~ThreadLauncher() override;

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override;
  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override;

  /// Puts a Comm over links in the world's place. All ranks call it.
  void link();

  Comm world() override { return world_; }
  Comm comm() override { return world_; }
  Comm new_comm(CommOptions options) override;
  std::map<int, int>& sent_to() override { return sent->messages_to; }

  const std::shared_ptr<Sent> sent = std::make_shared<Sent>();

 private:
  /// This rank's end of a new communicator. All ranks call it.
  [[nodiscard]] std::shared_ptr<detail::Backend> new_backend();

  std::shared_ptr<Job> job_;
  int rank_;
  std::size_t communicators_ = 0;
  ThreadTransport transport_;
  std::shared_ptr<detail::TransportLinks> links_;
  Comm world_;
};

}  // namespace dtpack::test
